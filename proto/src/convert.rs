//! The shared types of evalsweep-core, to and from their messages.

use std::time::Duration;

use evalsweep_core::{CellName, Failure, Label, Labels};
use serde_json::json;

use crate::v1::{self, label::Value};

impl From<Failure> for v1::Failure {
    fn from(Failure { kind, message, retry_after, usage, .. }: Failure) -> Self {
        Self {
            kind: json!(kind).as_str().unwrap_or_default().to_owned(),
            message,
            usage_json: usage.map(|usage| json!(usage).to_string().into()).unwrap_or_default(),
            retry_after_ms: retry_after.map(|wait| wait.as_millis().try_into().unwrap_or(u64::MAX)),
        }
    }
}

impl From<v1::Failure> for Failure {
    fn from(v1::Failure { kind, message, retry_after_ms, usage_json }: v1::Failure) -> Self {
        let kind = serde_json::from_value(kind.into()).unwrap_or_default();
        let retry_after = retry_after_ms.filter(|ms| *ms > 0).map(Duration::from_millis);
        Self {
            retry_after,
            usage: serde_json::from_slice(&usage_json).ok(),
            ..Self::new(kind, message)
        }
    }
}

impl v1::CellStatus {
    /// The status of this cell, with nothing counted yet.
    pub fn named(name: CellName) -> Self {
        let value = |label: &Label| match label {
            Label::Text(text) => Value::Text(text.clone()),
            Label::Flag(flag) => Value::Flag(*flag),
            Label::Number(number) => Value::Number(number.to_string()),
        };
        let sweep = name
            .sweep
            .iter()
            .map(|(axis, label)| (axis.clone(), v1::Label { value: Some(value(label)) }));
        Self {
            dataset: name.dataset.to_owned(),
            model: name.model.to_owned(),
            context_mode: name.context_mode.to_owned(),
            sweep: sweep.collect(),
            ..Self::default()
        }
    }

    /// Its `sweep`, as specs and results have it.
    pub fn labels(&self) -> Labels {
        let label = |given: &v1::Label| match given.value.as_ref()? {
            Value::Text(text) => Some(Label::Text(text.clone())),
            Value::Flag(flag) => Some(Label::Flag(*flag)),
            Value::Number(number) => number.parse().ok().map(Label::Number),
        };
        self.sweep.iter().filter_map(|(axis, given)| Some((axis.clone(), label(given)?))).collect()
    }
}
