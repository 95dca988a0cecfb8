//! Published benchmarks that a task file is enough for.

use evalsweep_core::text::suggestion;
use evalsweep_grid::settings;

use evalsweep_datasets::Row;

pub struct Bundled {
    pub name: &'static str,
    pub title: &'static str,
    /// Columns that together are only this benchmark's. None, where it must be named.
    columns: &'static [&'static str],
    /// What must follow its name and a colon.
    variants: &'static [&'static str],
    source: &'static str,
}

static ALL: [Bundled; 6] = [
    Bundled {
        name: "locomo",
        title: "LoCoMo",
        columns: &["sample_id", "conversation", "qa"],
        variants: &[],
        source: include_str!("locomo.toml"),
    },
    Bundled {
        name: "longmemeval",
        title: "LongMemEval",
        columns: &["question_id", "question_type", "haystack_dates", "haystack_sessions"],
        variants: &[],
        source: include_str!("longmemeval.toml"),
    },
    Bundled {
        name: "longbench-v2",
        title: "LongBench v2",
        columns: &["_id", "sub_domain", "difficulty", "choice_A", "choice_D", "context"],
        variants: &[],
        source: include_str!("longbench-v2.toml"),
    },
    Bundled {
        name: "mrcr",
        title: "MRCR",
        columns: &["prompt", "answer", "random_string_to_prepend"],
        variants: &[],
        source: include_str!("mrcr.toml"),
    },
    Bundled {
        name: "ruler",
        title: "RULER",
        columns: &["index", "input", "outputs", "length"],
        variants: &[],
        source: include_str!("ruler.toml"),
    },
    Bundled {
        name: "babilong",
        title: "BABILong",
        columns: &[],
        variants: &[
            "qa1", "qa2", "qa3", "qa4", "qa5", "qa6", "qa7", "qa8", "qa9", "qa10", "qa11", "qa12",
            "qa13", "qa14", "qa15", "qa16", "qa17", "qa18", "qa19", "qa20",
        ],
        source: include_str!("babilong.toml"),
    },
];

pub fn recognised(first: &Row) -> Option<&'static str> {
    let fits = |it: &&Bundled| {
        !it.columns.is_empty() && it.columns.iter().all(|name| first.contains_key(*name))
    };
    ALL.iter().find(fits).map(|it| it.name)
}

/// The keys of a benchmark's task file. `others` are further names that may have been meant.
pub fn keys(written: &str, others: &[&'static str]) -> Result<Row, String> {
    let (name, variant) = written.split_once(':').unwrap_or((written, ""));
    let Some(found) = ALL.iter().find(|it| it.name == name) else {
        let hint = suggestion(name, ALL.iter().map(|it| it.name).chain(others.iter().copied()));
        return Err(format!("no such task file or task{hint}"));
    };
    let title = match found.variants {
        [] if variant.is_empty() => found.title.to_owned(),
        known if known.contains(&variant) => format!("{} {variant}", found.title),
        [first, .., last] => {
            return Err(format!("name one of `{name}:{first}` to `{name}:{last}`"));
        }
        _ => return Err(format!("`{name}` has no variants; write `{name}`")),
    };
    let mut keys = settings::toml(&found.source.replace("VARIANT", variant))?;
    keys.insert("title".into(), title.into());
    Ok(keys)
}
