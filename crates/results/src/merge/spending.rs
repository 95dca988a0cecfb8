//! Spending without the units that are counted elsewhere.

use std::collections::HashMap;

use super::source::Source;
use crate::{Row, Spending};

/// What the rows kept from each source used.
pub(super) struct KeptSpending {
    /// By source, then by model name. `calls` counts rows.
    kept: Vec<HashMap<String, Spending>>,
}

impl KeptSpending {
    pub fn new(sources: &[Source]) -> Self {
        let nothing_yet = |source: &Source| {
            let models = source.summary.info.models.iter();
            models.map(|model| (model.name.clone(), nothing())).collect()
        };
        Self { kept: sources.iter().map(nothing_yet).collect() }
    }

    pub fn keep(&mut self, source: usize, row: &Row) {
        if let Some(kept) = self.kept[source].get_mut(&row.model) {
            let used = Spending {
                calls: 1,
                input_tokens: row.input_tokens,
                cached_tokens: row.cached_tokens,
                cache_write_tokens: row.cache_write_tokens,
                output_tokens: row.output_tokens,
                cost_usd: Some(row.cost_usd.unwrap_or_default()),
                ..Spending::default()
            };
            add(kept, &used);
        }
    }

    /// Rows tell exactly what the tested models used. Of a judge's or summarizer's spending they
    /// tell nothing, so that is prorated by each source's share of units of its own.
    pub fn total(&self, sources: &[Source], shares: &[f64]) -> Vec<Spending> {
        let mut totals: Vec<Spending> = Vec::new();
        for ((source, kept), &share) in sources.iter().zip(&self.kept).zip(shares) {
            // What one run reused, another paid for.
            for line in source.summary.info.spending.iter().filter(|it| it.role != Spending::REUSED)
            {
                let counted = match kept.get(&line.model).filter(|_| line.role == Spending::TESTED)
                {
                    Some(kept) => of_kept_rows(line, kept, rows_of(source, &line.model)),
                    None => scaled(line, share),
                };
                match totals.iter_mut().find(|t| t.role == line.role && t.model == line.model) {
                    Some(total) => add(total, &counted),
                    None => totals.push(counted),
                }
            }
        }
        totals
    }
}

fn nothing() -> Spending {
    Spending {
        cost_usd: Some(0.0),
        saved_usd: Some(0.0),
        list_cost_usd: Some(0.0),
        ..Spending::default()
    }
}

fn rows_of(source: &Source, model: &str) -> u64 {
    let cells = source.summary.cells.iter().filter(|cell| cell.model == model);
    cells.map(|cell| cell.scored + cell.too_long + cell.errors + cell.half_done).sum()
}

fn of_kept_rows(line: &Spending, kept: &Spending, all_rows: u64) -> Spending {
    if kept.calls >= all_rows {
        return line.clone();
    }
    let prorated = scaled(line, kept.calls as f64 / all_rows as f64);
    Spending {
        input_tokens: kept.input_tokens,
        cached_tokens: kept.cached_tokens,
        cache_write_tokens: kept.cache_write_tokens,
        output_tokens: kept.output_tokens,
        cost_usd: prorated.cost_usd.and(kept.cost_usd),
        ..prorated
    }
}

fn scaled(line: &Spending, share: f64) -> Spending {
    let (role, model) = (line.role.clone(), line.model.clone());
    if share == 0.0 {
        return Spending { role, model, ..nothing() };
    }
    let part = |count: u64| (count as f64 * share).round() as u64;
    Spending {
        role,
        model,
        calls: part(line.calls),
        input_tokens: part(line.input_tokens),
        cached_tokens: part(line.cached_tokens),
        cache_write_tokens: part(line.cache_write_tokens),
        output_tokens: part(line.output_tokens),
        cost_usd: line.cost_usd.map(|cost| cost * share),
        list_cost_usd: line.list_cost_usd.map(|cost| cost * share),
        saved_usd: line.saved_usd.map(|saved| saved * share),
        cache_unreported: line.cache_unreported,
        server_cache_share: line.server_cache_share,
    }
}

fn add(total: &mut Spending, more: &Spending) {
    total.calls = total.calls.saturating_add(more.calls);
    total.input_tokens = total.input_tokens.saturating_add(more.input_tokens);
    total.cached_tokens = total.cached_tokens.saturating_add(more.cached_tokens);
    total.cache_write_tokens = total.cache_write_tokens.saturating_add(more.cache_write_tokens);
    total.output_tokens = total.output_tokens.saturating_add(more.output_tokens);
    total.cost_usd = total.cost_usd.zip(more.cost_usd).map(|(a, b)| a + b);
    total.list_cost_usd = total.list_cost_usd.zip(more.list_cost_usd).map(|(a, b)| a + b);
    total.saved_usd = total.saved_usd.zip(more.saved_usd).map(|(a, b)| a + b);
}
