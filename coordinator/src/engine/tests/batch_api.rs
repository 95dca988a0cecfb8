//! A provider's batch API that lists late, loses answers, stumbles, fills up and deletes results.

use bytes::Bytes;
use evalsweep_core::{Failure, FailureKind, Reply};
use evalsweep_proto::v1::{batch_job::Step, *};
use rand::{Rng, RngExt};

use super::worker::USAGE;
use crate::Time;

pub struct Bought {
    pub run: u64,
    pub keys: Vec<Bytes>,
    tag: String,
    listed: Time,
    ends: Time,
    /// Otherwise the queue was full, and it costs nothing.
    pub fits: bool,
    pub is_deleted: bool,
}

#[derive(Default)]
pub struct BatchApi {
    pub batches: Vec<Bought>,
    /// How many requests may wait at once.
    pub queue: Option<usize>,
    /// The chance of each mishap.
    pub mishaps: f64,
}

impl BatchApi {
    /// Does a job at once, and returns what its worker will hear.
    pub fn serve(&mut self, job: BatchJob, now: Time, rng: &mut impl Rng) -> BatchNews {
        let BatchJob { run, tag, keys, step, .. } = job;
        let news = |state: BatchState| BatchNews {
            run,
            tag: tag.clone(),
            state: state.into(),
            ..BatchNews::default()
        };
        let failure = |kind: FailureKind| Some(Failure::new(kind, "no").into());
        let pending =
            |id: usize| BatchNews { provider_id: id.to_string(), ..news(BatchState::Pending) };
        let stumbles = rng.random_bool(self.mishaps);
        let stumble = |kind| BatchNews { failure: failure(kind), ..news(BatchState::Unknown) };
        match step.unwrap() {
            Step::Submit(_) => {
                let waiting = self.batches.iter().filter(|it| it.fits && it.ends > now);
                let waiting: usize = waiting.map(|it| it.keys.len()).sum();
                self.batches.push(Bought {
                    run,
                    fits: self.queue.is_none_or(|most| waiting + keys.len() <= most),
                    keys,
                    tag: tag.clone(),
                    listed: now + rng.random_range(0.0..15.0) * self.mishaps.ceil(),
                    ends: now + rng.random_range(0.5..3.0),
                    is_deleted: rng.random_bool(self.mishaps / 2.0),
                });
                if stumbles {
                    stumble(FailureKind::Unavailable)
                } else {
                    pending(self.batches.len() - 1)
                }
            }
            _ if stumbles => stumble(FailureKind::Other),
            Step::FindSince(_) => {
                let found = self.batches.iter().position(|it| it.tag == tag && it.listed <= now);
                found.map_or(news(BatchState::Absent), pending)
            }
            Step::Poll(id) => match &self.batches[id.parse::<usize>().unwrap()] {
                batch if !batch.fits => BatchNews {
                    failure: failure(FailureKind::QueueFull),
                    ..news(BatchState::Ended)
                },
                batch if batch.ends > now => pending(id.parse().unwrap()),
                batch => {
                    let reply = serde_json::to_vec(&Reply {
                        usage: USAGE,
                        batched: true,
                        ..Reply::default()
                    })
                    .unwrap();
                    let line = |key| match batch.is_deleted {
                        true => BatchReply {
                            key,
                            failure: failure(FailureKind::Disconnected),
                            retry: true,
                            ..BatchReply::default()
                        },
                        false => BatchReply {
                            key,
                            reply_json: reply.clone().into(),
                            ..BatchReply::default()
                        },
                    };
                    BatchNews {
                        replies: keys.into_iter().map(line).collect(),
                        ..news(BatchState::Ended)
                    }
                }
            },
        }
    }
}
