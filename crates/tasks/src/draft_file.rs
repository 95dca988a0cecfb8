//! Saves a draft task file for a dataset that was refused, and shows what it would ask.

use std::{
    fs::File,
    io::{self, Write},
    path::Path,
};

use evalsweep_core::DatasetSource;

use crate::{Task, asker::shortened, benchmarks, open};

/// Of each end of a long prompt.
const SHOWN_CHARS: usize = 500;

/// What to add to the refusal. `None` if the dataset has a task, or cannot be read at all. Blocks.
pub fn offer_draft(source: &DatasetSource, folder: &Path) -> Option<String> {
    let draft = benchmarks::draft(source)?;
    let name = source.name.replace(|c: char| !c.is_alphanumeric() && c != '-', "_");
    let path = folder.join(format!("{}.task.toml", String::from_iter(name.chars().take(50))));
    let naming = format!(
        "write the dataset in the grid as `{{ path = {:?}, task = {path:?} }}`, or give `score` the flag `--task`",
        source.path
    );
    let (mut text, task) =
        match File::create_new(&path).and_then(|mut file| file.write_all(draft.as_bytes())) {
            Ok(()) => (
                format!("A draft task file is in {}. Check it, and then {naming}.", path.display()),
                Some(path),
            ),
            // The user may have edited it.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => (
                format!(
                    "{} is there already, and was left as it is. To use it, {naming}.",
                    path.display()
                ),
                Some(path),
            ),
            Err(error) => (
                format!(
                    "This draft task file could not be saved as {} ({error}):\n\n{draft}",
                    path.display()
                ),
                None,
            ),
        };
    let drafted =
        task.and_then(|task| first_item(&DatasetSource { task: Some(task), ..source.clone() }));
    let found = drafted
        .map(|it| ("With that file", it))
        .or_else(|| Some(("As it was read", first_item(source)?)));
    if let Some((how, (prompt, expected))) = found {
        text += &format!(
            "\n\n{how}, the first item asks:\n{}\nand expects:\n{}",
            quoted(&prompt),
            quoted(&expected)
        );
    }
    Some(text)
}

fn first_item(source: &DatasetSource) -> Option<(String, String)> {
    let mut dataset = open(source).ok()?;
    Task::new(&dataset.task).ok()?.preview(&dataset.items.next()?.ok()?)
}

/// Without its middle if it is long, and without anything that could steer a terminal.
fn quoted(text: &str) -> String {
    let text = match text.chars().count().checked_sub(2 * SHOWN_CHARS) {
        Some(over @ 1..) => {
            shortened(text, SHOWN_CHARS) + &String::from_iter(text.chars().skip(SHOWN_CHARS + over))
        }
        _ => text.to_owned(),
    };
    Vec::from_iter(text.lines().map(|line| format!("  | {}", line.replace(char::is_control, " "))))
        .join("\n")
}
