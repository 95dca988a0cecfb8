//! Foresees a grid's units, tokens, cost and time, with no key and no call.

mod dry;
mod earlier_runs;
mod stopping;
mod tally;
#[cfg(test)]
mod tests;

use evalsweep_core::{Grid, Labels, Limit, Model, Role, labelled};
use evalsweep_grid::catalogue;
use serde::Serialize;

use crate::{
    Result,
    ingest::{self, Discard, Source},
    prepare::resolve_cells,
};
use dry::Measures;
use tally::Tallies;

/// Prices that are older than this have often changed.
const OLD_CATALOGUE_DAYS: i32 = 90;

/// Figures are for the whole grid, finished units included, unless their name says otherwise.
#[derive(Debug, Default, Serialize)]
pub struct GridForecast {
    #[serde(flatten)]
    pub total: Forecast,
    /// The tested models, and then the helpers.
    pub models: Vec<ModelForecast>,
    /// Models whose cost is left out of the totals.
    pub unpriced_models: Vec<String>,
    /// Under `precision` or `best`. The other figures are those of the full run.
    pub stopping: Option<stopping::StoppingForecast>,
    pub budget_usd: Option<f64>,
    pub prices_as_of: &'static str,
    pub warnings: Vec<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct ModelForecast {
    pub name: String,
    pub role: Role,
    /// Its swept values and labels. A model has an entry for each combination.
    pub sweep: Labels,
    /// `live`, `flex` or `batch`.
    pub cheapest: Option<&'static str>,
    #[serde(flatten)]
    pub forecast: Forecast,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Forecast {
    pub units: u64,
    pub finished_units: u64,
    /// Units whose prompt is unlikely to fit the model's window. They cost nothing.
    pub too_long: u64,
    pub calls: u64,
    pub input_tokens: u64,
    /// The part of the input that a prompt cache can serve in a live run.
    pub cached_tokens: u64,
    pub output_tokens: u64,
    /// By the route that the grid says.
    pub cost_usd: Option<f64>,
    pub remaining_cost_usd: Option<f64>,
    /// With no cache, tier or batch.
    pub list_cost_usd: Option<f64>,
    /// On the standard tier, with the prompt cache.
    pub live_cost_usd: Option<f64>,
    /// The same as live for what has no flex tier.
    pub flex_cost_usd: Option<f64>,
    /// The same as live for what cannot be batched. It counts on no prompt cache.
    pub batched_cost_usd: Option<f64>,
    /// What `live_cost_usd` owes to prompt caching.
    pub cache_saving_usd: Option<f64>,
    /// The least time that the grid's limits allow for what remains.
    pub seconds: Option<f64>,
}

impl Forecast {
    /// Of routes that cost the same, the quickest.
    pub fn cheapest(&self) -> Option<&'static str> {
        let routes = [
            ("live", self.live_cost_usd?),
            ("flex", self.flex_cost_usd?),
            ("batch", self.batched_cost_usd?),
        ];
        let least = routes
            .into_iter()
            .reduce(|best, next| if next.1 < 0.999 * best.1 { next } else { best });
        least.filter(|(_, cost)| *cost > 0.0).map(|(route, _)| route)
    }
    fn plus(self, other: Self) -> Self {
        let known = |a: Option<f64>, b| a.into_iter().chain(b).reduce(|a, b| a + b);
        Self {
            units: self.units + other.units,
            finished_units: self.finished_units + other.finished_units,
            too_long: self.too_long + other.too_long,
            calls: self.calls + other.calls,
            input_tokens: self.input_tokens + other.input_tokens,
            cached_tokens: self.cached_tokens + other.cached_tokens,
            output_tokens: self.output_tokens + other.output_tokens,
            cost_usd: known(self.cost_usd, other.cost_usd),
            remaining_cost_usd: known(self.remaining_cost_usd, other.remaining_cost_usd),
            list_cost_usd: known(self.list_cost_usd, other.list_cost_usd),
            flex_cost_usd: known(self.flex_cost_usd, other.flex_cost_usd),
            live_cost_usd: known(self.live_cost_usd, other.live_cost_usd),
            batched_cost_usd: known(self.batched_cost_usd, other.batched_cost_usd),
            cache_saving_usd: known(self.cache_saving_usd, other.cache_saving_usd),
            seconds: self.seconds.into_iter().chain(other.seconds).reduce(f64::max),
        }
    }
}

pub use earlier_runs::EarlierRuns;

/// Blocks.
pub fn plan(grid: &Grid, sources: &[Source], earlier_runs: &EarlierRuns) -> Result<GridForecast> {
    let (mut datasets, mut measured, mut warnings) = (Vec::new(), Vec::new(), Vec::new());
    for source in sources {
        let mut measures = Measures::new(grid);
        let scan = ingest::scan(source, grid, &mut Discard, |task, row, item| {
            measures.take(task, row, item)
        })?;
        let name = labelled(&source.dataset.name, &source.dataset.sweep);
        warnings.extend(scan.findings.warnings.iter().map(|warning| format!("{name}: {warning}")));
        if measures.has_agents() {
            warnings.push(format!(
                "{name}: agents take as many turns as they choose, so their figures are rough"
            ));
        }
        datasets.push((scan.dataset, scan.findings.fits));
        measured.push((scan.cut.manifest, measures));
    }
    let spec = resolve_cells(grid.clone(), datasets, &mut warnings)?;
    let tallies = Tallies::new(&spec, &measured, earlier_runs);
    warnings.extend(outdated(
        grid,
        jiff::Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::UTC).date(),
    ));
    warnings.extend(tallies.unpiloted.iter().map(|name| format!("the calls of `{name}` are left out, since only a pilot shows them; run it with `--sample 20`, and plan with that folder as `--out` or `--reuse`")));
    let plan = summarise(grid, &tallies);
    Ok(GridForecast {
        warnings,
        stopping: stopping::forecast(&spec, &tallies.by_cell, &plan.total, earlier_runs),
        ..plan
    })
}

fn outdated(grid: &Grid, today: jiff::civil::Date) -> Vec<String> {
    let models = || grid.models.iter().chain(grid.helpers.values());
    let days_since = |day: &str| Some((today - day.parse::<jiff::civil::Date>().ok()?).get_days());
    let retired = models().filter_map(|model| {
        let day = catalogue::retirement(&model.id).filter(|day| days_since(day) >= Some(0))?;
        Some(format!("{} (by {day})", model.id))
    });
    let retired = Vec::from_iter(std::collections::BTreeSet::from_iter(retired));
    let is_old = days_since(catalogue::date()) > Some(OLD_CATALOGUE_DAYS)
        && models().any(|it| it.provider().hosted);
    let retired = (!retired.is_empty())
        .then(|| format!("retired, so their providers may refuse them: {}", retired.join(", ")));
    let old = is_old.then(|| {
        format!(
            "the built-in prices are of {}; upgrade evalsweep, or give each model its `price`",
            catalogue::date()
        )
    });
    retired.into_iter().chain(old).collect()
}

fn summarise(grid: &Grid, tallies: &Tallies) -> GridForecast {
    let mut plan = GridForecast {
        budget_usd: grid.budget_usd,
        prices_as_of: catalogue::date(),
        ..GridForecast::default()
    };
    for tally in tallies.in_use() {
        let limits = grid.limits.iter().filter(|limit| covers(limit, tally.model));
        let seconds = limits.filter_map(|limit| least_seconds(limit, tallies)).reduce(f64::max);
        let forecast = Forecast { seconds, ..tally.forecast };
        if forecast.cost_usd.is_none() && !plan.unpriced_models.contains(&tally.model.name) {
            plan.unpriced_models.push(tally.model.name.clone());
        }
        // A baseline's nothing must not pass for the cost of models that have no price.
        let free = Forecast {
            units: forecast.units,
            finished_units: forecast.finished_units,
            ..Forecast::default()
        };
        let is_beside_others =
            tally.model.is_built_in() && tallies.in_use().any(|t| !t.model.is_built_in());
        plan.total = plan.total.plus(if is_beside_others { free } else { forecast });
        plan.models.push(ModelForecast {
            name: tally.model.name.clone(),
            role: tally.role.clone(),
            sweep: tally.sweep.clone(),
            cheapest: forecast.cheapest(),
            forecast,
        });
    }
    plan
}

fn covers(limit: &Limit, model: &Model) -> bool {
    limit.scope == model.id || limit.scope == model.endpoint()
}

/// The time that all who share a limit need to pass it.
fn least_seconds(limit: &Limit, tallies: &Tallies) -> Option<f64> {
    let sharing = || tallies.in_use().filter(|t| covers(limit, t.model) && !t.model.batch);
    let calls: u64 = sharing().map(|tally| tally.remaining_calls).sum();
    let tokens: u64 = sharing().map(|tally| tally.remaining_tokens).sum();
    [(calls, limit.requests_per_minute), (tokens, limit.tokens_per_minute)]
        .into_iter()
        .filter_map(|(amount, per_minute)| Some(amount as f64 / per_minute? * 60.0))
        .reduce(f64::max)
}
