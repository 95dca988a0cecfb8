//! What a column of answers holds where there are no options, and whether it can be scored as it is.

use std::collections::BTreeMap;

use evalsweep_datasets::as_text;
use serde_json::{Value, json};

use super::{
    definition::Definition,
    doubt::Doubt,
    key::{FEWEST_ITEMS, LOPSIDED_SHARE, Reading, list_in},
};
use crate::{
    answers::{pattern, plain, whole_number},
    asker::shortened,
    scorers::expected_letter,
};

/// Past this many different answers they are no classes, and are not counted.
const MOST_CLASSES: usize = 12;
/// Nobody gives a longer answer word for word.
const MOST_WORDS: usize = 8;
/// The share of answers that a scorer may be unfit for, as any dataset has a few odd rows.
const ODD_SHARE: f64 = 0.1;
/// What stands where a label was withheld or lost, in lower case.
const PLACEHOLDERS: [&str; 12] = [
    "?", "hidden", "withheld", "redacted", "nan", "null", "<na>", "#n/a", "#div/0!", "#value!",
    "#ref!", "#name?",
];

pattern!(LISTS_OPTIONS, r"(?s)(?:^|\s)\(?A[.):]\s.*\s\(?B[.):]\s");
pattern!(LATEX, r"\\[a-zA-Z]+|\^");
pattern!(WITH_A_UNIT, r"^\$?-?[0-9][0-9.,/]* \(?[A-Za-z]");
pattern!(IS_A_LABEL, r"(?i)\blabel\b");

#[derive(Default)]
pub struct FreeText {
    rows: usize,
    classes: BTreeMap<String, usize>,
    placeholders: BTreeMap<String, usize>,
    /// The rest count the rows whose answer is such.
    written_lists: usize,
    written_lists_of_texts: usize,
    lists: usize,
    numbers: usize,
    letters: usize,
    switches: usize,
    long: usize,
    formulas: usize,
    with_units: usize,
    after_hashes: usize,
    in_question: usize,
}

impl FreeText {
    pub fn add(&mut self, expected: Value, question: &str) {
        self.rows += 1;
        if let Some(list) = list_in(&expected) {
            self.written_lists += 1;
            self.written_lists_of_texts += usize::from(list.iter().all(Value::is_string));
            return;
        }
        self.lists += usize::from(expected.as_array().is_some_and(|list| list.len() > 1));
        let first = expected.get(0).cloned().unwrap_or(expected);
        let answer = as_text(first).unwrap_or_default();
        let answer = answer.trim();
        if self.classes.len() <= MOST_CLASSES || self.classes.contains_key(answer) {
            *self.classes.entry(answer.to_owned()).or_default() += 1;
        }
        if PLACEHOLDERS.iter().any(|it| it.eq_ignore_ascii_case(answer)) {
            *self.placeholders.entry(answer.to_owned()).or_default() += 1;
        }
        let is_number = answer.bytes().all(|it| b"0123456789+-.,/$%".contains(&it))
            && whole_number(answer).is_some();
        self.numbers += usize::from(is_number);
        self.letters += usize::from(
            expected_letter(answer).is_some()
                && (answer.len() > 1 || LISTS_OPTIONS.is_match(question)),
        );
        self.switches +=
            usize::from(["true", "false"].iter().any(|it| it.eq_ignore_ascii_case(answer)));
        self.long += usize::from(
            answer.contains('\n') || answer.split_whitespace().nth(MOST_WORDS).is_some(),
        );
        self.formulas += usize::from(LATEX.is_match(answer));
        self.with_units += usize::from(WITH_A_UNIT.is_match(answer));
        self.after_hashes += usize::from(
            answer.rsplit_once("####").is_some_and(|(_, it)| whole_number(it).is_some()),
        );
        self.in_question += usize::from(
            self.classes.len() <= MOST_CLASSES
                && !is_number
                && plain(question).contains(&plain(answer)),
        );
    }

    pub fn are_numbers(&self) -> bool {
        self.numbers == self.rows && self.lists == 0
    }

    /// With `wants_number`, a list cannot itself be the answer.
    pub fn reading(&self, wants_number: bool) -> Reading {
        let are_lists =
            self.written_lists > 0 && (wants_number || self.written_lists_of_texts == self.rows);
        if are_lists { Reading::List } else { Reading::Text }
    }

    pub fn doubts(&self, task: &Definition, wants_number: bool) -> impl Iterator<Item = Doubt> {
        let is_unsettled = task.expected_is.is_none();
        let lists = if wants_number { 0 } else { self.written_lists }
            + if task.is_strict { self.lists } else { 0 };
        let of_lists = (is_unsettled && lists > 0).then(|| {
            let problem = format!(
                "{lists} of {} answers are lists, of which any one may be right, or only the whole",
                self.rows
            );
            let doubt = Doubt::new(problem).or("expected_is", "list");
            match self.lists {
                0 => doubt.or("expected_is", "text"),
                _ => doubt.or(
                    "expected",
                    format!("{{{{ {} | join(', ') }}}}", expression(&task.expected)),
                ),
            }
        });
        let withheld = self.withheld().filter(|_| is_unsettled).map(|(answer, count)| {
            let problem = format!(
                "{count} of {} items expect `{answer}`, which may mark a withheld or lost label. Use a split that has \
                 its labels, or leave those rows out with `where`. If it is a real answer",
                self.rows
            );
            Doubt::new(problem).or("expected_is", "text")
        });
        let of_scorer = (task.is_strict && !task.states("scorer") && withheld.is_none())
            .then(|| self.unfit_scorer(task));
        [of_lists, withheld, of_scorer.flatten()].into_iter().flatten()
    }

    /// Needle tests have such answers, so they are no reason to refuse.
    pub fn sameness(&self) -> Option<String> {
        let (answer, count) = self.classes.iter().max_by_key(|(_, count)| **count)?;
        (self.rows >= FEWEST_ITEMS && *count as f64 >= LOPSIDED_SHARE * self.rows as f64).then(
            || {
                format!(
                    "{count} of {} items expect `{}`, so a model that always says so scores well",
                    self.rows,
                    shortened(answer, 60)
                )
            },
        )
    }

    fn withheld(&self) -> Option<(&String, &usize)> {
        let are_classes = (self.rows >= FEWEST_ITEMS || self.classes.len() == 1)
            && self.classes.len() <= MOST_CLASSES;
        let has_one_negative = self.classes.keys().filter(|it| it.starts_with('-')).count() == 1;
        let minus_one =
            self.classes.get_key_value("-1").filter(|_| are_classes && has_one_negative);
        minus_one.or_else(|| self.placeholders.iter().next())
    }

    /// Why comparing texts would score right answers wrong.
    fn unfit_scorer(&self, task: &Definition) -> Option<Doubt> {
        let are_common = |count: usize| count as f64 > ODD_SHARE * self.rows as f64;
        let are_unnamed = IS_A_LABEL.is_match(&task.expected)
            && (2..=MOST_CLASSES).contains(&self.classes.len())
            && self.in_question < self.rows;
        let as_options = |options: Value, reading: &str| {
            vec![
                ("options", options),
                ("expected_is", json!(reading)),
                ("instruction", json!(crate::question::LETTER_ONLY)),
            ]
        };
        let doubt = if self.after_hashes == self.rows {
            let expected =
                format!("{{{{ {} | split('####') | last | trim }}}}", expression(&task.expected));
            Doubt::new("the answers are worked solutions, which no reply would equal")
                .or_all(vec![("expected", expected.into()), ("scorer", "number".into())])
                .likely()
        } else if self.letters > 0 && !are_common(self.rows - self.letters) {
            Doubt::new("the answers are letters of options that stand in the question")
                .or("scorer", "letter")
                .likely()
        } else if self.switches == self.rows {
            Doubt::new("the answers are true or false, and a model would not know to say so")
                .or_all(vec![
                    ("instruction", "Reply with true or false and nothing else.".into()),
                    ("scorer", "exact".into()),
                ])
                .likely()
        } else if are_unnamed && self.are_numbers() {
            let names = (0..self.classes.len()).map(|class| format!("what {class} stands for"));
            Doubt::new("the answers look like numbers of classes, which a model would not know")
                .or_all(as_options(names.collect(), "index"))
        } else if are_unnamed {
            Doubt::new("the answers are a few classes, which the questions do not name")
                .or_all(as_options(self.classes.keys().map(String::as_str).collect(), "text"))
                .likely()
        } else if are_common(self.long) || are_common(self.formulas) {
            Doubt::new("many answers are sentences or formulas, which a right reply need not equal letter for letter")
                .or("scorer", "judge-binary")
                .or("scorer", "f1")
        } else if 2 * self.with_units > self.rows {
            Doubt::new("most answers are numbers with a unit, which a right reply may leave out or spell otherwise").or("scorer", "judge-binary")
        } else if !self.are_numbers() && !are_common(self.rows - self.numbers) {
            Doubt::new("the answers are numbers but for a few, so 0.5 would not be right for 1/2")
                .or("scorer", "judge-binary")
        } else {
            return None;
        };
        Some(if doubt.is_likely { doubt } else { doubt.or("scorer", "exact") })
    }
}

/// What a template of one `{{ … }}` holds.
fn expression(template: &str) -> &str {
    template.trim().trim_start_matches("{{").trim_end_matches("}}").trim()
}
