//! Lists and maps in a CSV cell, as JSON or as Python and NumPy print them.

use std::str::Chars;

use serde_json::Value;

/// `None` if the text is anything else. Nothing in it is evaluated.
pub fn literal(text: &str) -> Option<Value> {
    let text = Some(text.trim()).filter(|text| text.starts_with(['[', '{']))?;
    serde_json::from_str(text).ok().or_else(|| serde_json::from_str(&as_json(text)?).ok())
}

fn as_json(text: &str) -> Option<String> {
    let (mut json, mut chars) = (String::new(), text.chars());
    while let Some(next) = chars.next() {
        let rest = chars.as_str();
        match next {
            '\'' | '"' => {
                // NumPy puts no commas between an array's strings.
                json.extend(json.trim_end().ends_with('"').then_some(','));
                json += &Value::String(string(&mut chars, next)?).to_string();
            }
            'T' | 'F' => json.push(next.to_ascii_lowercase()),
            'N' => {
                json += "null";
                chars = rest.strip_prefix("one")?.chars();
            }
            'a' if rest.starts_with("rray(") => chars = rest.strip_prefix("rray(")?.chars(),
            ',' if rest.trim_start().starts_with("dtype=") => {
                chars = rest.split_once(')')?.1.chars()
            }
            _ => json.push(next),
        }
    }
    Some(json)
}

/// Reads up to the closing quote.
fn string(chars: &mut Chars, quote: char) -> Option<String> {
    let mut text = String::new();
    loop {
        let next = match chars.next()? {
            '\\' => match chars.next()? {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                'x' => code_point(chars, 2)?,
                'u' => code_point(chars, 4)?,
                'U' => code_point(chars, 8)?,
                own @ ('\\' | '\'' | '"') => own,
                other => {
                    text.push('\\');
                    other
                }
            },
            end if end == quote => return Some(text),
            other => other,
        };
        text.push(next);
    }
}

fn code_point(chars: &mut Chars, digits: usize) -> Option<char> {
    char::from_u32(u32::from_str_radix(&String::from_iter(chars.take(digits)), 16).ok()?)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_python_and_numpy_print_is_read_and_expressions_are_not() {
        for text in [
            r#"{'text': ["it's", 'a\xa0\\b'], 'ok': [True, False, None]}"#,
            "{'text': array([\"it's\"\n 'a\\xa0\\\\b'], dtype=object), 'ok': [True, False, None]}",
        ] {
            let expected = json!({"text": ["it's", "a\u{a0}\\b"], "ok": [true, false, null]});
            assert_eq!(literal(text), Some(expected), "{text}");
        }
        for text in ["[[1] * 9]", "['a' ~ 'b']", "['open", "[name]", "plain"] {
            assert_eq!(literal(text), None, "{text}");
        }
    }
}
