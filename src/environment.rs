//! The process's variables, with those of `.env`.

use std::{collections::HashMap, env, path::Path};

use anyhow::Result;
use evalsweep_core::text;

use crate::exit::bad_input;

/// Reads `.env` in the working directory. A variable that is set already wins.
pub fn load_dotenv() -> Result<()> {
    let path = Path::new(".env");
    // Python users often have a virtual environment of that name.
    if !path.is_file() {
        return Ok(());
    }
    let text =
        text::read_settings(path).map_err(|e| bad_input(format!("cannot read .env: {e}")))?;
    if text.contains('\0') {
        return Err(bad_input("cannot read .env: it is not text; save it as UTF-8"));
    }
    dotenvy::from_read(text.as_bytes()).map_err(|error| bad_input(complaint(&error, &text)))
}

/// The parser's own message quotes the line, which may hold a key.
fn complaint(error: &dotenvy::Error, text: &str) -> String {
    let line = match error {
        dotenvy::Error::LineParse(fragment, _) => fragment.lines().next(),
        _ => None,
    };
    let number = line.and_then(|line| text.lines().position(|own| own.contains(line.trim())));
    let place = number.map_or("a line".to_owned(), |number| format!("line {}", number + 1));
    format!(
        "cannot read {place} of .env; write NAME=value, in 'single quotes' if it has spaces or \\"
    )
}

/// Those that are text.
pub fn variables() -> HashMap<String, String> {
    let pairs = env::vars_os().map(|(name, value)| (name.into_string(), value.into_string()));
    pairs.filter_map(|(name, value)| name.ok().zip(value.ok())).collect()
}

pub fn token() -> Option<String> {
    let token = env::var_os("EVALSWEEP_TOKEN")?.to_string_lossy().trim().to_owned();
    (!token.is_empty()).then_some(token)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broken_line_is_named_but_not_quoted() {
        let text = "A=1\nOPENAI_API_KEY=sk-secret and more\n";
        let error = dotenvy::from_read_iter(text.as_bytes()).find_map(Result::err).unwrap();
        let message = complaint(&error, text);
        assert!(message.contains("line 2") && !message.contains("secret"), "{message}");
    }
}
