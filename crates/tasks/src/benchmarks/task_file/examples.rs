//! A task's introduction and worked examples.

use evalsweep_core::History;

use super::{Body, definition::Definition, rows::Expander, templates::Templates};
use crate::question::{Question, letter, paragraphs};

pub struct Examples {
    opening: String,
    shots: usize,
    /// Those to show, and then any spare.
    all: Vec<Example>,
}

pub struct Example {
    question: String,
    /// Sorted.
    options: Vec<String>,
    history: History,
    shown: String,
}

impl Examples {
    pub fn new(
        task: &Definition,
        templates: &Templates,
        expander: &Expander,
    ) -> Result<Self, String> {
        let mut rows = Vec::new();
        for row in &task.examples {
            rows.extend(
                expander
                    .expand(row.clone(), String::new())
                    .map_err(|why| format!("`examples`: {why}"))?
                    .into_iter()
                    .flatten(),
            );
        }
        let settled = templates.settle(task.expected_is, rows.iter().map(|row| (row.clone(), ())));
        let (reading, _) = settled.map_err(|(_, problem)| format!("`examples`: {problem}"))?;
        let example = |row: &minijinja::Value| {
            let Body { question, mut options, correct, expected, .. } =
                templates.body(row, reading)?;
            let answer = correct.map(|index| letter(index).into()).or(expected.into_iter().next());
            let asked = Question {
                text: question.clone(),
                options: options.clone(),
                ..Question::default()
            };
            let shown = format!(
                "<example>\n{}\n\nAnswer: {}\n</example>",
                asked.in_full(),
                answer.unwrap_or_default()
            );
            options.sort();
            Ok::<_, String>(Example {
                question,
                options,
                history: templates.history(row).unwrap_or_default(),
                shown,
            })
        };
        let mut all = Vec::new();
        for (number, row) in rows.iter().enumerate() {
            match example(row) {
                Ok(example) => all.push(example),
                Err(why) if number < task.shots => return Err(format!("example {number}: {why}")),
                Err(_) => {}
            }
        }
        Ok(Self { opening: task.settings.introduction.clone(), shots: task.shots, all })
    }

    pub fn introduction(&self, allowed: impl Fn(&Example) -> bool) -> String {
        let shown = self.all.iter().filter(|it| allowed(it)).take(self.shots);
        shown
            .fold(self.opening.clone(), |text, example| paragraphs([text.as_str(), &example.shown]))
    }

    /// An introduction of its own, for an item that would be shown its own answer.
    pub fn without(&self, item: &Body, history: &History) -> Option<String> {
        let is_it = |example: &Example| {
            example.question == item.question
                && example
                    .options
                    .iter()
                    .eq(std::collections::BinaryHeap::from_iter(&item.options).into_sorted_vec())
                && (example.history.is_empty() || example.history == *history)
        };
        self.all.iter().take(self.shots).any(is_it).then(|| self.introduction(|it| !is_it(it)))
    }
}
