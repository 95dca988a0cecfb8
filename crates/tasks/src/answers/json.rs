//! JSON in a reply: fenced, amid prose, or with trailing commas.

use serde_json::Value;

use super::without_reasoning;

/// Bounds the work on a reply that is full of brackets.
const MAX_CANDIDATES: usize = 200;

/// The reply's JSON object or array; of several, the longest. One that was cut off is not read.
pub fn read_json(reply: &str) -> Option<Value> {
    if let Ok(value @ (Value::Object(_) | Value::Array(_))) = serde_json::from_str(reply) {
        return Some(value);
    }
    json_values(&without_reasoning(reply)).into_iter().max_by_key(|value| value.to_string().len())
}

/// Every outermost object and array in the text, in order.
pub fn json_values(mut text: &str) -> Vec<Value> {
    let mut values = Vec::new();
    for _ in 0..MAX_CANDIDATES {
        let Some(rest) = text.find(['{', '[']).and_then(|start| text.get(start..)) else { break };
        let (tidy, length) = tidied(rest);
        let skipped = match (serde_json::from_str(&tidy), length) {
            (Ok(value), Some(length)) => {
                values.push(value);
                length
            }
            // What stands inside an unfinished value is a fragment, not an answer.
            (Err(error), None) if error.is_eof() => break,
            (_, Some(length))
                if tidy.trim_start_matches(['{', '[', ' ', '\n']).starts_with('"') =>
            {
                length
            }
            _ => 1,
        };
        text = rest.get(skipped..).unwrap_or_default();
    }
    values
}

/// The value at the start of the text without trailing commas and with line breaks in strings
/// escaped, and its length in the text if its brackets close.
fn tidied(text: &str) -> (String, Option<usize>) {
    let mut tidy = String::new();
    let (mut depth, mut in_string, mut escaped) = (0usize, false, false);
    for (at, c) in text.char_indices() {
        match c {
            _ if escaped => escaped = false,
            '\\' => escaped = in_string,
            '"' => in_string = !in_string,
            '\n' | '\r' | '\t' if in_string => {
                tidy.extend(c.escape_default());
                continue;
            }
            _ if in_string => {}
            '{' | '[' => depth += 1,
            '}' | ']' => {
                tidy.truncate(tidy.trim_end().trim_end_matches(',').len());
                depth = depth.saturating_sub(1);
            }
            _ => {}
        }
        tidy.push(c);
        if depth == 0 {
            return (tidy, Some(at + c.len_utf8()));
        }
    }
    (tidy, None)
}
