//! Makes items of a dataset's rows by a task's templates, after a look at all of them.

use std::sync::Arc;

use evalsweep_core::TaskSpec;
use serde_json::json;

use super::{
    KIND, TaskFile,
    columns::Columns,
    definition::Definition,
    examples::Examples,
    key::Reading,
    rows::{Expander, Source},
    templates::Templates,
};
use crate::OpenDataset;
use evalsweep_datasets::{DatasetError, Layout};

/// With no `definition`, the columns must be obvious. `blame` says where a fault of the task lies.
pub fn open(
    definition: Option<Definition>,
    data: &Layout,
    blame: impl Fn(String) -> DatasetError,
) -> Result<OpenDataset, DatasetError> {
    // A bundled task knows its columns, and its files may hold gigabytes.
    let bundled = definition.as_ref().and_then(|it| it.bundled.clone());
    // A row that cannot be read is reported when its turn comes, if the run goes that far.
    let columns = match bundled {
        Some(_) => Columns::default(),
        None => Columns::of(data.clone().records()?.map_while(Result::ok).map(|record| record.row)),
    };
    let mut task = definition.map_or_else(|| columns.definition(), Ok).map_err(&blame)?;
    if data.has_variants() {
        task.tags.entry("file".into()).or_insert("{{ file }}".into());
    }
    let (templates, expander) =
        (Templates::new(&task).map_err(&blame)?, Arc::new(Expander::new(&task).map_err(&blame)?));
    let sources = || expander.clone().sources(data);
    let kept = sources()?.map_while(Result::ok).flatten().map(|it| (it.variables, it.place));
    let (reading, doubt) =
        templates.settle(task.expected_is, kept).map_err(|(place, problem)| match place {
            Some(place) => place.error(problem),
            None => blame(problem),
        })?;
    let examples = Examples::new(&task, &templates, &expander).map_err(&blame)?;
    let mut warnings = Vec::from_iter(columns.overlooked(&task).into_iter().chain(doubt));
    if task.condition.is_some() {
        let (mut all, mut left_out) = (0, 0);
        for source in sources()?.map_while(Result::ok) {
            (all, left_out) = (all + 1, left_out + usize::from(source.is_none()));
        }
        if all > 0 && left_out == all {
            return Err(blame(format!("`where` leaves out all {all} items; check its names")));
        }
        warnings.extend(
            (left_out > 0).then(|| format!("`where` leaves out {left_out} of {all} items")),
        );
    }
    let names_clusters = task.cluster.is_some();
    let description = bundled.map_or_else(
        || describe(&task, &columns, reading),
        |name| format!("the built-in task `{name}`, scorer {}", task.settings.scorer),
    );

    task.settings.introduction = examples.introduction(|_| true);
    task.settings.tags = task.tags.into_keys().collect();
    let mut settings = json!(TaskFile::new(task.settings).map_err(&blame)?.settings);
    if let Some(prompt) = task.prompt {
        settings["prompt"] = prompt.into();
    }
    let (sources, is_own) =
        (sources()?, templates.history_templates().any(|it| expander.varies(it)));
    // The items of one row share its history, unless `each` picks that too.
    let mut latest = None;
    let mut item = move |Source { variables, place, row }| {
        let mut read = || {
            let shared = latest.take().filter(|(of_row, _)| *of_row == row && !is_own);
            let history = shared.map_or_else(|| templates.history(&variables), |(_, it)| Ok(it))?;
            latest = Some((row, history.clone()));
            templates.item(&variables, history, reading, &examples)
        };
        read().map_err(|why| {
            place.error(format!(
                "{}; to leave such rows out, set `where` in a task file",
                expander.explained(why)
            ))
        })
    };
    let items = Box::new(sources.filter_map(Result::transpose).map(move |source| item(source?)));
    Ok(OpenDataset {
        task: TaskSpec { kind: KIND.into(), settings },
        description,
        warnings,
        names_clusters,
        items,
    })
}

fn describe(task: &Definition, columns: &Columns, reading: Reading) -> String {
    let from = |templates: &[&str]| {
        let names = Vec::from_iter(columns.named_in(templates).map(|name| format!("`{name}`")));
        match (templates, names.as_slice()) {
            ([], _) => "none".to_owned(),
            (_, []) => "the task's own".to_owned(),
            _ => names.join(" + "),
        }
    };
    let is_plain = reading == Reading::Text && task.settings.scorer != "choice";
    let read_as = if is_plain { String::new() } else { format!(" ({})", reading.describe()) };
    format!(
        "question {}, answer {}{read_as}, options {}, history {}, scorer {}",
        from(&[&task.question]),
        from(&[&task.expected]),
        from(&task.option_templates()),
        from(task.history.as_deref().as_slice()),
        task.settings.scorer
    )
}
