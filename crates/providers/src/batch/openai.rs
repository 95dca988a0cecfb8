//! OpenAI's batches: a file of requests in, a file of replies and one of errors out.

use evalsweep_core::Failure;
use reqwest::multipart::{Form, Part};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{
    Collect, REQUEST_TIMEOUT, TRANSFER_TIMEOUT, delete_upload, failed, segment, spool::Upload,
    unless_deleted, with_query,
};
use crate::{
    classify,
    http::{self, Remote},
    wire::Format,
};

const TAG: &str = "evalsweep";

#[derive(Deserialize)]
struct Created {
    id: String,
}

#[derive(Deserialize)]
struct Job {
    id: String,
    status: String,
    created_at: Option<i64>,
    input_file_id: Option<String>,
    output_file_id: Option<String>,
    error_file_id: Option<String>,
    #[serde(default)]
    metadata: Value,
    #[serde(default)]
    errors: Value,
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
    response: Option<LineResponse<'a>>,
    #[serde(default)]
    error: Value,
}

#[derive(Deserialize)]
struct LineResponse<'a> {
    status_code: u16,
    #[serde(borrow)]
    body: &'a RawValue,
}

pub(super) fn path(format: Format) -> &'static str {
    if matches!(format, Format::Responses(_)) { "/v1/responses" } else { "/v1/chat/completions" }
}

pub(super) async fn submit(remote: &Remote, upload: Upload, tag: &str) -> Result<String, Failure> {
    let file = Part::stream_with_length(upload.body, upload.bytes).file_name("evalsweep.jsonl");
    let form = Form::new().text("purpose", "batch").part("file", file);
    let request = remote.client()?.post(remote.url(&["files"])).multipart(form).build();
    let request = request.map_err(|error| Failure::malformed(error.without_url()))?;
    let file: Created = remote.send(request, TRANSFER_TIMEOUT).await?.json()?;
    let order = json!({
        "input_file_id": file.id,
        "endpoint": path(upload.format),
        "completion_window": "24h",
        "metadata": {TAG: tag},
    });
    let request = http::post(remote.url(&["batches"]), order.to_string());
    Ok(remote.send(request, REQUEST_TIMEOUT).await?.json::<Created>()?.id)
}

/// The list starts with the newest.
pub(super) async fn find(
    remote: &Remote,
    tag: &str,
    since: i64,
) -> Result<Option<String>, Failure> {
    let mut after: Option<String> = None;
    loop {
        let query = [("limit", Some("100")), ("after", after.as_deref())];
        let url = with_query(remote.url(&["batches"]), &query);
        let answer = remote.get(url, REQUEST_TIMEOUT).await?;
        let (mut page, since): (Page, _) = (answer.json()?, super::on_its_clock(since, &answer));
        if let Some(job) = page.data.iter().find(|job| job.metadata[TAG] == tag) {
            return Ok(Some(job.id.clone()));
        }
        let oldest = page.data.pop().filter(|job| job.created_at.is_none_or(|at| at >= since));
        match oldest.filter(|job| page.has_more == Some(true) && after.as_ref() != Some(&job.id)) {
            Some(job) => after = Some(job.id),
            None => return Ok(None),
        }
    }
}

pub(super) async fn poll(remote: &Remote, id: &str, collect: Collect<'_>) -> Result<bool, Failure> {
    let job: Job =
        remote.get(remote.url(&["batches", segment(id)?]), REQUEST_TIMEOUT).await?.json()?;
    let files: Vec<String> = job.output_file_id.into_iter().chain(job.error_file_id).collect();
    if !["completed", "failed", "expired", "cancelled"].contains(&job.status.as_str()) {
        return Ok(false);
    }
    delete_upload(remote, job.input_file_id.as_deref()).await;
    if job.status == "failed" && files.is_empty() {
        return Err(failed(id, classify::embedded_error(&job.errors["data"])));
    }
    for file in &files {
        let url = remote.url(&["files", segment(file)?, "content"]);
        unless_deleted(
            remote.get_lines(url, TRANSFER_TIMEOUT, |line| read_line(line, collect)).await,
        )?;
    }
    Ok(true)
}

fn read_line(line: &[u8], collect: Collect<'_>) -> Result<(), Failure> {
    let line: Line<'_> = serde_json::from_slice(line)?;
    let body = match line.response {
        Some(LineResponse { status_code: 200, body }) => Ok(body.get()),
        Some(LineResponse { status_code, body }) => {
            Err(classify::status_error(status_code, &serde_json::from_str(body.get())?))
        }
        None => Err(classify::embedded_error(&line.error)),
    };
    collect(&line.custom_id, body);
    Ok(())
}
