//! A plan as a table.

use evalsweep_client::plan::{Forecast, GridForecast};
use evalsweep_core::{Role, labelled};

use super::format::{duration, money, table, tokens};

const HEADING: [&str; 13] = [
    "model", "units", "done", "too long", "input", "cached", "output", "list", "live", "flex",
    "batched", "time", "cheapest",
];

pub fn plan_text(plan: &GridForecast) -> String {
    let models = plan.models.iter().map(|model| match &model.role {
        Role::Tested => row(labelled(&model.name, &model.sweep), &model.forecast),
        role => row(format!("{} ({role})", model.name), &model.forecast),
    });
    let rows = models.chain([row("total".to_owned(), &plan.total)]).collect();
    format!("{}\n\n{}", table(HEADING, rows), remarks(plan).join("\n"))
}

fn row(name: String, forecast: &Forecast) -> [String; 13] {
    // A route that a model lacks is shown as such, not at the live price.
    let unless_live = |cost: Option<f64>| {
        if cost.is_some() && cost == forecast.live_cost_usd { "-".to_owned() } else { money(cost) }
    };
    [
        name,
        forecast.units.to_string(),
        forecast.finished_units.to_string(),
        forecast.too_long.to_string(),
        tokens(forecast.input_tokens),
        tokens(forecast.cached_tokens),
        tokens(forecast.output_tokens),
        money(forecast.list_cost_usd),
        money(forecast.live_cost_usd),
        unless_live(forecast.flex_cost_usd),
        unless_live(forecast.batched_cost_usd),
        duration(forecast.seconds),
        forecast.cheapest().unwrap_or_default().to_owned(),
    ]
}

fn remarks(plan: &GridForecast) -> Vec<String> {
    let total = &plan.total;
    let mut lines = Vec::new();
    if total.cost_usd.is_some() {
        let (all, left) = (money(total.cost_usd), money(total.remaining_cost_usd));
        lines.push(format!("The grid costs about {all}, of which {left} is still to pay."));
    }
    let least = |it: &Forecast| {
        [it.live_cost_usd, it.flex_cost_usd, it.batched_cost_usd]
            .into_iter()
            .flatten()
            .reduce(f64::min)
    };
    let least: f64 = plan.models.iter().filter_map(|model| least(&model.forecast)).sum();
    if let Some(list) = total.list_cost_usd.filter(|_| total.cost_usd > Some(1.01 * least)) {
        let share = 100.0 * least / list;
        lines.push(format!("With each model on its cheapest route (`tier = \"flex\"`, `batch = true`) it costs {}, {share:.0}% of list price.", money(Some(least))));
    }
    if let Some(rule) = &plan.stopping {
        let cost = rule
            .cost_usd
            .map(|[least, most]| format!(" and {} to {}", money(Some(least)), money(Some(most))));
        let hint = if rule.has_pilot {
            ""
        } else {
            " A pilot (`--sample-clusters 30`) would narrow that."
        };
        lines.push(format!(
            "Stopping early, it needs about {} to {} of its {} calls{}.{hint}",
            rule.calls[0],
            rule.calls[1],
            total.calls,
            cost.unwrap_or_default()
        ));
    }
    if total.cache_saving_usd.is_some_and(|saving| saving > 0.0) {
        lines.push(format!("Prompt caching saves a live run {}.", money(total.cache_saving_usd)));
    }
    let least = plan.stopping.as_ref().map_or(total.cost_usd, |rule| Some(rule.cost_usd?[0]));
    if plan.budget_usd.zip(least).is_some_and(|(budget, cost)| cost > budget) {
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
