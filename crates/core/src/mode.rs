//! The names of context modes. What each does is the business of `evalsweep-tasks`.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::Role;

const AGENT_PREFIX: &str = "agent:";

/// A context mode as a grid spells it: `raw`, `raw:50`, `raw:32k`, `retrieve:20`, `via:mine/memory`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct ContextMode {
    pub name: String,
    pub extent: Option<Extent>,
}

/// How much of a history a mode takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Extent {
    /// Messages, documents or passages.
    Entries(u32),
    /// Whole thousands, by [`crate::tokens::usual_bytes`].
    Tokens(u32),
}

impl ContextMode {
    pub fn named(name: &str) -> Self {
        Self { name: name.to_owned(), extent: None }
    }

    /// The program of a `via:` or `agent:` mode.
    pub fn program(&self) -> Option<Role> {
        Role::of_program(&self.name.replacen(
            AGENT_PREFIX,
            "via:",
            usize::from(self.is_own_agent()),
        ))
    }

    /// Whether a user's program answers, by calling the tested model.
    pub fn is_own_agent(&self) -> bool {
        self.name.starts_with(AGENT_PREFIX)
    }

    /// The program of a `via:` mode.
    pub fn memory(&self) -> Option<Role> {
        Role::of_program(&self.name)
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "`{0}` is not a context mode: write a name, or a name and a number from 1, as in `raw:50` for \
     messages or `raw:32k` for tokens, or `via:ENDPOINT/NAME` or `agent:ENDPOINT/NAME` for a program"
)]
pub struct UnknownMode(String);

impl FromStr for ContextMode {
    type Err = UnknownMode;

    fn from_str(text: &str) -> Result<Self, UnknownMode> {
        if Self::named(text.trim()).program().is_some() {
            return Ok(Self::named(text.trim()));
        }
        // As PROBE's runner spells them.
        let lower = text.to_lowercase().replace("baseline_agent", "raw").replace("_agent", "");
        let Some((name, extent)) = lower.split_once(':') else {
            return Ok(Self::named(lower.trim()));
        };
        let number = |digits: &str| digits.parse::<u32>().ok().filter(|number| *number > 0);
        let extent = match extent.trim().strip_suffix('k') {
            Some(thousands) => {
                number(thousands).and_then(|it| it.checked_mul(1000)).map(Extent::Tokens)
            }
            None => number(extent.trim()).map(Extent::Entries),
        };
        let extent = Some(extent.ok_or_else(|| UnknownMode(text.to_owned()))?);
        Ok(Self { extent, ..Self::named(name.trim()) })
    }
}

impl fmt::Display for ContextMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.extent {
            Some(Extent::Entries(count)) => write!(f, "{}:{count}", self.name),
            Some(Extent::Tokens(count)) => write!(f, "{}:{}k", self.name, count / 1000),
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
