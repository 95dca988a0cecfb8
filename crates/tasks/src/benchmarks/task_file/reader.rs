//! Makes items of a dataset's rows by a task's templates, after a look at all of them.

use std::{path::Path, sync::Arc};

use evalsweep_core::TaskSpec;
use serde_json::json;

use super::{
    KIND, TaskFile,
    columns::{self, Columns},
    definition::Definition,
    examples::Examples,
    key::Reading,
    review::Review,
    rows::{Expander, Source},
    templates::Templates,
};
use crate::OpenDataset;
use evalsweep_datasets::{DatasetError, Layout};

/// A task, ready to be applied to a dataset whose rows have been looked at.
pub struct Reader {
    task: Definition,
    templates: Templates,
    expander: Arc<Expander>,
    pub review: Review,
}

impl Reader {
    pub fn new(mut task: Definition, data: &Layout, columns: &Columns) -> Result<Self, String> {
        if data.has_variants() {
            task.tags.entry("file".into()).or_insert("{{ file }}".into());
        }
        let (templates, expander) = (Templates::new(&task)?, Arc::new(Expander::new(&task)?));
        // A built-in task knows its data, whose files may hold gigabytes.
        let is_known = task.bundled.is_some() && task.expected_is.is_some();
        let rows = || {
            let sources = (!is_known).then(|| expander.clone().sources(data).ok()).flatten();
            sources.into_iter().flatten().map_while(Result::ok).flatten().map(|it| it.variables)
        };
        let mut review = Review::of_answers(&task, &templates, rows());
        review.check_prompts(&task, &templates, columns, rows());
        Ok(Self { task, templates, expander, review })
    }
}

/// With no `definition`, the columns must be obvious. `blame` says where a fault of the task lies.
pub fn open(
    definition: Option<Definition>,
    data: &Layout,
    blame: impl Fn(String) -> DatasetError,
) -> Result<OpenDataset, DatasetError> {
    let (has_file, bundled) =
        (definition.is_some(), definition.as_ref().and_then(|it| it.bundled.clone()));
    let columns = if bundled.is_some() { Columns::default() } else { Columns::of_data(data)? };
    let task = definition.map_or_else(|| obvious(&columns), Ok).map_err(&blame)?;
    let Reader { mut task, templates, expander, review } =
        Reader::new(task, data, &columns).map_err(&blame)?;
    let Review { reading, are_numbers, mut doubts, warning } = review;
    if are_numbers && !has_file {
        task.settings.scorer = "number".into();
    }
    let sources = || expander.clone().sources(data);
    let examples = Examples::new(&task, &templates, &expander, &mut doubts).map_err(&blame)?;
    let mut warnings = Vec::from_iter(warning);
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
    let unread_id = columns.id().filter(|_| task.id.is_none()).map(columns::variable);
    let names_clusters = task.cluster.is_some();
    let description = bundled.map_or_else(
        || describe(&task, &columns, reading),
        |name| format!("the built-in task `{name}`, scorer `{}`", task.settings.scorer),
    );

    task.settings.introduction = examples.introduction();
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
        commit: None,
        task: TaskSpec { kind: KIND.into(), settings },
        description,
        warnings,
        doubts: doubts.iter().map(ToString::to_string).collect(),
        names_clusters,
        unread_id,
        items,
    })
}

fn obvious(columns: &Columns) -> Result<Definition, String> {
    let keys = columns.task();
    match keys.contains_key("question") && keys.contains_key("expected") {
        true => Definition::from_keys(keys, Path::new("")),
        false => Err(format!(
            "the columns ({}) are not those of a built-in task, nor a `question` and an `answer`, so it needs a task file",
            Vec::from_iter(columns.names()).join(", ")
        )),
    }
}

fn describe(task: &Definition, columns: &Columns, reading: Reading) -> String {
    let part = |what: &str, templates: &[&str]| {
        let names = Vec::from_iter(columns.named_in(templates).map(|name| format!("`{name}`")));
        match (templates, names.as_slice()) {
            ([], _) => format!("no {what}"),
            (_, []) => format!("{what} as written in the task file"),
            _ => format!("{what} from {}", names.join(" + ")),
        }
    };
    let is_plain = reading == Reading::Text && task.settings.scorer != "choice";
    let read_as = if is_plain { String::new() } else { format!(" ({})", reading.describe()) };
    format!(
        "{}, {}{read_as}, {}, {}, scorer `{}`",
        part("question", &[&task.question]),
        part("answer", &[&task.expected]),
        part("options", &task.option_templates()),
        part("history", task.history.as_deref().as_slice()),
        task.settings.scorer
    )
}
