//! Signs that a dataset's right answers are not what they should be.

use std::collections::BTreeMap;

use crate::asker::shortened;

/// With fewer items, answers can be alike by chance.
const FEWEST_ITEMS: usize = 8;
const LOPSIDED_SHARE: f64 = 0.9;
/// Past this many different answers they are no classes, and are not counted.
const MOST_CLASSES: usize = 12;

/// What stands where a label was withheld or lost, in lower case.
const PLACEHOLDERS: [&str; 12] = [
    "?", "hidden", "withheld", "redacted", "nan", "null", "<na>", "#n/a", "#div/0!", "#value!",
    "#ref!", "#name?",
];

#[derive(Default)]
pub struct KeyCheck {
    items: usize,
    classes: BTreeMap<String, usize>,
    placeholders: BTreeMap<String, usize>,
}

impl KeyCheck {
    pub fn add(&mut self, expected: &str) {
        self.items += 1;
        if self.classes.len() <= MOST_CLASSES || self.classes.contains_key(expected) {
            *self.classes.entry(expected.to_owned()).or_default() += 1;
        }
        if PLACEHOLDERS.iter().any(|it| it.eq_ignore_ascii_case(expected)) {
            *self.placeholders.entry(expected.to_owned()).or_default() += 1;
        }
    }

    pub fn warnings(mut self, is_choice: bool) -> Vec<String> {
        let (items, mut warnings) = (self.items, Vec::new());
        let are_classes = items >= FEWEST_ITEMS && self.classes.len() <= MOST_CLASSES;
        if are_classes && self.classes.keys().filter(|it| it.starts_with('-')).count() == 1 {
            self.placeholders.extend(self.classes.remove_entry("-1"));
        }
        for (answer, count) in &self.placeholders {
            warnings.push(format!(
                "{count} of {items} items expect `{answer}`, which may stand for a withheld or lost label; \
                 if so, no reply to them can be right"
            ));
        }
        let commonest = self.classes.iter().max_by_key(|(_, count)| **count);
        if let Some((answer, count)) =
            commonest.filter(|(it, _)| are_classes && !self.placeholders.contains_key(*it))
            && *count as f64 >= LOPSIDED_SHARE * items as f64
        {
            let advice = match is_choice {
                true => {
                    "if that is where the right option is kept, set `shuffle = true` in a task file"
                }
                false => {
                    "check that the right column is read, and that its labels are not withheld"
                }
            };
            warnings.push(format!(
                "{count} of {items} items expect `{}`, so a model that always says so scores well; {advice}",
                shortened(answer, 60)
            ));
        }
        warnings
    }
}
