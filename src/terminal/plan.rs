//! A plan as a table.

use evalsweep_client::plan::{Forecast, GridForecast};
use evalsweep_grid::{Role, labelled};

use super::format::{duration, money, table, tokens};

const HEADING: [&str; 11] = [
    "model", "units", "done", "too long", "input", "cached", "output", "live", "batched", "time",
    "cheaper",
];

pub fn plan_text(plan: &GridForecast) -> String {
    let models = plan.models.iter().map(|model| match &model.role {
        Role::Tested => row(labelled(&model.name, &model.sweep), &model.forecast),
        role => row(format!("{} ({role})", model.name), &model.forecast),
    });
    let rows = models.chain([row("total".to_owned(), &plan.total)]).collect();
    format!("{}\n\n{}", table(HEADING, rows), remarks(plan).join("\n"))
}

fn row(name: String, forecast: &Forecast) -> [String; 11] {
    let cheaper = match forecast.live_cost_usd.zip(forecast.batched_cost_usd) {
        Some((live, batched)) if live < batched => "live",
        Some((live, batched)) if batched < live => "batch",
        _ => "",
    };
    [
        name,
        forecast.units.to_string(),
        forecast.finished_units.to_string(),
        forecast.too_long.to_string(),
        tokens(forecast.input_tokens),
        tokens(forecast.cached_tokens),
        tokens(forecast.output_tokens),
        money(forecast.live_cost_usd),
        money(forecast.batched_cost_usd),
        duration(forecast.seconds),
        cheaper.to_owned(),
    ]
}

fn remarks(plan: &GridForecast) -> Vec<String> {
    let total = &plan.total;
    let mut lines = Vec::new();
    if total.cost_usd.is_some() {
        let (all, left) = (money(total.cost_usd), money(total.remaining_cost_usd));
        lines.push(format!("The grid costs about {all}, of which {left} is still to pay."));
    }
    if total.cache_saving_usd.is_some_and(|saving| saving > 0.0) {
        lines.push(format!("Prompt caching saves a live run {}.", money(total.cache_saving_usd)));
    }
    if plan.budget_usd.zip(total.cost_usd).is_some_and(|(budget, cost)| cost > budget) {
        lines.push(format!(
            "That is over the budget of {}: the run would stop early.",
            money(plan.budget_usd)
        ));
    }
    if !plan.unpriced_models.is_empty() {
        lines.push(format!("No price is known for {}.", plan.unpriced_models.join(", ")));
    }
    if total.too_long > 0 {
        lines.push(format!("{} prompts are unlikely to fit their model's window.", total.too_long));
    }
    lines.push(format!(
        "Tokens are estimates, built-in prices are of {}, and times follow from the grid's `limits`.",
        plan.prices_as_of
    ));
    lines
}
