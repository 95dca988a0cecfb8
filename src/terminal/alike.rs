//! Says once what holds for many models.

use super::wants_details;

const NAMES_SHOWN: usize = 3;

/// Joins the messages that differ only in their model and their numbers, unless details are wanted.
/// Each comes with its model, if it has one.
pub fn fold<'a>(messages: impl IntoIterator<Item = (Option<&'a str>, String)>) -> Vec<String> {
    let mut kinds: Vec<(String, String, Vec<&str>)> = Vec::new();
    for (model, message) in messages {
        let kind = model
            .filter(|_| !wants_details())
            .map_or(message.clone(), |model| kind_of(&message, model));
        match kinds.iter_mut().find(|(known, ..)| *known == kind) {
            Some((.., others)) => others.extend(model),
            None => kinds.push((kind, message, Vec::new())),
        }
    }
    let line = |(_, first, others): (String, String, Vec<&str>)| {
        let shown = others[..others.len().min(NAMES_SHOWN)].join(", ");
        match others.len() {
            0 => first,
            1..=NAMES_SHOWN => format!("{first} (likewise {shown})"),
            more => format!("{first} (likewise {more} more models: {shown}, …)"),
        }
    };
    kinds.into_iter().map(line).collect()
}

/// What is left of a message without its numbers and its model's name or id. A helper's id stays.
pub fn kind_of(message: &str, model: &str) -> String {
    let message = message.strip_prefix(model).unwrap_or(message);
    let words = message.split(' ').filter(|word| {
        let before = word.trim_end_matches([':', ';', ',']).strip_suffix(model);
        !before.is_some_and(|endpoint| endpoint.is_empty() || endpoint.ends_with('/'))
    });
    Vec::from_iter(words).join(" ").replace(|c: char| c.is_ascii_digit(), "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_that_differ_in_more_than_their_model_stay_apart() {
        let failed = |model: &'static str, cause| {
            (Some(model), format!("{model}: {} units failed: {cause}", model.len()))
        };
        let many = ["a", "bb", "c", "dd", "ee"].map(|model| failed(model, "HTTP 500"));
        let lines =
            fold(many.into_iter().chain([failed("g", "no key"), (None, "other".to_owned())]));
        let folded = "a: 1 units failed: HTTP 500 (likewise 4 more models: bb, c, dd, …)";
        assert_eq!(lines, [folded, "g: 1 units failed: no key", "other"]);
        let lacking = |(model, id)| (Some(model), format!("no worker serves {id}"));
        let lines = fold([("a", "x/a"), ("b", "x/judge"), ("y/c", "y/c")].map(lacking));
        assert_eq!(lines, ["no worker serves x/a (likewise y/c)", "no worker serves x/judge"]);
    }
}
