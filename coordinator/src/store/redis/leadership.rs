//! Which coordinator leads. The leader counts up `beat` in the hash `meta`, and a standby takes over
//! once that has stood still. No clocks are compared, and the epoch fences off whoever led before.

use std::time::{Duration, Instant};

use redis::cmd;
use tokio::time::{sleep, timeout};

use super::{FORMAT, connection::Connection};
use crate::store::StoreError;

const BEAT_INTERVAL: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// A standby takes over once it has seen no beat for this long.
const LEASE: Duration = Duration::from_secs(5);
/// A leader that has not reached Redis for this long has most likely been replaced. It is longer than
/// a failover of Redis takes, during which nobody can take over.
const CUT_OFF: Duration = Duration::from_secs(9);

/// ARGV: the format, and for a standby the beat that must still stand. Returns 0 if it does not.
const TAKE_OVER: &str = "
    if ARGV[2] and (redis.call('HGET', KEYS[1], 'beat') or '') ~= ARGV[2] then return 0 end
    local epoch = redis.call('HINCRBY', KEYS[1], 'epoch', 1)
    redis.call('HSET', KEYS[1], 'format', ARGV[1], 'beat', epoch .. ':0')
    return epoch";

/// ARGV: the epoch, and its next beat, which is empty when the leader leaves. A full Redis refuses the
/// write, and a standby's too.
const BEAT: &str = "
    if redis.call('HGET', KEYS[1], 'epoch') == ARGV[1] then redis.pcall('HSET', KEYS[1], 'beat', ARGV[2]) end";

pub struct Leadership {
    /// One of its own, so that a beat never waits behind a large reading.
    pub connection: Connection,
    pub meta: String,
}

impl Leadership {
    /// The new epoch, or 0 if the beat is no longer the one that was seen.
    pub async fn take_over(&self, seen: Option<&str>) -> Result<u64, StoreError> {
        let epoch = self
            .connection
            .query(cmd("EVAL").arg(TAKE_OVER).arg(1).arg(&self.meta).arg(FORMAT).arg(seen))
            .await?;
        self.connection.await_replica().await.map(|()| epoch)
    }

    /// Waits until nobody leads, and then does.
    pub async fn succeed(&self) -> u64 {
        let mut seen: Option<(String, Instant)> = None;
        loop {
            let asked_at = Instant::now();
            let beat: Result<Option<String>, _> =
                self.connection.query(cmd("HGET").arg(&self.meta).arg("beat")).await;
            // While Redis was away or slow, the leader could not beat either.
            seen = beat
                .ok()
                .filter(|_| asked_at.elapsed() < LEASE / 2)
                .map(Option::unwrap_or_default)
                .map(|beat| {
                    seen.filter(|(before, _)| *before == beat).unwrap_or((beat, Instant::now()))
                });
            if let Some((beat, _)) =
                seen.as_ref().filter(|(beat, since)| beat.is_empty() || since.elapsed() >= LEASE)
                && let Ok(epoch @ 1..) = self.take_over(Some(beat)).await
            {
                return epoch;
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    async fn write_beat(&self, epoch: u64, beat: &str) -> Result<(), StoreError> {
        self.connection
            .query(cmd("EVAL").arg(BEAT).arg(1).arg(&self.meta).arg(epoch).arg(beat))
            .await
    }

    /// Returns once Redis has been out of reach for too long.
    pub async fn beat(&self, epoch: u64) -> StoreError {
        let (mut count, mut reached_at) = (0u64, Instant::now());
        loop {
            sleep(BEAT_INTERVAL).await;
            count += 1;
            // After a stall of this process, Redis still gets its chance to answer.
            let patience = CUT_OFF.saturating_sub(reached_at.elapsed()).max(BEAT_INTERVAL);
            let beat = format!("{epoch}:{count}");
            match timeout(patience, self.write_beat(epoch, &beat)).await {
                Ok(Ok(())) => reached_at = Instant::now(),
                _ if reached_at.elapsed() >= CUT_OFF => {
                    return StoreError::CutOff(self.connection.name().to_owned());
                }
                _ => {}
            }
        }
    }

    /// Lets a standby take over at once. If this fails, it does so after the lease.
    pub async fn resign(&self, epoch: u64) {
        let _ = timeout(BEAT_INTERVAL, self.write_beat(epoch, "")).await;
    }
}
