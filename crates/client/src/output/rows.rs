//! Turns stored outcomes into result rows.

use std::collections::BTreeMap;

use evalsweep_core::{Cell, Charge, Digest, Model, Outcome, Role, RunSpec, Usage};
use evalsweep_proto::v1::ExportedResult;
use evalsweep_results::{HISTORY_CLUSTER, Row, Spending};
use foldhash::HashSet;

use crate::{ClientError, Result};

pub struct Rows<'a> {
    spec: &'a RunSpec,
    /// Units with one prompt share a call, which was paid for once.
    /// It holds an entry for nearly every row, so only half of each key is kept.
    charged: HashSet<u64>,
    /// The same within the latest cell, and for helpers too.
    in_cell: (Option<u32>, HashSet<Digest>),
    /// Calls that other runs paid for, and what they add up to by model.
    reused: (HashSet<Digest>, BTreeMap<&'a str, Spending>),
}

impl<'a> Rows<'a> {
    pub fn new(spec: &'a RunSpec) -> Self {
        Self {
            spec,
            charged: HashSet::default(),
            in_cell: Default::default(),
            reused: Default::default(),
        }
    }

    pub fn into_reused(self) -> impl Iterator<Item = Spending> {
        self.reused.1.into_values()
    }

    fn note_reused(&mut self, model: &'a Model, call: &Charge) {
        if self.reused.0.insert(call.key) {
            let (role, model_name) = (Spending::REUSED.to_owned(), model.name.clone());
            let new =
                Spending { role, model: model_name, cost_usd: Some(0.0), ..Spending::default() };
            let line = self.reused.1.entry(&model.name).or_insert(new);
            line.calls += 1;
            line.input_tokens = line.input_tokens.saturating_add(call.usage.input);
            line.cached_tokens = line.cached_tokens.saturating_add(call.usage.cached);
            line.cache_write_tokens =
                line.cache_write_tokens.saturating_add(call.usage.cache_write);
            line.output_tokens = line.output_tokens.saturating_add(call.usage.output);
            line.cost_usd = line
                .cost_usd
                .zip(model.cost(&call.usage, call.batched))
                .map(|(sum, cost)| sum + cost);
        }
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
        for call in calls.iter().filter(|call| call.reused) {
            self.note_reused(helpers.get(&call.role).unwrap_or(model), call);
        }
        let tested: Vec<&Charge> = calls.iter().filter(|call| call.role == Role::Tested).collect();
        let mut usage = Usage::default();
        tested.iter().for_each(|call| usage.add_tokens(&call.usage));
        if std::mem::replace(&mut self.in_cell.0, result.cell) != result.cell {
            self.in_cell.1.clear();
        }
        let new = Vec::from_iter(calls.iter().filter(|call| self.in_cell.1.insert(call.key)));
        let price = |call: &&Charge| {
            helpers.get(&call.role).unwrap_or(model).cost(&call.usage, call.batched)
        };
        let is_context = |call: &&Charge| {
            matches!(call.role, Role::Summarizer | Role::Embedder)
                || mode.program().as_ref() == Some(&call.role)
        };
        let context = || new.iter().copied().filter(is_context);
        let cost_usd = self.cost(model, &tested);
        // A program that only scores is taken to be free unless it says otherwise.
        let is_metered =
            |call: &&Charge| is_context(call) || !matches!(call.role, Role::Program(_));
        let has_unknown_cost = calls.iter().filter(is_metered).any(|call| price(&call).is_none());
        let full_cost_usd = new.iter().filter_map(price).fold(0.0, |sum, cost| sum + cost);
        Ok(Row {
            full_cost_usd: Some(full_cost_usd)
                .filter(|full| !has_unknown_cost && cost_usd.is_some_and(|own| own != *full)),
            has_unpriced_helper: has_unknown_cost && cost_usd.is_some(),
            context_cost_usd: context()
                .map(|call| price(&call))
                .reduce(|sum, cost| Some(sum? + cost?))
                .flatten(),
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
            served_model: tested.last().map(|call| call.served_model.clone()).unwrap_or_default(),
            cost_usd,
            latency_ms: tested.iter().map(|call| call.latency_ms).sum(),
            reply: verdict.reply,
            metrics: verdict.metrics,
            tags: verdict.tags,
            trace: verdict.trace,
            calls: calls.iter().map(|call| call.key.to_string()).collect(),
        })
    }

    fn cost(&mut self, model: &Model, calls: &[&Charge]) -> Option<f64> {
        if calls.is_empty() {
            return (model.is_built_in() || model.price.is_some()).then_some(0.0);
        }
        calls.iter().try_fold(0.0, |sum, call| {
            let cost = model.cost(&call.usage, call.batched)?;
            Some(if self.charged.insert(call.key.number()) { sum + cost } else { sum })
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
