//! The names of context modes. What each does is the business of `evalsweep-tasks`.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// A context mode as a grid spells it: `raw`, `raw:50`, `retrieve:20`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct ContextMode {
    pub name: String,
    pub count: Option<u32>,
}

impl ContextMode {
    pub fn named(name: &str) -> Self {
        Self { name: name.to_owned(), count: None }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a context mode: write a name, or a name and a number from 1, as in `raw:50`")]
pub struct UnknownMode(String);

impl FromStr for ContextMode {
    type Err = UnknownMode;

    fn from_str(text: &str) -> Result<Self, UnknownMode> {
        let unknown = || UnknownMode(text.to_owned());
        let (name, count) = match text.split_once(':') {
            Some((name, count)) => {
                let count = count.trim().parse().ok().filter(|count| *count > 0);
                (name, Some(count.ok_or_else(unknown)?))
            }
            None => (text, None),
        };
        Ok(Self { name: name.trim().to_lowercase(), count })
    }
}

impl fmt::Display for ContextMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.count {
            Some(count) => write!(f, "{}:{count}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

impl TryFrom<String> for ContextMode {
    type Error = UnknownMode;

    fn try_from(text: String) -> Result<Self, UnknownMode> {
        text.parse()
    }
}

impl From<ContextMode> for String {
    fn from(mode: ContextMode) -> Self {
        mode.to_string()
    }
}
