use std::{collections::HashMap, fs};

use evalsweep_grid::{GridConfig, Overrides};
use serde_json::json;

use super::*;

/// Ten items, which are ever longer cuts of one history of about 100 KB.
fn items() -> String {
    let session = |day| {
        let text = format!("word{day} ").repeat(800);
        format!("Date: 2026-01-{day:02}T09:00:00\nScenario: a chat\nUser: {text}\n")
    };
    let options = json!([{ "letter": "A", "option": "tea" }, { "letter": "B", "option": "milk" }]);
    let row = |last: u32| {
        let history: String = (1..=last).map(session).collect();
        let row = json!({
            "id": last.to_string(),
            "user_id": "ana",
            "conversation": format!("Conversation History:\n{history}"),
            "correct_letter": "A",
            "options": options.to_string(),
        });
        format!("{row}\n")
    };
    (15..25).map(row).collect()
}

fn plan_of(grid: &str) -> GridForecast {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("items.jsonl"), items()).unwrap();
    let file = dir.path().join("grid.toml");
    fs::write(&file, format!("datasets = 'items.jsonl'\n{grid}")).unwrap();
    let config = GridConfig::load(Some(&file), &HashMap::new(), Overrides::default()).unwrap();
    let sources: Vec<Source> = config.datasets.into_iter().map(Source::from).collect();
    plan(&config.grid, &sources, &EarlierRuns::default()).unwrap()
}

#[test]
fn shared_histories_are_foreseen_as_cached_unless_ordering_is_off() {
    let ordered = plan_of("models = 'gpt-4.1'").total;
    assert!((240_000..280_000).contains(&ordered.input_tokens), "{ordered:?}");
    assert!(ordered.cached_tokens > ordered.input_tokens * 3 / 4);
    assert!(ordered.live_cost_usd < ordered.batched_cost_usd);
    let unordered = plan_of("models = 'gpt-4.1'\nprefix_order = false").total;
    assert_eq!((unordered.input_tokens, unordered.cached_tokens), (ordered.input_tokens, 0));
}

#[test]
fn summaries_are_counted_once_for_all_models_and_seeds() {
    let calls = |more: &str| {
        let plan = plan_of(&format!("context_modes = 'summary'\nsummarizer = 'gpt-4.1'\n{more}"));
        plan.models.iter().find(|model| model.role == Role::Summarizer).unwrap().forecast.calls
    };
    assert_eq!(calls("models = 'vllm/a'"), calls("models = ['vllm/a', 'vllm/b']\nseeds = [0, 1]"));
}

#[test]
fn models_that_share_a_limit_share_its_time_and_an_unknown_price_is_not_zero() {
    let plan = plan_of(
        "models = ['vllm/a', 'vllm/b', 'baseline/random']
        limits = [{ scope = 'vllm', requests_per_minute = 10 }]",
    );
    assert_eq!((plan.total.units, plan.total.calls, plan.total.seconds), (30, 20, Some(120.0)));
    assert_eq!((plan.total.cost_usd, plan.unpriced_models.len()), (None, 2));
}
