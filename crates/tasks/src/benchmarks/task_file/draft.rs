//! A task file for a dataset that has none, made from what was found in it.

use std::path::Path;

use evalsweep_datasets::{Layout, Row, plain_name};
use serde_json::{Value, json};

use super::{
    columns::{Columns, optional, required},
    definition::Definition,
    doubt::{Doubt, line},
    reader::Reader,
    unused::{is_like_an_answer, is_like_options},
};
use crate::answers::pattern;

/// The order of a draft's keys.
const KEYS: [&str; 11] = [
    "id",
    "history",
    "question",
    "options",
    "expected",
    "expected_is",
    "shuffle",
    "instruction",
    "scorer",
    "tags",
    "strict",
];
const MOST_COLUMNS_SHOWN: usize = 40;

pattern!(
    LIKE_A_QUESTION,
    r"question|query|prompt|problem|instruction|sentence|goal|^(?:q|ctx|text|stem|claim)$"
);
pattern!(WRONG_OPTION, r"distractor|incorrect|wrong");

/// `None` if the rows cannot be read at all.
pub fn draft(data: &Layout) -> Option<String> {
    let columns = Columns::of_data(data).ok()?;
    let mut keys = columns.task();
    guess(&mut keys, &columns);
    let review = |keys: &Row| {
        let task = Definition::from_keys(keys.clone(), Path::new("")).ok()?;
        Reader::new(task, data, &columns).ok().map(|reader| reader.review)
    };
    let mut made = Vec::new();
    for doubt in review(&keys).into_iter().flat_map(|it| it.doubts).filter(|doubt| doubt.is_likely)
    {
        keys.extend(doubt.edits[0].iter().map(|(key, value)| (key.to_string(), value.clone())));
        made.push(doubt);
    }
    let (are_numbers, open) =
        review(&keys).map_or((false, Vec::new()), |it| (it.are_numbers, it.doubts));
    if are_numbers
        && !open.iter().flat_map(|it| &it.edits).flatten().any(|(key, _)| *key == "scorer")
    {
        keys.entry("scorer").or_insert("number".into());
    }
    Some(written(&keys, &columns, &made, &open))
}

/// Fills in what the columns' names only hint at. Someone reads a draft before it runs, so it may guess.
fn guess(keys: &mut Row, columns: &Columns) {
    let named = |is_it: &dyn Fn(&str) -> bool| {
        Vec::from_iter(columns.filled().map(|it| it.0).filter(|it| is_it(it)))
    };
    let questions =
        named(&|name| LIKE_A_QUESTION.is_match(&plain_name(name)) && columns.id() != Some(name));
    let solution = named(&|name| plain_name(name) == "solution");
    let shortest = |names: Vec<&str>| names.into_iter().min_by_key(|name| name.len()).map(required);
    let guesses = [
        ("question", shortest(questions)),
        ("expected", shortest(named(&is_like_an_answer)).or_else(|| shortest(solution))),
        ("id", columns.id().map(optional)),
    ];
    for (key, template) in guesses {
        template.into_iter().for_each(|template| _ = keys.entry(key).or_insert(template.into()));
    }
    let (options, right) = (named(&is_like_options), keys.get("expected").cloned());
    if keys.contains_key("options") || options.is_empty() {
        return;
    }
    let are_wrong = options.iter().all(|name| WRONG_OPTION.is_match(&plain_name(name)));
    let each = options.iter().map(|name| Value::from(optional(name)));
    let guessed = match options[..] {
        [_] if are_wrong => return,
        [list] => json!({"options": required(list)}),
        _ if are_wrong => {
            let options = Value::from_iter(right.into_iter().chain(each));
            json!({"options": options, "expected": "A", "expected_is": "letter", "shuffle": true})
        }
        _ => json!({"options": Value::from_iter(each)}),
    };
    keys.remove("instruction");
    keys.extend(guessed.as_object().cloned().unwrap_or_default());
}

fn written(keys: &Row, columns: &Columns, made: &[Doubt], open: &[Doubt]) -> String {
    let comment = |text: &str| format!("# {}", text.replace(char::is_control, " "));
    let mut lines = vec![comment(
        "A draft, made from the dataset's columns. Each template is Jinja over one row, such as:",
    )];
    let shown = columns.filled().take(MOST_COLUMNS_SHOWN);
    lines.extend(shown.map(|(name, column)| comment(&format!("  {name}: {}", column.sample))));
    lines.push(String::new());
    for key in KEYS {
        let reason = made.iter().find(|doubt| doubt.edits[0][0].0 == key);
        lines.extend(reason.map(|doubt| comment(&format!("Changed because {}.", doubt.problem))));
        match (key, keys.get(key)) {
            ("strict", _) => lines.extend([
                comment("Refuses to run while any doubt below is open."),
                line(key, &true.into()),
            ]),
            (_, Some(value)) => lines.push(line(key, value)),
            ("question" | "expected", None) => {
                lines.push(comment(&line(key, &"{{ NAME_THE_COLUMN }}".into())))
            }
            _ => {}
        }
    }
    for doubt in open {
        lines.extend([String::new(), comment(&format!("In doubt: {}.", doubt.problem))]);
        for (number, edit) in doubt.edits.iter().enumerate() {
            let replaces = if edit.iter().any(|(key, _)| keys.contains_key(*key)) {
                ", in place of the same key above"
            } else {
                ""
            };
            lines.push(comment(&format!(
                "{}{replaces}:",
                if number == 0 { "Write" } else { "Or write" }
            )));
            lines.extend(edit.iter().map(|(key, value)| comment(&line(key, value))));
        }
    }
    lines.join("\n") + "\n"
}
