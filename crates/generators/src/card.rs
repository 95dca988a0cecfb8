//! The dataset card, with the scores of rules that should know nothing.

use std::{collections::BTreeMap, path::Path};

use evalsweep_core::{ContextMode, DatasetSource, Model, Procedure, Role, Unit};
use evalsweep_tasks::{OpenDataset, Task};
use futures::executor::block_on;
use serde_json::json;

use crate::{
    Error, Generation, Result, StandIn,
    ask::{Drops, lines},
};

pub const FILE: &str = "README.md";
const BASELINES: [&str; 4] = ["random", "shortest", "longest", "overlap"];

/// What was written.
#[derive(Debug, Clone, Default)]
pub struct Report {
    /// Nothing that was asked for came of it.
    pub is_empty: bool,
    pub counts: Vec<(&'static str, u64)>,
    pub drops: Drops,
    /// Each rule's score, and the score that luck would give it.
    pub baselines: Vec<(String, f64, f64)>,
    /// The Hub's configs, each with its files.
    pub configs: Vec<(String, String)>,
}

impl Report {
    /// Every count, with what was dropped.
    pub fn tally(&self) -> impl Iterator<Item = (&str, u64)> {
        let drops = self.drops.iter().map(|(what, count)| (what.as_str(), *count));
        self.counts.iter().copied().chain(drops)
    }
}

/// Runs the built-in baselines on the written file, which also proves that it can be read.
pub fn choice_baselines(file: &Path, options: usize) -> Result<Vec<(String, f64, f64)>> {
    let unreadable = |error: &dyn std::fmt::Display| Error::Replay(error.to_string());
    let source = DatasetSource { path: file.to_owned(), ..DatasetSource::default() };
    let OpenDataset { task, items, .. } =
        evalsweep_tasks::open(&source).map_err(|e| unreadable(&e))?;
    let task = Task::new(&task).map_err(|error| unreadable(&error))?;
    let (mode, helpers) = (ContextMode::named("raw"), BTreeMap::new());
    let model = |name| Model { id: format!("baseline/{name}"), ..Model::default() };
    let (mut sums, mut count) = (BASELINES.map(|name| (model(name), 0.0)), 0.0);
    for item in items {
        let item = item.map_err(|error| unreadable(&error))?;
        for (model, sum) in &mut sums {
            let unit =
                Unit { model, mode: &mode, helpers: &helpers, seed: 0, copy: 0, first_attempt: 0 };
            let verdict = block_on(task.run(&unit, &item, &StandIn));
            *sum += verdict.score.ok_or_else(|| unreadable(&verdict.detail))?;
        }
        count += 1.0;
    }
    Ok(sums.map(|(model, sum)| (model.id, sum / count, 1.0 / options as f64)).into())
}

pub fn text(generation: &Generation, report: &Report) -> String {
    let about = &generation.kind.about;
    let models = generation.models().map(|(role, model)| {
        let role = if *role == Role::Tested { "writer".to_owned() } else { role.to_string() };
        // `extra` is whatever the user sends to a server, and is not for publishing.
        let settings =
            evalsweep_core::Settings { extra: Default::default(), ..model.settings.clone() };
        format!("| {role} | {} | {} |", cell(&model.id), cell(&json!(settings).to_string()))
    });
    let counts = report.tally().map(|(what, count)| format!("| {what} | {count} |"));
    let settings = serde_json::to_string_pretty(&generation.settings).unwrap_or_default();
    let sections = [
        front_matter(about.title, report),
        format!("# {}\n\n{}", about.title, about.description),
        format!(
            "Made by `evalsweep generate {}`, version {}. It is model-generated and \
             model-labelled: nobody has checked its items.",
            about.name,
            env!("CARGO_PKG_VERSION")
        ),
        format!("## Counts\n\n| What | Count |\n|---|--:|\n{}", lines(counts)),
        baselines(report),
        format!("## Models\n\n| Role | Model | Settings |\n|---|---|---|\n{}", lines(models)),
        format!("## Settings\n\n```json\n{settings}\n```\n"),
    ];
    sections.into_iter().filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n\n")
}

fn front_matter(title: &str, report: &Report) -> String {
    let mut yaml = format!("---\npretty_name: {title}\ntags:\n- synthetic\n- evalsweep\n");
    if !report.configs.is_empty() {
        yaml += "configs:\n";
    }
    for (name, files) in &report.configs {
        yaml +=
            &format!("- config_name: {name}\n  data_files:\n  - split: test\n    path: {files}\n");
    }
    yaml + "---"
}

fn baselines(report: &Report) -> String {
    if report.baselines.is_empty() {
        return String::new();
    }
    let rows = report.baselines.iter().map(|(rule, score, chance)| {
        format!("| {rule} | {:.1}% | {:.1}% |", 100.0 * score, 100.0 * chance)
    });
    format!(
        "## Baselines\n\nThese rules use no model. A score far from chance, over many items, \
         shows a shortcut.\n\n| Rule | Score | Chance |\n|---|--:|--:|\n{}",
        lines(rows)
    )
}

fn cell(text: &str) -> String {
    format!("`{}`", text.replace('`', "'").replace('|', "\\|"))
}
