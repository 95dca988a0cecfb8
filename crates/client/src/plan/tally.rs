//! Adds up measured calls, model by model.

use std::collections::HashSet;

use evalsweep_grid::{
    Dataset, Digest, Grid, Manifest, ManifestEntry, Model, Role, UnitKeys, Usage, catalogue,
};

use super::{
    Forecast,
    dry::{Measured, Measures, SUMMARY_BYTES},
};

const BYTES_PER_TOKEN: u64 = 4;
const ANSWER_TOKENS: u64 = 50;
const JSON_ANSWER_TOKENS: u64 = 300;
const THINKING_TOKENS: u64 = 1500;
/// A judge's instructions and the answer before it, besides the item's question and labels.
const JUDGE_BYTES: u64 = 2000;
/// Providers cache no shorter prefix.
const LEAST_CACHED_TOKENS: u64 = 1024;
const BATCH_ENDPOINTS: [&str; 3] = ["openai", "anthropic", "gemini"];

pub struct Tally<'a> {
    pub model: &'a Model,
    pub role: Role,
    pub forecast: Forecast,
    pub remaining_calls: u64,
    pub remaining_tokens: u64,
    reasons: bool,
}

/// The bytes at the start of a prompt that an earlier call leaves in the cache, and those that a
/// later one will read from it.
#[derive(Debug, Clone, Copy, Default)]
struct Prefix {
    read: u64,
    reused: u64,
}

impl<'a> Tally<'a> {
    fn new(role: Role, model: &'a Model) -> Self {
        let zero = (model.price.is_some() || model.is_built_in()).then_some(0.0);
        let forecast = Forecast {
            cost_usd: zero,
            remaining_cost_usd: zero,
            live_cost_usd: zero,
            batched_cost_usd: zero,
            cache_saving_usd: zero,
            ..Forecast::default()
        };
        let reasons = catalogue::reasons(&model.id, &model.settings);
        Self { model, role, forecast, remaining_calls: 0, remaining_tokens: 0, reasons }
    }

    fn fits(&self, call: &Measured) -> bool {
        self.model.window.is_none_or(|window| call.bytes / BYTES_PER_TOKEN <= window.into())
    }

    fn output_tokens(&self, call: &Measured) -> u64 {
        let answer = match call.role {
            Role::Embedder => return 0,
            Role::Summarizer => SUMMARY_BYTES as u64 / BYTES_PER_TOKEN,
            _ if call.wants_json => JSON_ANSWER_TOKENS,
            _ => ANSWER_TOKENS,
        };
        let thinking = if self.reasons { THINKING_TOKENS } else { 0 };
        (answer + thinking).min(self.model.max_tokens().into())
    }

    fn add(&mut self, call: &Measured, prefix: Prefix, is_paid: bool) {
        let input = call.bytes.div_ceil(BYTES_PER_TOKEN);
        let cacheable = |bytes: u64| {
            Some((bytes / BYTES_PER_TOKEN).min(input)).filter(|n| *n >= LEAST_CACHED_TOKENS)
        };
        let cached = cacheable(prefix.read).unwrap_or(0);
        let cache_write = cacheable(prefix.reused).unwrap_or(0).saturating_sub(cached);
        let plain = Usage { input, output: self.output_tokens(call), ..Usage::default() };
        let live = self.model.cost(&Usage { cached, cache_write, ..plain }, false);
        let can_batch = !call.live && BATCH_ENDPOINTS.contains(&self.model.endpoint());
        let batched = if can_batch { self.model.cost(&plain, true) } else { live };
        let cost = if self.model.batch { batched } else { live };
        self.forecast = self.forecast.plus(Forecast {
            calls: 1,
            input_tokens: input,
            cached_tokens: cached,
            output_tokens: plain.output,
            cost_usd: cost,
            remaining_cost_usd: cost.filter(|_| !is_paid),
            live_cost_usd: live,
            batched_cost_usd: batched,
            cache_saving_usd: self
                .model
                .cost(&plain, false)
                .zip(live)
                .map(|(all, live)| all - live),
            ..Forecast::default()
        });
        if !is_paid {
            self.remaining_calls += 1;
            self.remaining_tokens += input + plain.output;
        }
    }

    /// Returns whether the unit gets as far as an answer.
    fn add_unit(&mut self, calls: &[Measured], prefix: Prefix, is_paid: bool) -> bool {
        self.forecast.units += 1;
        self.forecast.finished_units += u64::from(is_paid);
        let own = || calls.iter().filter(|call| call.role == Role::Tested);
        if self.model.is_built_in() {
            return true;
        }
        if !own().all(|call| self.fits(call)) {
            self.forecast.too_long += 1;
            return false;
        }
        own().for_each(|call| self.add(call, prefix, is_paid));
        true
    }
}

pub struct Tallies<'a> {
    grid: &'a Grid,
    finished: &'a HashSet<Digest>,
    tested: Vec<Tally<'a>>,
    helpers: Vec<Tally<'a>>,
    shared_calls: HashSet<Digest>,
}

impl<'a> Tallies<'a> {
    pub fn new(grid: &'a Grid, finished: &'a HashSet<Digest>) -> Self {
        Self {
            grid,
            finished,
            tested: grid.models.iter().map(|model| Tally::new(Role::Tested, model)).collect(),
            helpers: grid.helpers.iter().map(|(role, m)| Tally::new(role.clone(), m)).collect(),
            shared_calls: HashSet::new(),
        }
    }

    pub fn in_use(&self) -> impl Iterator<Item = &Tally<'a>> {
        self.tested.iter().chain(self.helpers.iter().filter(|tally| tally.forecast.calls > 0))
    }

    pub fn add_dataset(&mut self, dataset: &Dataset, manifest: &Manifest, measures: &Measures) {
        let grid = self.grid;
        for (mode, context) in grid.context_modes.iter().enumerate() {
            let keys: Vec<UnitKeys> =
                grid.models.iter().map(|model| UnitKeys::new(grid, dataset, model, mode)).collect();
            let is_judged =
                dataset.roles.get(mode).is_some_and(|roles| roles.contains(&Role::Judge));
            let is_cached = context.sends_whole_history() && !grid.no_prefix_order;
            for (index, entry) in manifest.entries.iter().enumerate() {
                let next = manifest.entries.get(index + 1);
                let prefixes = is_cached.then(|| prefixes(entry, next, grid.seeds.len()));
                let calls = measures.of(entry.row, mode);
                let judging = is_judged.then(|| judging(calls, entry));
                let any_paid = self.add_item(entry, &keys, calls, prefixes.as_deref(), judging);
                self.add_shared(calls, any_paid);
            }
        }
    }

    /// Adds one item's units in one mode, and returns whether any is finished.
    fn add_item(
        &mut self,
        entry: &ManifestEntry,
        keys: &[UnitKeys],
        calls: &[Measured],
        prefixes: Option<&[Prefix]>,
        judging: Option<Vec<Measured>>,
    ) -> bool {
        let mut judge = self.helpers.iter_mut().find(|tally| tally.role == Role::Judge);
        let mut any_paid = false;
        for (tally, keys) in self.tested.iter_mut().zip(keys) {
            for (index, seed) in self.grid.seeds.iter().enumerate() {
                let is_paid =
                    !self.finished.is_empty() && self.finished.contains(&keys.key(entry, *seed));
                any_paid |= is_paid;
                let prefix = prefixes.and_then(|all| all.get(index)).copied().unwrap_or_default();
                if let (true, Some(judge)) = (tally.add_unit(calls, prefix, is_paid), &mut judge) {
                    for call in judging.iter().flatten() {
                        judge.add(call, Prefix::default(), is_paid);
                    }
                }
            }
        }
        any_paid
    }

    /// Summaries and embeddings are bought once for all models and seeds.
    fn add_shared(&mut self, calls: &[Measured], is_paid: bool) {
        for call in calls.iter().filter(|call| !matches!(call.role, Role::Tested | Role::Judge)) {
            let helper = self.helpers.iter_mut().find(|tally| tally.role == call.role);
            if let Some(helper) = helper.filter(|_| self.shared_calls.insert(call.key)) {
                helper.add(call, Prefix::default(), is_paid);
            }
        }
    }
}

/// One for each seed. The seeds of an item follow each other, and share its whole history.
fn prefixes(entry: &ManifestEntry, next: Option<&ManifestEntry>, seeds: usize) -> Vec<Prefix> {
    let whole = u64::from(entry.history_bytes);
    let for_next = next.map_or(0, |next| next.shared_bytes.into());
    let prefix = |seed| Prefix {
        read: if seed == 0 { entry.shared_bytes.into() } else { whole },
        reused: if seed + 1 == seeds { for_next } else { whole },
    };
    (0..seeds).map(prefix).collect()
}

/// A made-up answer may never reach the judge, though a real one would.
fn judging(calls: &[Measured], entry: &ManifestEntry) -> Vec<Measured> {
    let measured: Vec<_> = calls.iter().filter(|call| call.role == Role::Judge).cloned().collect();
    if !measured.is_empty() {
        return measured;
    }
    let bytes = JUDGE_BYTES + u64::from(entry.record_bytes);
    vec![Measured { role: Role::Judge, bytes, live: false, wants_json: true, key: entry.item }]
}

#[cfg(test)]
mod tests {
    use evalsweep_grid::Price;

    use super::*;

    fn call(bytes: u64) -> [Measured; 1] {
        let key = Digest::default();
        [Measured { role: Role::Tested, bytes, live: false, wants_json: false, key }]
    }

    fn model() -> Model {
        let price = Price { input: 1.0, cached_input: Some(0.1), ..Price::default() };
        let (id, window) = ("openai/m".to_owned(), Some(1_000_000));
        Model { id, window, price: Some(price), default_max_tokens: 99, ..Model::default() }
    }

    #[test]
    fn a_cached_prefix_makes_live_cheaper_than_a_batch() {
        let model = model();
        let mut tally = Tally::new(Role::Tested, &model);
        tally.add_unit(&call(4_000_000), Prefix { read: 4_000_000, reused: 0 }, false);
        let Forecast { cost_usd, batched_cost_usd, cache_saving_usd, .. } = tally.forecast;
        assert_eq!(
            (cost_usd, batched_cost_usd, cache_saving_usd),
            (Some(0.1), Some(0.5), Some(0.9))
        );
    }

    #[test]
    fn finished_and_too_long_units_leave_nothing_to_pay() {
        let model = model();
        let mut tally = Tally::new(Role::Tested, &model);
        assert!(tally.add_unit(&call(4_000_000), Prefix::default(), true));
        assert!(!tally.add_unit(&call(5_000_000), Prefix::default(), false));
        let Forecast { units, finished_units, too_long, cost_usd, remaining_cost_usd, .. } =
            tally.forecast;
        assert_eq!((units, finished_units, too_long), (2, 1, 1));
        assert_eq!((cost_usd, remaining_cost_usd), (Some(1.0), Some(0.0)));
    }
}
