//! The lines that a process has yet to answer, and which of them each of its own calls is for.

use std::{
    collections::{HashSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use evalsweep_core::{Digest, Failure};
use tokio::{sync::oneshot, time::Instant};

use crate::{OwnCalls, protocol};

/// How a line ends.
pub enum Ending {
    /// With the time that the program itself took.
    Answered(Box<protocol::Line>, Duration),
    Failed(Failure),
    /// The process was stopped for another line's sake, and this one may be sent again.
    Interrupted,
}

/// Calls under way, and when the last one ended.
#[derive(Clone, Copy, Default)]
struct Activity {
    calls: u32,
    changed_at: Option<Instant>,
    /// For how long there has been any.
    busy: Duration,
}

impl Activity {
    fn shift(&mut self, by: i32) {
        let now = Instant::now();
        if let Some(since) = self.changed_at.replace(now).filter(|_| self.calls > 0) {
            self.busy += now - since;
        }
        self.calls = self.calls.saturating_add_signed(by);
    }

    fn last(self) -> Option<Instant> {
        if self.calls > 0 { Some(Instant::now()) } else { self.changed_at }
    }
}

struct Waiting {
    id: u64,
    /// Unset once nobody waits. The line stays until it is answered, so that a late answer is no fault.
    ending: Option<oneshot::Sender<Ending>>,
    own_calls: Option<Arc<dyn OwnCalls>>,
    keeps_state: bool,
    sent_at: Instant,
    /// When the program may have begun with it, which is later if it takes one line at a time.
    begun_at: Instant,
    activity: Activity,
}

#[derive(Default)]
pub struct Lines {
    /// In the order in which they were sent.
    waiting: VecDeque<Waiting>,
    activity: Activity,
    histories: HashSet<Digest>,
    pub answered: u64,
}

impl Lines {
    pub fn add(
        &mut self,
        id: u64,
        own_calls: Option<Arc<dyn OwnCalls>>,
        keeps_state: bool,
    ) -> oneshot::Receiver<Ending> {
        let ((ending, ended), now) = (oneshot::channel(), Instant::now());
        let activity = Activity::default();
        self.waiting.push_back(Waiting {
            id,
            ending: Some(ending),
            own_calls,
            keeps_state,
            sent_at: now,
            begun_at: now,
            activity,
        });
        ended
    }

    /// Whether the process sees this history for the first time.
    pub fn is_new(&mut self, history: Digest) -> bool {
        self.histories.insert(history)
    }

    /// Whether the process has ever used its gateway.
    pub fn has_called(&self) -> bool {
        self.activity.changed_at.is_some()
    }

    fn get(&mut self, id: u64) -> Option<&mut Waiting> {
        self.waiting.iter_mut().find(|line| line.id == id)
    }

    pub fn oldest(&self) -> Option<u64> {
        self.waiting.front().map(|line| line.id)
    }

    /// Nothing if no line of its id is waiting.
    pub fn answer(&mut self, answer: protocol::Line) -> Option<()> {
        let at = self.waiting.iter().position(|line| line.id == answer.id)?;
        let line = self.waiting.remove(at)?;
        if let Some(next) =
            self.waiting.front_mut().filter(|next| at == 0 && next.activity.changed_at.is_none())
        {
            next.begun_at = Instant::now();
        }
        self.answered += 1;
        // Where a later line is answered first, the program takes several at once.
        let begun_at = if at == 0 { line.begun_at } else { line.sent_at };
        let took = begun_at.elapsed().saturating_sub(line.activity.busy);
        let _ = line.ending.map(|ending| ending.send(Ending::Answered(answer.into(), took)));
        Some(())
    }

    /// The last sign of work on a line. One that has made no call may be waiting behind one that does.
    pub fn last_active(&mut self, id: u64) -> Option<Instant> {
        let (of_process, line) = (self.activity.last(), self.get(id)?);
        Some(line.activity.last().or(of_process).map_or(line.sent_at, |at| at.max(line.sent_at)))
    }

    /// Counts a call as under way, and returns what makes it. Nothing if nobody waits for the line.
    pub fn begin_call(&mut self, id: u64) -> Option<Arc<dyn OwnCalls>> {
        let line = self.get(id).filter(|line| line.ending.is_some())?;
        let own_calls = line.own_calls.clone()?;
        line.activity.shift(1);
        self.activity.shift(1);
        Some(own_calls)
    }

    pub fn end_call(&mut self, id: u64) {
        self.activity.shift(-1);
        if let Some(line) = self.get(id) {
            line.activity.shift(-1);
        }
    }

    /// Ends a line without its answer. Returns whether the program may keep something of it.
    pub fn give_up(&mut self, id: u64, failure: Failure) -> bool {
        let Some(line) = self.get(id) else { return false };
        line.own_calls = None;
        let _ = line.ending.take().map(|ending| ending.send(Ending::Failed(failure)));
        line.keeps_state
    }

    pub fn end_all(&mut self, ending: impl Fn() -> Ending) {
        for sender in self.waiting.iter_mut().filter_map(|line| line.ending.take()) {
            let _ = sender.send(ending());
        }
    }
}
