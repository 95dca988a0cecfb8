//! `via:ENDPOINT/NAME`: the score that a user's own program gives.

use std::collections::BTreeMap;

use async_trait::async_trait;
use evalsweep_core::{CallError, Role};
use serde::Deserialize;
use serde_json::json;

use super::{Case, Scorer};
use crate::{
    asker::{Asker, shortened},
    benchmarks::Grade,
};

pub struct Via;

#[derive(Deserialize)]
struct Scored {
    score: f64,
    #[serde(default)]
    metrics: BTreeMap<String, f64>,
}

#[async_trait]
impl Scorer for Via {
    async fn score(
        &self,
        case: &Case<'_>,
        asker: &mut Asker<'_>,
    ) -> Result<Option<Grade>, CallError> {
        let expected = if let [one] = case.expected { json!(one) } else { json!(case.expected) };
        let members = json!({"kind": "score", "question": case.question.asked(), "reply": case.answer, "expected": expected, "row": case.facts});
        let reply = asker.program(Role::Other(case.scorer.to_owned()), &members, None).await?;
        let unreadable = |_| {
            CallError::Failed(format!(
                "{}: it gave {:?}, and no `score`",
                case.scorer,
                shortened(&reply, 120)
            ))
        };
        let Scored { score, metrics } = serde_json::from_str(&reply).map_err(unreadable)?;
        Ok(Some(Grade { metrics, ..Grade::new(case.answer, score) }))
    }
}
