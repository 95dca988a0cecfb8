//! Which of a run's models a request is for.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How grids and task files start the name of a user's own program.
const PROGRAM_PREFIX: &str = "via:";

/// It is stored, and shown to users, as the text of its `Display`.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Role {
    /// The model of the unit's cell.
    #[default]
    Tested,
    Summarizer,
    Judge,
    Embedder,
    /// One of a generator's further models, such as `validator-1`.
    Other(String),
    /// A user's own program that is a context mode or a scorer, by its id, such as `mine/memory`.
    Program(String),
}

impl Role {
    /// The program that a mode or scorer written as `via:ENDPOINT/NAME` stands for.
    pub fn of_program(written: &str) -> Option<Self> {
        let id = written.strip_prefix(PROGRAM_PREFIX)?;
        let (endpoint, name) = id.split_once('/')?;
        (!endpoint.is_empty() && !name.is_empty()).then(|| Self::Program(id.to_owned()))
    }

    /// Whether `model` is the program of the role so written, and not a model that it calls.
    pub fn is_program_itself(written: &str, model: &str) -> bool {
        matches!(Self::of_program(written), Some(Self::Program(id)) if id == model)
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Tested => "model",
            Self::Summarizer => "summarizer",
            Self::Judge => "judge",
            Self::Embedder => "embedder",
            Self::Other(name) => name,
            Self::Program(id) => return write!(f, "{PROGRAM_PREFIX}{id}"),
        })
    }
}

impl From<String> for Role {
    fn from(name: String) -> Self {
        match name.as_str() {
            "model" => Self::Tested,
            "summarizer" => Self::Summarizer,
            "judge" => Self::Judge,
            "embedder" => Self::Embedder,
            _ => Self::of_program(&name).unwrap_or(Self::Other(name)),
        }
    }
}

impl From<Role> for String {
    fn from(role: Role) -> Self {
        role.to_string()
    }
}
