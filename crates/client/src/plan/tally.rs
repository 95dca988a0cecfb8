//! Adds up measured calls, model by model.

use std::collections::{BTreeMap, BTreeSet};

use evalsweep_core::{
    Cell, Digest, HistoryUse, Labels, Manifest, ManifestEntry, Model, Role, RunSpec, Tier, Usage,
    provider::PromptCache, tokens,
};
use evalsweep_grid::catalogue;

use super::{
    EarlierRuns, Forecast,
    dry::{Measured, Measures, SUMMARY_BYTES},
};

const ANSWER_TOKENS: u64 = 50;
const JSON_ANSWER_TOKENS: u64 = 300;
const THINKING_TOKENS: u64 = 1500;
/// A judge's instructions and the answer before it, besides the item's question and labels.
const JUDGE_BYTES: u64 = 2000;
/// Providers cache no shorter prefix.
const LEAST_CACHED_TOKENS: u64 = 1024;

pub struct Tally<'a> {
    pub model: &'a Model,
    pub role: Role,
    pub sweep: Labels,
    pub forecast: Forecast,
    pub remaining_calls: u64,
    pub remaining_tokens: u64,
    reasons: bool,
    has_flex: bool,
    /// A unit's output tokens in the cell being added, where earlier runs have measured them.
    measured_output: Option<u64>,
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
            list_cost_usd: zero,
            live_cost_usd: zero,
            flex_cost_usd: zero,
            batched_cost_usd: zero,
            cache_saving_usd: zero,
            ..Forecast::default()
        };
        let reasons = catalogue::reasons(&model.id, &model.settings);
        Self {
            model,
            role,
            sweep: Labels::new(),
            forecast,
            remaining_calls: 0,
            remaining_tokens: 0,
            measured_output: None,
            has_flex: model.tier == Tier::Flex
                || (model.price.is_some() && catalogue::has_tier(&model.id, Tier::Flex)),
            reasons,
        }
    }

    fn fits(&self, call: &Measured) -> bool {
        self.model.window.is_none_or(|window| tokens::in_bytes(call.bytes) <= window.into())
    }

    fn output_tokens(&self, call: &Measured) -> u64 {
        let answer = match call.role {
            Role::Embedder => return 0,
            Role::Summarizer => tokens::in_bytes(SUMMARY_BYTES as u64),
            _ if call.wants_json => JSON_ANSWER_TOKENS,
            _ => ANSWER_TOKENS,
        };
        let thinking = if self.reasons { THINKING_TOKENS } else { 0 };
        (answer + thinking).min(self.model.max_tokens().into())
    }

    fn add(&mut self, call: &Measured, prefix: Prefix, is_paid: bool) {
        self.add_writing(call, self.output_tokens(call), prefix, is_paid);
    }

    fn add_writing(&mut self, call: &Measured, output: u64, prefix: Prefix, is_paid: bool) {
        let input = tokens::in_bytes(call.bytes);
        let cacheable = |bytes: u64| {
            Some(tokens::in_bytes(bytes).min(input)).filter(|n| *n >= LEAST_CACHED_TOKENS)
        };
        let cached = cacheable(prefix.read).unwrap_or(0);
        let cache_write = cacheable(prefix.reused).unwrap_or(0).saturating_sub(cached);
        let plain = Usage { input, output, ..Usage::default() };
        let long_cache_write = if self.model.caches_for_long() { cache_write } else { 0 };
        let at = |tier| {
            self.model.cost(
                &Usage {
                    cached,
                    cache_write,
                    long_cache_write,
                    tier: Some(tier),
                    ..self.model.as_asked(plain)
                },
                false,
            )
        };
        let live = at(Tier::Standard);
        let can_batch = !call.live && self.model.provider().batch.is_some();
        let batched = if can_batch { self.model.cost(&plain, true) } else { live };
        let cost = if self.model.batch && can_batch { batched } else { at(self.model.tier) };
        self.forecast = self.forecast.plus(Forecast {
            calls: 1,
            input_tokens: input,
            cached_tokens: cached,
            output_tokens: plain.output,
            cost_usd: cost,
            remaining_cost_usd: cost.filter(|_| !is_paid),
            list_cost_usd: self.model.cost(&plain, false),
            live_cost_usd: live,
            flex_cost_usd: if self.has_flex && call.role != Role::Embedder {
                at(Tier::Flex)
            } else {
                live
            },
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
        let each = self.measured_output.and_then(|tokens| tokens.checked_div(own().count() as u64));
        own().for_each(|call| {
            self.add_writing(call, each.unwrap_or(self.output_tokens(call)), prefix, is_paid)
        });
        true
    }
}

pub struct Tallies<'a> {
    /// By the model's place in the grid, and the cells' swept values.
    tested: BTreeMap<(usize, Labels), Tally<'a>>,
    /// By a model's name and swept values, the place in the grid where it first stands.
    places: BTreeMap<(&'a str, &'a Labels), usize>,
    helpers: BTreeMap<&'a Role, Tally<'a>>,
    /// The tested model's calls and cost in each of the spec's cells.
    pub by_cell: Vec<(u64, f64)>,
    /// Summaries and embeddings are bought once for all models and seeds. Each may be paid for.
    shared: BTreeMap<Digest, (&'a Measured, bool)>,
    /// The places of the datasets and modes whose memories have been counted.
    memories: BTreeSet<(usize, usize)>,
    /// The programs whose calls no pilot has shown.
    pub unpiloted: BTreeSet<String>,
}

impl<'a> Tallies<'a> {
    /// `measured` has an entry for each of the spec's datasets.
    pub fn new(
        spec: &'a RunSpec,
        measured: &'a [(Manifest, Measures)],
        earlier_runs: &EarlierRuns,
    ) -> Self {
        let mut tallies = Self {
            tested: BTreeMap::new(),
            places: BTreeMap::new(),
            helpers: spec
                .grid
                .helpers
                .iter()
                .map(|(role, it)| (role, Tally::new(role.clone(), it)))
                .collect(),
            by_cell: Vec::new(),
            shared: BTreeMap::new(),
            memories: BTreeSet::new(),
            unpiloted: BTreeSet::new(),
        };
        for cell in &spec.cells {
            tallies.add_cell(cell, spec, &measured[cell.position.dataset], earlier_runs);
        }
        for (call, is_paid) in tallies.shared.values() {
            tallies
                .helpers
                .entry(&call.role)
                .and_modify(|it| it.add(call, Prefix::default(), *is_paid));
        }
        tallies
    }

    pub fn in_use(&self) -> impl Iterator<Item = &Tally<'a>> {
        self.tested.values().chain(self.helpers.values().filter(|tally| tally.forecast.calls > 0))
    }

    fn add_cell(
        &mut self,
        cell: &'a Cell,
        spec: &RunSpec,
        (manifest, measures): &'a (Manifest, Measures),
        earlier_runs: &EarlierRuns,
    ) {
        let new = || Tally { sweep: cell.sweep.clone(), ..Tally::new(Role::Tested, &cell.model) };
        // A model has one line, even where datasets sample it differently.
        let place = *self
            .places
            .entry((&cell.model.name, &cell.model.sweep))
            .or_insert(cell.position.model);
        let tally = self.tested.entry((place, cell.sweep.clone())).or_insert_with(new);
        tally.model = &cell.model;
        tally.measured_output = earlier_runs.output_tokens(cell);
        let (seeds, before, is_driven) = (&cell.seeds, tally.forecast, cell.is_driven_by_program());
        // A result under an earlier scoring version was paid for too.
        let keys = if earlier_runs.is_empty() { Vec::new() } else { cell.keys(spec.scoring) };
        let mut judge = self
            .helpers
            .get_mut(&Role::Judge)
            .filter(|_| cell.helpers.contains_key(&Role::Judge) && !is_driven);
        let is_cached = is_cached(cell);
        for (index, entry) in manifest.entries.iter().enumerate() {
            let calls = if is_driven && earlier_runs.pilot(cell).is_some() {
                &[]
            } else {
                measures.of(entry.row, cell.position.mode)
            };
            let for_next = manifest.entries.get(index + 1).map_or(0, |next| next.shared_bytes);
            for (nth, seed) in seeds.iter().enumerate() {
                let is_paid = keys.iter().any(|key| earlier_runs.is_paid(*key, entry, *seed));
                // The seeds of an item follow each other, and share its whole history.
                let read = if nth == 0 { entry.shared_bytes } else { entry.history_bytes };
                let reused = if nth + 1 == seeds.len() { for_next } else { entry.history_bytes };
                let prefix = if is_cached {
                    Prefix { read: read.into(), reused: reused.into() }
                } else {
                    Prefix::default()
                };
                if let (true, Some(judge)) = (tally.add_unit(calls, prefix, is_paid), &mut judge) {
                    judging(calls, entry)
                        .iter()
                        .for_each(|call| judge.add(call, Prefix::default(), is_paid));
                }
                for call in calls
                    .iter()
                    .filter(|call| !is_driven && !matches!(call.role, Role::Tested | Role::Judge))
                {
                    self.shared.entry(call.key).or_insert((call, false)).1 |= is_paid;
                }
            }
        }
        let (pilot, units) = (earlier_runs.pilot(cell), cell.units() as f64);
        let left = 1.0 - (tally.forecast.finished_units - before.finished_units) as f64 / units;
        let priced = |usd: Option<f64>| Forecast {
            cost_usd: usd,
            remaining_cost_usd: usd.map(|usd| usd * left),
            list_cost_usd: usd,
            live_cost_usd: usd,
            flex_cost_usd: usd,
            batched_cost_usd: usd,
            ..Forecast::default()
        };
        match (pilot, cell.mode.memory()) {
            (Some(pilot), None) => {
                let factor = units / pilot.units as f64;
                let [calls, input_tokens, output_tokens] =
                    [pilot.calls, pilot.input_tokens, pilot.output_tokens]
                        .map(|sum| (sum as f64 * factor) as u64);
                tally.forecast = tally.forecast.plus(Forecast {
                    calls,
                    input_tokens,
                    output_tokens,
                    ..priced(pilot.cost_usd.map(|usd| usd * factor))
                });
            }
            (Some(pilot), Some(role))
                if self.memories.insert((cell.position.dataset, cell.position.mode)) =>
            {
                let clusters = BTreeSet::from_iter(&manifest.clusters).len() as f64;
                let building = pilot.build_usd * clusters / pilot.clusters.len() as f64;
                let usd =
                    pilot.recall_usd.map(|recall| building + recall * units / pilot.units as f64);
                self.helpers
                    .entry(cell.helpers.keys().find(|it| **it == role).unwrap_or(&Role::Tested))
                    .and_modify(|it| it.forecast = it.forecast.plus(priced(usd)));
            }
            (None, None) if is_driven && tally.forecast.calls == before.calls => {
                let name = if cell.mode.is_own_agent() {
                    cell.mode.to_string()
                } else {
                    cell.dataset.name.clone()
                };
                self.unpiloted.insert(name);
                if tally.forecast.calls == 0 {
                    tally.forecast = Forecast {
                        units: tally.forecast.units,
                        finished_units: tally.forecast.finished_units,
                        ..Forecast::default()
                    };
                }
            }
            _ => {}
        }
        let cost = tally
            .forecast
            .cost_usd
            .zip(before.cost_usd)
            .map_or(0.0, |(after, before)| after - before);
        self.by_cell.push((tally.forecast.calls - before.calls, cost));
    }
}

/// Only a history that opens a prompt of ours is marked for a cache that needs marks.
fn is_cached(cell: &Cell) -> bool {
    match cell.model.cache() {
        PromptCache::Automatic => cell.history.is_cacheable(),
        PromptCache::Marked => cell.history == HistoryUse::Prefix && !cell.is_driven_by_program(),
        PromptCache::Unknown => false,
    }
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
    use evalsweep_core::Price;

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
