//! Turns stored outcomes into result rows.

use std::collections::BTreeMap;

use evalsweep_core::{Cell, Charge, Digest, Model, Outcome, Role, RunSpec, Usage};
use evalsweep_grid::named_model;
use evalsweep_proto::v1::ExportedResult;
use evalsweep_results::{HISTORY_CLUSTER, Row, Spending};
use foldhash::{HashMap, HashSet};

use crate::{ClientError, Result};

/// So many may be lost to a kill, whatever the program does.
const CALLS_IN_FLIGHT: u64 = 16;

pub struct Rows<'a> {
    spec: &'a RunSpec,
    /// Units with one prompt share a call, which was paid for once.
    /// It holds an entry for nearly every row, so only half of each key is kept.
    charged: HashSet<u64>,
    /// The same within the latest cell, and for helpers too.
    in_cell: (Option<u32>, HashSet<Digest>),
    reused: Reused,
    /// By id, the models that programs have chosen themselves.
    chosen: HashMap<String, Model>,
    /// By a program's role, its calls to those that the rows rest on.
    of_programs: BTreeMap<Role, HashSet<u64>>,
}

/// Calls that other runs paid for, and what they add up to by model.
#[derive(Default)]
struct Reused {
    keys: HashSet<Digest>,
    by_model: BTreeMap<String, Spending>,
}

impl Reused {
    fn note(&mut self, model: &Model, call: &Charge) {
        if !self.keys.insert(call.key) {
            return;
        }
        let new = Spending {
            role: Spending::REUSED.to_owned(),
            model: model.name.clone(),
            cost_usd: Some(0.0),
            ..Spending::default()
        };
        let line = self.by_model.entry(model.name.clone()).or_insert(new);
        line.calls += 1;
        line.input_tokens = line.input_tokens.saturating_add(call.usage.input);
        line.cached_tokens = line.cached_tokens.saturating_add(call.usage.cached);
        line.cache_write_tokens = line.cache_write_tokens.saturating_add(call.usage.cache_write);
        line.output_tokens = line.output_tokens.saturating_add(call.usage.output);
        line.cost_usd =
            line.cost_usd.zip(model.cost(&call.usage, call.batched)).map(|(sum, cost)| sum + cost);
    }
}

impl<'a> Rows<'a> {
    pub fn new(spec: &'a RunSpec) -> Self {
        let (charged, in_cell, reused, chosen, of_programs) = Default::default();
        Self { spec, charged, in_cell, reused, chosen, of_programs }
    }

    pub fn into_reused(self) -> impl Iterator<Item = Spending> {
        self.reused.by_model.into_values()
    }

    /// Names each program that has paid for many calls on which no row of a finished run rests.
    pub fn unreplayed(&self, spending: &[Spending]) -> Vec<String> {
        let warning = |(role, used): (&Role, &HashSet<u64>)| {
            let Role::Program(id) = role else { return None };
            let own = spending.iter().filter(|it| {
                it.role == role.to_string()
                    && Some(&it.model) != self.spec.grid.helpers.get(role).map(|it| &it.name)
            });
            let (paid, used) = (own.map(|it| it.calls).sum::<u64>(), used.len() as u64);
            (paid > used + used / 10 + CALLS_IN_FLIGHT).then(|| format!(
"only {}% of the {paid} calls that {id} has paid for serve these results. If it was not edited, its \
requests change from one time to the next and do not replay; list such text, as a date, under its `volatile`",
100 * used / paid))
        };
        self.of_programs.iter().filter_map(warning).collect()
    }

    pub fn row(&mut self, result: &ExportedResult) -> Result<Row> {
        let Some(cell @ Cell { dataset, model, mode, sweep, helpers, .. }) =
            result.cell.and_then(|at| self.spec.cells.get(at as usize))
        else {
            return Err(ClientError::damaged("a result")("it is outside the grid"));
        };
        let Outcome { item_id, cluster, verdict, calls } =
            serde_json::from_slice(&result.outcome_json)
                .map_err(ClientError::damaged("a result"))?;
        for call in calls.iter().filter(|call| !call.model.is_empty()) {
            self.chosen
                .entry(call.model.clone())
                .or_insert_with(|| named_model(&self.spec.grid, &call.model));
            self.of_programs.entry(call.role.clone()).or_default().insert(call.key.number());
        }
        let model_of = |call: &Charge| {
            self.chosen.get(&call.model).or(helpers.get(&call.role)).unwrap_or(model)
        };
        let price = |call: &Charge| model_of(call).cost(&call.usage, call.batched);
        for call in calls.iter().filter(|call| call.reused) {
            self.reused.note(model_of(call), call);
        }
        let agent = mode.program().filter(|_| mode.is_own_agent());
        let tested = Vec::from_iter(
            calls
                .iter()
                .filter(|call| call.role == Role::Tested || agent.as_ref() == Some(&call.role)),
        );
        let mut usage = Usage::default();
        tested.iter().for_each(|call| usage.add_tokens(&call.usage));
        if std::mem::replace(&mut self.in_cell.0, result.cell) != result.cell {
            self.in_cell.1.clear();
        }
        let new = Vec::from_iter(calls.iter().filter(|call| self.in_cell.1.insert(call.key)));
        let memory = mode.memory();
        let is_context = |call: &&Charge| {
            matches!(call.role, Role::Summarizer | Role::Embedder)
                || memory.as_ref() == Some(&call.role)
        };
        let context = || new.iter().copied().filter(is_context);
        let building = || context().filter(|call| call.builds);
        let cost_usd = match tested.is_empty() {
            true => (model.is_built_in() || model.price.is_some()).then_some(0.0),
            false => tested.iter().try_fold(0.0, |sum, call| {
                let cost = price(call)?;
                Some(if self.charged.insert(call.key.number()) { sum + cost } else { sum })
            }),
        };
        // A program that only scores, or runs a dataset, is itself taken to be free unless it says otherwise.
        let is_metered = |call: &&Charge| {
            is_context(call) || !call.model.is_empty() || !matches!(call.role, Role::Program(_))
        };
        let has_unknown_cost = calls.iter().filter(is_metered).any(|call| price(call).is_none());
        let full_cost_usd =
            new.iter().filter_map(|call| price(call)).fold(0.0, |sum, cost| sum + cost);
        let add = |sum: Option<f64>, cost: Option<f64>| Some(sum? + cost?);
        let tokens = |call: &Charge| call.usage.input.saturating_add(call.usage.output);
        Ok(Row {
            full_cost_usd: Some(full_cost_usd)
                .filter(|full| !has_unknown_cost && cost_usd.is_some_and(|own| own != *full)),
            has_unpriced_helper: has_unknown_cost && cost_usd.is_some(),
            context_cost_usd: context().map(price).reduce(add).flatten(),
            context_tokens: context().map(tokens).reduce(u64::saturating_add),
            build_cost_usd: building().map(price).reduce(add).flatten(),
            build_ms: building().map(|call| call.latency_ms).reduce(u64::saturating_add),
            context_ms: context().map(|call| call.latency_ms).reduce(u64::saturating_add),
            dataset: dataset.name.clone(),
            model: model.name.clone(),
            context_mode: cell.name().context_mode.to_owned(),
            sweep: sweep.clone(),
            seed: result.seed,
            row: result.row,
            item_id: if item_id.is_empty() { result.row.to_string() } else { item_id },
            item_hash: super::item_hash(result.item_hash),
            cluster: result
                .shared_history
                .map_or(cluster, |hash| format!("{HISTORY_CLUSTER}{hash:08x}")),
            status: verdict.status,
            detail: verdict.detail,
            expected: verdict.expected,
            predicted: verdict.predicted,
            vote: verdict.vote,
            score: verdict.score,
            half_done: result.half_done,
            input_tokens: usage.input,
            cached_tokens: usage.cached,
            cache_write_tokens: usage.cache_write,
            output_tokens: usage.output,
            reasoning_tokens: usage.reasoning,
            served_model: tested
                .iter()
                .rfind(|call| call.role == Role::Tested && call.model.is_empty())
                .map(|call| call.served_model.clone())
                .unwrap_or_default(),
            cost_usd,
            latency_ms: tested.iter().map(|call| call.latency_ms).sum(),
            reply: verdict.reply,
            metrics: verdict.metrics,
            tags: verdict.tags,
            trace: verdict.trace,
            calls: calls.iter().map(|call| call.key.to_string()).collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use evalsweep_core::{Dataset, Grid, Price};

    use super::*;

    fn spec(id: &str, price: Option<Price>) -> RunSpec {
        let grid = Grid {
            models: vec![Model { id: id.into(), price, ..Model::default() }],
            context_modes: vec!["raw".parse().unwrap()],
            ..Grid::default()
        };
        RunSpec::new(grid, vec![(Dataset::default(), vec![Default::default()])]).unwrap()
    }

    fn result(roles: &[Role]) -> ExportedResult {
        let charge = |role: &Role| Charge {
            key: Digest::of(role.to_string().as_bytes()),
            role: role.clone(),
            usage: Usage { input: 1_000_000, ..Usage::default() },
            ..Charge::default()
        };
        let outcome = Outcome { calls: roles.iter().map(charge).collect(), ..Outcome::default() };
        let outcome_json = serde_json::to_vec(&outcome).unwrap().into();
        ExportedResult { cell: Some(0), row: 7, outcome_json, ..ExportedResult::default() }
    }

    #[test]
    fn a_row_bears_only_its_own_models_calls_and_each_once() {
        let spec = spec("openai/m", Some(Price { input: 2.0, ..Price::default() }));
        let mut rows = Rows::new(&spec);
        let judged = result(&[Role::Tested, Role::Judge]);
        let first = rows.row(&judged).unwrap();
        assert_eq!((first.input_tokens, first.cost_usd), (1_000_000, Some(2.0)));
        assert_eq!((first.item_id.as_str(), first.calls.len()), ("7", 2));
        assert_eq!(rows.row(&judged).unwrap().cost_usd, Some(0.0));
    }

    #[test]
    fn an_unknown_price_is_never_zero() {
        let cost = |id, roles| Rows::new(&spec(id, None)).row(&result(roles)).unwrap().cost_usd;
        assert_eq!(cost("vllm/m", &[Role::Tested]), None);
        assert_eq!(cost("vllm/m", &[]), None);
        assert_eq!(cost("baseline/random", &[]), Some(0.0));
    }
}
