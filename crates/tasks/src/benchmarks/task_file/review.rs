//! A look at all of a dataset's rows before any is asked: how its answers are read, and what is in doubt.

use super::{
    columns::Columns,
    definition::Definition,
    doubt::Doubt,
    free_text::FreeText,
    key::{Choices, Reading},
    templates::Templates,
    unused,
};

/// Histories can be large, so only the first items' are looked into.
const ITEMS_LOOKED_INTO: usize = 50;

pub struct Review {
    pub reading: Reading,
    pub are_numbers: bool,
    pub doubts: Vec<Doubt>,
    pub warning: Option<String>,
}

impl Review {
    /// A row that cannot be read ends it, and is reported when its turn comes.
    pub fn of_answers(
        task: &Definition,
        templates: &Templates,
        rows: impl Iterator<Item = minijinja::Value>,
    ) -> Self {
        let (mut choices, mut texts, scorer) =
            (Choices::default(), FreeText::default(), templates.scorer);
        for row in rows {
            let (Ok(Some(expected)), Ok(options)) =
                (templates.expected(&row), templates.options(&row))
            else {
                break;
            };
            match scorer.is_choice() {
                true => choices.add(expected, &options),
                false if task.is_strict => texts.add(expected, &templates.question_text(&row)),
                false => texts.add(expected, ""),
            }
        }
        if scorer.is_choice() {
            let reading = task.expected_is.unwrap_or_else(|| choices.reading());
            let ambiguity = choices.ambiguity().filter(|_| task.expected_is.is_none());
            let doubts = ambiguity
                .into_iter()
                .chain(choices.fixed_place(reading).filter(|_| !task.states("shuffle")));
            return Self { reading, are_numbers: false, doubts: doubts.collect(), warning: None };
        }
        let wants_number = scorer.check("[1, 2]").is_err();
        Self {
            reading: task.expected_is.unwrap_or_else(|| texts.reading(wants_number)),
            are_numbers: texts.are_numbers(),
            doubts: texts.doubts(task, wants_number).collect(),
            warning: texts.sameness(),
        }
    }

    pub fn check_prompts(
        &mut self,
        task: &Definition,
        templates: &Templates,
        columns: &Columns,
        rows: impl Iterator<Item = minijinja::Value>,
    ) {
        self.doubts.extend(unused::doubt(columns, task));
        if task.sends_json {
            return;
        }
        let printed = unused::printed_objects(columns, task)
            .map(|column| format!("`{column}` holds objects"));
        let found = printed
            .or_else(|| rows.take(ITEMS_LOOKED_INTO).find_map(|row| templates.raw_objects(&row)));
        self.doubts.extend(found.map(|what| {
            let problem = format!(
                "{what}, which a model would get as raw JSON, with any field that gives the answer away. Name the \
                 part to show, as in `{{{{ question.stem }}}}` or `{{{{ passages | map(attribute='body') | list }}}}`. If JSON is meant"
            );
            Doubt::new(problem).or("send_json", true)
        }));
    }
}
