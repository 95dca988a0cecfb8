//! What can be wrong with a dataset or a grid. All of it is found before any call.

#[derive(Debug, thiserror::Error)]
pub enum TaskError {
    #[error("this evalsweep does not know the task `{0}`; use the same version everywhere")]
    UnknownKind(String),
    #[error("the task's settings cannot be read: {0}")]
    Settings(#[from] serde_json::Error),
    #[error("{0}")]
    Invalid(String),
}

#[derive(Debug, thiserror::Error)]
pub enum ModeError {
    #[error("`{name}` is not a context mode{suggestion}")]
    Unknown { name: String, suggestion: String },
    #[error("the context mode `{0}` needs a number of passages, as in `{0}:20`")]
    CountMissing(String),
    #[error("the context mode `{0}` takes no number")]
    CountForbidden(String),
}

#[derive(Debug, thiserror::Error)]
#[error("`{id}` is not a built-in baseline{suggestion}")]
pub struct ModelError {
    pub id: String,
    pub suggestion: String,
}

/// A grid that asks of a dataset what it cannot give.
#[derive(Debug, thiserror::Error)]
pub enum UnfitError {
    #[error(transparent)]
    UnknownMode(#[from] ModeError),
    #[error("the context mode `{mode}` cannot be used: {reason}")]
    Mode { mode: String, reason: String },
    #[error(
        "`{0}` picks among options, which this dataset is not scored by; remove it from `models`"
    )]
    NoOptions(String),
    #[error("the scorer is `judge`, but the grid has no judge; set `judge = \"endpoint/model\"`")]
    NoJudge,
    #[error(
        "without a judge, a right answer in other words scores 0; set `judge = \"endpoint/model\"`, or \
         `judge = \"none\"` to score by equality"
    )]
    JudgeUnsettled,
    #[error(
        "the prompt has no `{{{{ {variable} }}}}`, so no model would see {what}; add it, or write \
         `{{# without {variable} #}}` in the prompt if that is meant"
    )]
    NotInPrompt { variable: &'static str, what: &'static str },
    #[error("{0}")]
    Item(String),
}
