use std::fs;

use super::*;
use evalsweep_core::Role;

const LEAST: &str = "models = ['openai/m1']\ndatasets = ['items.jsonl']\n";

fn load_with(
    name: &str,
    content: impl AsRef<[u8]>,
    env: &[(&str, &str)],
    flags: Overrides,
) -> Result<GridConfig, GridError> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    fs::write(&path, content).unwrap();
    let env = env.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    GridConfig::load(Some(&path), &env, flags)
}

fn load(toml: &str) -> Result<GridConfig, GridError> {
    load_with("grid.toml", toml, &[], Overrides::default())
}

fn model(table: &str) -> evalsweep_core::Model {
    load(&format!("models = [{table}]\ndatasets = 'a.json'")).unwrap().grid.models.remove(0)
}

#[test]
fn three_formats_and_windows_encodings_read_alike() {
    let expected = load(LEAST).unwrap().grid;
    assert_eq!((expected.retries, expected.timeout_seconds), (6, 600.0));
    assert_eq!((&expected.seeds, expected.context_modes[0].name.as_str()), (&vec![0], "raw"));
    let windows = format!("\u{feff}{}", LEAST.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (name, content) in [
        ("grid.yml", &b"models: openai/m1\ndatasets:\n  - items.jsonl\njudge:\n"[..]),
        ("grid.json", br#"{"models": [{"id": "openai/m1"}], "datasets": ["items.jsonl"]}"#),
        ("GRID.TOML", windows.as_bytes()),
        ("grid.toml", &utf16),
    ] {
        assert_eq!(load_with(name, content, &[], Overrides::default()).unwrap().grid, expected);
    }
}

#[test]
fn bad_values_are_refused_by_key() {
    for (line, wanted) in [
        ("seed = [1]", "`seed`: unknown key; did you mean `seeds`?"),
        ("judge = { id = 'openai/j', temprature = 1 }", "did you mean `temperature`?"),
        ("judge = { id = 'openai/j', price = { input = -1, output = 1 } }", "`judge.price.input`"),
        ("judge = 'baseline/random'", "must be a real model"),
        (
            "judge = ['openai/a', 'openai/b']",
            "`judge`: expected one id, or one table with `id`, not a list",
        ),
        (
            "judge = { id = 'openai/j', price = [1, 2] }",
            "`judge.price`: expected a table, not a list",
        ),
        ("limits = [['openai', 60]]", "`limits[0]`: expected a table"),
        ("judge = { name = 'j' }", "`judge.id`: is missing"),
        ("top_p = 1.5", "`top_p`: must be at most 1"),
        ("system = 'Answer.'", "`system`: unknown key"),
        ("judge = 'llama'", "endpoint/model"),
        ("seeds = [1, 1]", "`1` appears twice"),
        ("seeds = [-1]", "`seeds[0]`"),
        ("seeds = []", "`seeds`: none is given"),
        ("context_modes = ['raw', 'RAW']", "`raw` appears twice"),
        ("context_modes = ['raw:0']", "`raw:0` is not a context mode"),
        ("max_items = 0", "`max_items`: must be 1 or more"),
        ("budget_usd = nan", "`budget_usd` holds `nan`"),
        ("budget_usd = 5", "the price of openai/m1 is not known"),
        ("limits = [{ scope = 'openai', concurrency = 0 }]", "`limits[0].concurrency`"),
        ("limits = [{ scope = 'opneai', concurrency = 1 }]", "did you mean `openai`?"),
    ] {
        let message = load(&format!("{LEAST}{line}")).unwrap_err().to_string();
        assert!(message.contains(wanted) && message.contains("grid.toml"), "{line}: {message}");
    }
}

#[test]
fn a_flag_beats_a_variable_which_beats_the_file() {
    let file = format!("{LEAST}retries = 1\ntemperature = 0.1\nmax_tokens = 10");
    let env = [
        ("EVALSWEEP_TEMPERATURE", "0.2"),
        ("EVALSWEEP_MAX_TOKENS", "20"),
        ("EVALSWEEP_SEEDS", "1 2,3"),
        ("EVALSWEEP_TOKEN", "not a key of the grid"),
    ];
    let flags = Overrides::default().with("max_tokens", [30]);
    let grid = load_with("grid.toml", file, &env, flags).unwrap().grid;
    let settings = &grid.models[0].settings;
    assert_eq!((grid.retries, settings.temperature, settings.max_tokens), (1, Some(0.2), Some(30)));
    assert_eq!(grid.seeds, [1, 2, 3]);
}

#[test]
fn flags_choose_among_the_files_entries_and_keep_their_settings() {
    let file = "models = ['vllm/a', { id = 'openai/b', name = 'b', top_p = 0.5 }]
        datasets = ['a.json', { path = 'b.json', task = 'b.toml', max_items = 99 }]
        limits = [{ scope = 'hosted_vllm', concurrency = 2 }]";
    let flags =
        Overrides::default().with("models", ["b"]).with("datasets", ["b"]).with("max_items", [5]);
    let config = load_with("grid.toml", file, &[], flags).unwrap();
    assert_eq!(config.grid.models[0].settings.top_p, Some(0.5));
    assert_eq!(config.datasets[0].selection.max_items, Some(5));
    assert!(config.datasets[0].task.is_some());
}

#[test]
fn paths_are_relative_to_the_file() {
    let config = load(
        "models = 'gpt-4.1'
        datasets = [{ path = 'data/a.b.json', task = 'horizon', prompt = 'p.j2' }, 'hf://o/Bench/sample']",
    );
    let [local, remote] = &config.unwrap().datasets[..] else { panic!("two datasets") };
    assert!(local.path.is_absolute() && local.prompt.as_ref().unwrap().is_absolute());
    assert_eq!((local.name.as_str(), local.task.as_deref()), ("a.b", Some(Path::new("horizon"))));
    assert_eq!(remote.name, "Bench-sample");
    assert_eq!(remote.path.to_str(), Some("hf://o/Bench/sample"));
}

#[test]
fn the_grids_sampling_does_not_reach_the_judge() {
    let file = format!("{LEAST}judge = 'gpt-4.1'\ntemperature = 0.7\nmax_tokens = 16");
    let grid = load(&file).unwrap().grid;
    let judge = &grid.helpers[&Role::Judge];
    assert_eq!((judge.settings.temperature, judge.max_tokens()), (Some(0.0), 4096));
    assert_eq!(grid.models[0].max_tokens(), 16);
}

#[test]
fn caps_leave_room_for_thinking() {
    assert_eq!(model("'vllm/a'").max_tokens(), 1024);
    assert_eq!(model("'gpt-5'").max_tokens(), 16_384);
    let thinker = model("{ id = 'claude-sonnet-4-5', thinking_budget = 2000 }");
    assert_eq!(thinker.max_tokens(), 6096);
    assert!(thinker.quirks.refuses.contains(&"temperature".to_owned()));
}

#[test]
fn the_grid_overrides_the_catalogue_without_changing_what_was_paid_for() {
    let edited = model(
        "{ id = 'openai/gpt-5', window = 9, price = { input = 1, output = 2 }, quirks = { refuses = [] } }",
    );
    assert_eq!((edited.window, edited.quirks.refuses.len()), (Some(9), 0));
    assert_eq!(edited.identity(), model("'gpt-5'").identity());
}

#[test]
fn extra_fields_keep_their_keys() {
    let extra = model("{ id = 'gemini/g', extra = { generationConfig = { 'topK.x' = 4 } } }");
    assert_eq!(extra.settings.extra["generationConfig"]["topK.x"], 4);
}

#[test]
fn a_budget_needs_no_price_for_the_users_own_servers() {
    assert!(load("models = ['vllm/a', 'mine/rag']\ndatasets = 'a.json'\nbudget_usd = 1").is_ok());
}

#[test]
fn a_datasets_flag_is_a_list_or_one_path_with_spaces() {
    let names = |entry: &str| {
        let flags = Overrides::default().with("datasets", [entry]);
        let config = load_with("grid.toml", LEAST, &[], flags).unwrap();
        config.datasets.into_iter().map(|dataset| dataset.name).collect::<Vec<_>>()
    };
    assert_eq!(names("hf://o/a/b c.json"), ["a-b", "c"]);
    assert_eq!(names("no such chat.json"), ["no such chat"]);
}

#[test]
fn a_grid_that_is_far_too_large_is_refused_by_counting() {
    let models = Vec::from_iter((0..400).map(|step| format!("vllm/step-{step}")));
    let values = Vec::from_iter((1..=64).map(|n| f64::from(n) / 64.0));
    let grid = format!(
        "models = {models:?}\ndatasets = 'a.json'\n[sweep]\ntemperature = {values:?}\ntop_p = {values:?}"
    );
    assert!(load(&grid).unwrap_err().to_string().contains("1638400 cells"));
}

#[test]
fn a_datasets_own_setting_is_not_swept_for_it() {
    let datasets = "['a.json', { path = 'b.json', temperature = 0.6 }]";
    let config =
        load(&format!("models = 'openai/m1'\ndatasets = {datasets}\nsweep.temperature = [0, 1]"))
            .unwrap();
    let on = |name| {
        Vec::from_iter(
            config
                .grid
                .models
                .iter()
                .filter(|it| it.runs_on(name))
                .filter_map(|it| it.settings.temperature),
        )
    };
    assert_eq!((on("a"), on("b")), (vec![0.0, 1.0], vec![0.6]));
    assert_eq!(config.warnings, ["b has its own `temperature`, so that is not swept for it"]);
}
