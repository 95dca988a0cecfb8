//! A task's introduction and worked examples.

use evalsweep_core::History;

use super::{
    Body, TaskFile,
    definition::{Definition, MAX_SHOTS},
    doubt::Doubt,
    order,
    review::Review,
    rows::Expander,
    templates::Templates,
};
use crate::{
    answers::{plain, read_choice, read_number, whole_number},
    question::{Question, letter, paragraphs},
};

/// What an example's answer follows, unless the task has an `example_answer`.
pub const ANSWER_LABEL: &str = "Answer:";

pub struct Examples {
    opening: String,
    /// Unset, all are shown.
    shots: Option<usize>,
    all: Vec<Example>,
}

struct Example {
    question: String,
    /// Sorted.
    options: Vec<String>,
    history: History,
    /// Its value of `examples_by`.
    group: Option<String>,
    shown: String,
}

impl Examples {
    pub fn new(
        task: &Definition,
        templates: &Templates,
        expander: &Expander,
        doubts: &mut Vec<Doubt>,
    ) -> Result<Self, String> {
        let mut rows = Vec::new();
        for row in &task.examples {
            let items = expander.entries(row.clone(), String::new());
            for item in items.map_err(|why| format!("`examples`: {why}"))? {
                if task.examples_are_inline || expander.keeps(&item)? {
                    rows.push(item);
                }
            }
        }
        let (wanted, count) =
            (task.shots.unwrap_or(usize::from(!task.examples.is_empty())), rows.len());
        if task.shots.unwrap_or(count) > MAX_SHOTS {
            return Err(format!("there are over {MAX_SHOTS} examples; lower `shots`"));
        }
        if count < wanted {
            let kept = if task.condition.is_some() { " that `where` keeps" } else { "" };
            return Err(format!("`shots` is {wanted}, but `examples` has {count} rows{kept}"));
        }
        let reading = Review::of_answers(task, templates, rows.iter().cloned()).reading;
        let scoring = TaskFile::new(task.settings.clone())?;
        let (mut all, mut unread) = (Vec::new(), None);
        for (number, row) in rows.iter().enumerate() {
            let read =
                || Ok::<_, String>((templates.body(row, reading)?, templates.example_group(row)?));
            let (body, group) = match read() {
                Ok(read) => read,
                Err(why) if number < task.shots.unwrap_or(count) => {
                    return Err(format!("example {number}: {why}"));
                }
                Err(_) => continue,
            };
            // One order serves every seed, so that all prompts keep the same start.
            let (options, answer) = order::shown(&body, task.settings.shuffle, 0);
            let answer = answer
                .map(|place| letter(place).into())
                .or(body.expected.first().cloned())
                .unwrap_or_default();
            let reply = templates
                .example_answer(row, &answer)
                .map_err(|why| format!("example {number}: {why}"))?;
            let reply = reply.unwrap_or_else(|| format!("{ANSWER_LABEL} {answer}"));
            if number < task.shots.unwrap_or(count)
                && !is_read_as(&scoring, &reply, &answer, &options)
            {
                unread.get_or_insert_with(|| reply.clone());
            }
            let asked = Question { text: body.question.clone(), options, ..Question::default() };
            all.push(Example {
                shown: format!("<example>\n{}\n\n{reply}\n</example>", asked.in_full()),
                history: templates.history(row).unwrap_or_default(),
                options: sorted(&body.options),
                question: body.question,
                group,
            });
        }
        doubts.extend(unread.map(|reply| {
            let problem = format!(
                "an example would answer {:?}, and a model that answers in that form would be scored wrong. Give \
                 examples the form that is scored",
                crate::asker::shortened(&reply, 200)
            );
            Doubt::new(problem).or("example_answer", "… {{ right_answer }}")
        }));
        Ok(Self { opening: task.settings.introduction.clone(), shots: task.shots, all })
    }

    /// For the items that need none of their own.
    pub fn introduction(&self) -> String {
        self.with(self.all.iter())
    }

    fn with<'a>(&self, examples: impl Iterator<Item = &'a Example>) -> String {
        let shown = examples.take(self.shots.unwrap_or(usize::MAX));
        shown
            .fold(self.opening.clone(), |text, example| paragraphs([text.as_str(), &example.shown]))
    }

    /// An introduction of its own, for an item of a `group`, or one that would be shown its own answer.
    pub fn introduction_of(
        &self,
        item: &Body,
        history: &History,
        group: Option<&str>,
    ) -> Result<Option<String>, String> {
        let is_it = |example: &Example| {
            example.question == item.question
                && example.options == sorted(&item.options)
                && (example.history.is_empty() || example.history == *history)
        };
        let shots = self.shots.unwrap_or(usize::MAX);
        if group.is_none() && !self.all.iter().take(shots).any(is_it) {
            return Ok(None);
        }
        let chosen = Vec::from_iter(
            self.all.iter().filter(|it| it.group.as_deref() == group && !is_it(it)).take(shots),
        );
        match (group, self.shots.unwrap_or(1)) {
            (Some(group), wanted) if chosen.len() < wanted => Err(format!(
                "`shots` is {wanted}, but `examples` has {} rows of {group:?}",
                chosen.len()
            )),
            _ => Ok(Some(self.with(chosen.into_iter()))),
        }
    }
}

fn sorted(options: &[String]) -> Vec<String> {
    let mut options = options.to_vec();
    options.sort();
    options
}

/// Whether the task would find the right `answer` in this reply. A judge or a program may read anything.
fn is_read_as(task: &TaskFile, reply: &str, answer: &str, options: &[String]) -> bool {
    let Some(given) = task.answer_in(reply, true) else { return false };
    match task.settings.scorer.as_str() {
        "choice" => {
            read_choice(given, options).is_some_and(|place| answer.starts_with(letter(place)))
        }
        "number" => read_number(given) == whole_number(answer),
        "exact" | "f1" => plain(given) == plain(answer),
        _ => true,
    }
}
