//! Waiting for a run to end.

use std::time::{Duration, Instant};

use evalsweep_proto::v1::{ModelStatus, RunState, RunStatus, WaitReason};

use crate::{ClientError, Remote, Result};

const POLL: Duration = Duration::from_millis(500);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// The run has finished, stopped or been cancelled.
    Ended,
    /// All that is left of it has waited too long for a worker.
    NoWorker,
}

/// Units of one model, or of a whole run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Counts {
    pub planned: u64,
    /// With a stored result, which may be an error.
    pub done: u64,
    pub errors: u64,
}

impl Counts {
    pub fn of<'a>(models: impl IntoIterator<Item = &'a ModelStatus>) -> Self {
        models.into_iter().fold(Self::default(), |sum, model| Self {
            planned: sum.planned + model.planned,
            done: sum.done + model.ok + model.no_answer + model.too_long + model.errors,
            errors: sum.errors + model.errors,
        })
    }

    pub fn left(self) -> u64 {
        self.planned.saturating_sub(self.done)
    }

    pub fn all_final(self) -> bool {
        self.left() == 0 && self.errors == 0
    }
}

/// Calls `watch` with the run's status and the coordinator's warnings until the run ends.
///
/// No worker is waited for on behalf of the models whose ids are `hopeless`.
pub async fn follow(
    remote: &Remote,
    wait_for_worker: Option<Duration>,
    hopeless: &[String],
    mut watch: impl FnMut(&RunStatus, &[String]),
) -> Result<Ending> {
    let mut unserved_since = None;
    loop {
        let answer = remote.status(POLL).await?;
        let status = answer.runs.first().ok_or_else(|| ClientError::Coordinator {
            url: remote.url().to_owned(),
            cause: format!("it no longer knows the run `{}`", remote.run()),
        })?;
        remote.check_is_own(status)?;
        watch(status, &answer.warnings);
        match status.state() {
            RunState::Running => {}
            // Calls that a rule has made needless are paid for all the same.
            RunState::Finished if status.calls_in_flight > 0 => tokio::time::sleep(POLL).await,
            _ => return Ok(Ending::Ended),
        }
        unserved_since =
            only_lacks_workers(status).then(|| unserved_since.unwrap_or(Instant::now()));
        let mut unserved =
            status.models.iter().filter(|it| it.wait_reason() == WaitReason::NoWorker);
        let is_hopeless = unserved.all(|model| hopeless.contains(&model.id));
        let wait = if is_hopeless { Some(Duration::ZERO) } else { wait_for_worker };
        if unserved_since.zip(wait).is_some_and(|(since, most)| since.elapsed() >= most) {
            return Ok(Ending::NoWorker);
        }
    }
}

fn only_lacks_workers(status: &RunStatus) -> bool {
    use WaitReason::{Budget, Look, NoWorker, Refused};
    let unfinished = || status.cells.iter().filter(|cell| cell.remaining > 0);
    unfinished().all(|cell| {
        cell.running == 0 && matches!(cell.wait_reason(), NoWorker | Budget | Refused | Look)
    }) && unfinished().any(|cell| cell.wait_reason() == NoWorker)
}

#[cfg(test)]
mod tests {
    use evalsweep_proto::v1::CellStatus;

    use super::*;

    #[test]
    fn the_wait_for_a_worker_starts_only_when_nothing_else_can_run() {
        let cell = |remaining, reason: WaitReason| CellStatus {
            remaining,
            wait_reason: reason.into(),
            ..CellStatus::default()
        };
        let beside_unserved = |other| {
            let cells = vec![cell(2, WaitReason::NoWorker), other];
            only_lacks_workers(&RunStatus { cells, ..RunStatus::default() })
        };
        assert!(beside_unserved(cell(0, WaitReason::None)));
        assert!(beside_unserved(cell(1, WaitReason::Refused)));
        assert!(!beside_unserved(cell(1, WaitReason::None)));
        assert!(!beside_unserved(cell(1, WaitReason::Batch)));
    }
}
