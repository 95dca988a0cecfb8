//! What the worker has to say to the coordinator, and what it has said without being acknowledged.
//! It outlives every connection, which is how replies survive an outage.

use std::collections::{BTreeSet, HashMap, VecDeque};

use bytes::Bytes;
use evalsweep_proto::{
    PAGE_BYTES,
    v1::{BatchNews, BatchState, Draining, Hello, Permit, Report, Reports, report::Kind},
};
use parking_lot::{Mutex, MutexGuard};
use prost::Message;
use tokio::sync::Notify;

use crate::attempt::PendingAsk;

/// Public, so that the coordinator's simulation can run the real thing.
#[derive(Default)]
pub struct Outbox {
    state: Mutex<State>,
    news: Notify,
}

#[derive(Default)]
struct State {
    /// For the current session, each with its number if it must be acknowledged.
    outgoing: VecDeque<(Kind, Option<u64>)>,
    unacknowledged: VecDeque<(Kind, u64)>,
    numbered: u64,
    session: u64,
    asks: HashMap<u64, PendingAsk>,
    last_ask: u64,
    calls: HashMap<(u64, Bytes), Permit>,
    batch_jobs: BTreeSet<String>,
}

/// What keeps a draining worker from exiting.
pub struct Unfinished {
    pub calls_and_jobs: usize,
    pub unstored: usize,
    pub all_acknowledged: bool,
}

impl Outbox {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Queues a report. The end of a call or batch job is noted in the same step, so that a `Hello`
    /// lists each either as running or as unacknowledged.
    pub fn report(&self, kind: Kind) {
        let mut state = self.state();
        let permit = match &kind {
            Kind::Answered(answered) => answered.permit.as_ref(),
            Kind::Failed(failed) => failed.permit.as_ref(),
            _ => None,
        };
        if let Some(permit) = permit {
            state.calls.remove(&(permit.run, permit.key.clone()));
        }
        if let Kind::BatchNews(news) = &kind
            && news.state() != BatchState::Partial
        {
            state.batch_jobs.remove(&news.tag);
        }
        let must_arrive = matches!(
            kind,
            Kind::Answered(_) | Kind::Finished(_) | Kind::BatchNews(_) | Kind::Draining(_)
        );
        let number = must_arrive.then(|| state.numbered + 1);
        if let Some(number) = number {
            state.numbered = number;
            state.unacknowledged.push_back((kind.clone(), number));
        }
        state.outgoing.push_back((kind, number));
        drop(state);
        self.news.notify_one();
    }

    /// Keeps a call ready for the coordinator's answer, and returns the number to ask under.
    pub(crate) fn prepare(&self, call: PendingAsk) -> u64 {
        let mut state = self.state();
        state.last_ask += 1;
        let ask = state.last_ask;
        state.asks.insert(ask, call);
        ask
    }

    pub(crate) fn take_prepared(&self, ask: u64) -> Option<PendingAsk> {
        self.state().asks.remove(&ask)
    }

    pub fn call_started(&self, permit: &Permit) {
        self.state().calls.insert((permit.run, permit.key.clone()), permit.clone());
    }

    pub fn batch_job_started(&self, tag: &str) {
        self.state().batch_jobs.insert(tag.to_owned());
    }

    /// Returns the reports that need not be kept any longer.
    pub fn acknowledge(&self, stored: u64) -> Vec<Kind> {
        let mut state = self.state();
        let done = std::iter::from_fn(|| {
            state.unacknowledged.pop_front_if(|(_, number)| *number <= stored)
        });
        done.map(|(kind, _)| kind).collect()
    }

    /// Starts a session with `hello` and all that is unacknowledged, and returns its number.
    pub fn begin_session(&self, mut hello: Hello, draining: bool) -> u64 {
        let mut state = self.state();
        hello.permits.extend(state.calls.values().cloned());
        hello.batches.extend(state.batch_jobs.iter().cloned());
        for (kind, _) in &state.unacknowledged {
            match kind {
                Kind::Answered(answered) => hello.permits.extend(answered.permit.clone()),
                Kind::BatchNews(BatchNews { tag, .. }) => hello.batches.push(tag.clone()),
                _ => {}
            }
        }
        let opening = [Some(Kind::Hello(hello)), draining.then_some(Kind::Draining(Draining {}))];
        let again = state.unacknowledged.iter().map(|(kind, number)| (kind.clone(), Some(*number)));
        state.outgoing =
            opening.into_iter().flatten().map(|kind| (kind, None)).chain(again).collect();
        state.session += 1;
        self.news.notify_waiters();
        state.session
    }

    /// Waits for something to send, and returns `None` once a later session has begun.
    pub async fn next_reports(&self, session: u64) -> Option<Reports> {
        loop {
            let news = self.news.notified();
            match self.take_reports(session) {
                Some(reports) if reports.reports.is_empty() => news.await,
                reports => return reports,
            }
        }
    }

    /// Like [`Self::next_reports`], without waiting.
    pub fn take_reports(&self, session: u64) -> Option<Reports> {
        let mut state = self.state();
        if state.session != session {
            return None;
        }
        let (mut reports, mut size) = (Reports::default(), 0);
        while size < PAGE_BYTES
            && let Some((kind, number)) = state.outgoing.pop_front()
        {
            let report = Report { kind: Some(kind) };
            size += report.encoded_len();
            reports.sent = number.unwrap_or(reports.sent);
            reports.reports.push(report);
        }
        Some(reports)
    }

    pub(crate) fn unfinished(&self) -> Unfinished {
        let state = self.state();
        let paid =
            state.unacknowledged.iter().filter(|(kind, _)| !matches!(kind, Kind::Draining(_)));
        Unfinished {
            calls_and_jobs: state.calls.len() + state.batch_jobs.len(),
            unstored: paid.count(),
            all_acknowledged: state.unacknowledged.is_empty(),
        }
    }
}
