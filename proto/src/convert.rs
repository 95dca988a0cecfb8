//! The shared types of evalsweep-core, to and from their messages.

use std::time::Duration;

use evalsweep_core::Failure;
use serde_json::json;

use crate::v1;

impl From<Failure> for v1::Failure {
    fn from(Failure { kind, message, retry_after, .. }: Failure) -> Self {
        Self {
            kind: json!(kind).as_str().unwrap_or_default().to_owned(),
            message,
            retry_after_ms: retry_after.map(|wait| wait.as_millis().try_into().unwrap_or(u64::MAX)),
        }
    }
}

impl From<v1::Failure> for Failure {
    fn from(v1::Failure { kind, message, retry_after_ms }: v1::Failure) -> Self {
        let kind = serde_json::from_value(kind.into()).unwrap_or_default();
        let retry_after = retry_after_ms.filter(|ms| *ms > 0).map(Duration::from_millis);
        Self { retry_after, ..Self::new(kind, message) }
    }
}
