//! `via:ENDPOINT/NAME`: the score that a user's own program gives.

use async_trait::async_trait;
use evalsweep_core::{Failure, ProgramLine, Role, Score};

use serde_json::json;

use super::{Case, Scorer};
use crate::{
    asker::{Asker, shortened},
    benchmarks::Grade,
};

pub struct Via;

#[async_trait]
impl Scorer for Via {
    async fn score(
        &self,
        case: &Case<'_>,
        asker: &mut Asker<'_>,
    ) -> Result<Option<Grade>, Failure> {
        let expected = match case.expected {
            [] => json!(null),
            [one] => json!(one),
            several => json!(several),
        };
        let line = ProgramLine::Score {
            question: case.question.asked().to_owned(),
            reply: case.answer.to_owned(),
            expected,
            row: case.facts.clone(),
        };
        let reply = asker.program(Role::from(case.scorer.to_owned()), line).await?;
        let unreadable = || {
            Failure::other(format!(
                "{}: it gave {:?}, and no `score`",
                case.scorer,
                shortened(&reply.text, 120)
            ))
        };
        let Score { score, metrics } = reply.to_score().ok_or_else(unreadable)?;
        Ok(Some(Grade { metrics, ..Grade::new(case.answer, score) }))
    }
}
