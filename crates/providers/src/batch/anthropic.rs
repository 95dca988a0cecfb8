//! Anthropic's Message Batches.

use std::collections::{BTreeMap, HashSet};

use evalsweep_core::{Digest, Failure, FailureKind};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{
    Collect, REQUEST_TIMEOUT, TRANSFER_TIMEOUT, on_its_clock, segment, spool::Upload,
    unless_deleted, with_query,
};
use crate::{classify, http::Remote};

#[derive(Deserialize)]
struct Job {
    id: String,
    processing_status: Option<String>,
    created_at: Option<Timestamp>,
    #[serde(default)]
    request_counts: BTreeMap<String, u32>,
}

impl Job {
    fn has_ended(&self) -> bool {
        self.processing_status.as_deref() == Some("ended")
    }

    fn size(&self) -> usize {
        self.request_counts.values().map(|count| *count as usize).sum()
    }

    fn is_since(&self, since: i64) -> bool {
        self.created_at.is_none_or(|at| at.as_second() >= since)
    }
}

#[derive(Deserialize)]
struct Page {
    data: Vec<Job>,
    has_more: Option<bool>,
}

#[derive(Deserialize)]
struct Line<'a> {
    custom_id: String,
    #[serde(borrow)]
    result: LineResult<'a>,
}

#[derive(Deserialize)]
struct LineResult<'a> {
    #[serde(rename = "type")]
    kind: String,
    #[serde(borrow)]
    message: Option<&'a RawValue>,
    error: Option<Value>,
}

pub(super) async fn submit(remote: &Remote, upload: Upload) -> Result<String, Failure> {
    let request = upload.post_to(remote.url(&["messages", "batches"]));
    Ok(remote.send(request, TRANSFER_TIMEOUT).await?.json::<Job>()?.id)
}

/// A batch carries no label here, and shows its requests' ids only once it has ended. So ours is
/// the one of the right size and age whose results have our keys.
pub(super) async fn find(
    remote: &Remote,
    keys: &[Digest],
    since: i64,
) -> Result<Option<String>, Failure> {
    let wanted: HashSet<String> = keys.iter().map(Digest::to_string).collect();
    let mut undecided = None;
    for job in recent(remote, since).await?.into_iter().filter(|job| job.size() == keys.len()) {
        if !job.has_ended() {
            undecided = Some(job.id);
            continue;
        }
        let mut found = HashSet::new();
        download(remote, &job.id, &mut |key, _| _ = found.insert(key.to_owned())).await?;
        if found == wanted {
            return Ok(Some(job.id));
        }
    }
    match undecided {
        None => Ok(None),
        Some(id) => {
            let message = format!("batch {id} may be the lost one; that shows when it has ended");
            Err(Failure::new(FailureKind::Unavailable, message))
        }
    }
}

/// The list starts with the newest.
async fn recent(remote: &Remote, since: i64) -> Result<Vec<Job>, Failure> {
    let (mut jobs, mut after) = (Vec::new(), None::<String>);
    loop {
        let query = [("limit", Some("100")), ("after_id", after.as_deref())];
        let url = with_query(remote.url(&["messages", "batches"]), &query);
        let answer = remote.get(url, REQUEST_TIMEOUT).await?;
        let (page, since): (Page, _) = (answer.json()?, on_its_clock(since, &answer));
        let next = page.data.last().filter(|job| job.is_since(since)).map(|job| job.id.clone());
        jobs.extend(page.data.into_iter().filter(|job| job.is_since(since)));
        if page.has_more != Some(true) || next.is_none() || next == after {
            return Ok(jobs);
        }
        after = next;
    }
}

pub(super) async fn poll(remote: &Remote, id: &str, collect: Collect<'_>) -> Result<bool, Failure> {
    let url = remote.url(&["messages", "batches", segment(id)?]);
    let job: Job = remote.get(url, REQUEST_TIMEOUT).await?.json()?;
    if job.has_ended() {
        download(remote, id, collect).await?;
    }
    Ok(job.has_ended())
}

/// Does not follow `results_url`, which behind a gateway names another host.
async fn download(remote: &Remote, id: &str, collect: Collect<'_>) -> Result<(), Failure> {
    let url = remote.url(&["messages", "batches", segment(id)?, "results"]);
    let read_line = |line: &[u8]| {
        let Line { custom_id, result } = serde_json::from_slice(line)?;
        let body = match (result.message, result.error) {
            (Some(message), _) => Ok(message.get()),
            (None, Some(error)) => Err(classify::embedded_error(&error)),
            (None, None) => {
                let message = format!("the batch ended before this request ran ({})", result.kind);
                Err(Failure::new(FailureKind::Unavailable, message))
            }
        };
        collect(&custom_id, body);
        Ok(())
    };
    unless_deleted(remote.get_lines(url, TRANSFER_TIMEOUT, read_line).await)
}
