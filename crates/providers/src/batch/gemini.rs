//! Gemini's batches. Requests always go as a file, since inline ones are limited to 20 MB.

use evalsweep_core::Failure;
use reqwest::{Request, Url, header::HeaderValue};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{
    Collect, REQUEST_TIMEOUT, TRANSFER_TIMEOUT, delete_upload, failed, segment, spool::Upload,
    unless_deleted, with_query,
};
use crate::{
    classify,
    http::{self, Remote},
    limits, wire,
};

#[derive(Deserialize)]
struct Operation {
    name: String,
    #[serde(default)]
    metadata: Value,
    #[serde(default)]
    response: Value,
    #[serde(default)]
    error: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Page {
    operations: Vec<Operation>,
    next_page_token: Option<String>,
}

#[derive(Deserialize)]
struct Line<'a> {
    key: String,
    #[serde(borrow)]
    response: Option<&'a RawValue>,
    #[serde(default, alias = "status")]
    error: Value,
}

pub(super) async fn submit(remote: &Remote, upload: Upload, tag: &str) -> Result<String, Failure> {
    let url = wire::gemini_model_url(remote, upload.model.wire_name(), "batchGenerateContent");
    let file = upload_file(remote, upload, tag).await?;
    let order = json!({"batch": {"displayName": tag, "inputConfig": {"fileName": file}}});
    let answer = remote.send(http::post(url, order.to_string()), REQUEST_TIMEOUT).await?;
    Ok(answer.json::<Operation>()?.name)
}

async fn upload_file(remote: &Remote, upload: Upload, tag: &str) -> Result<String, Failure> {
    let description = json!({"file": {"displayName": tag}}).to_string();
    let mut start = http::post(remote.sibling(&["upload", "v1beta", "files"]), description);
    set(&mut start, "x-goog-upload-protocol", "resumable");
    set(&mut start, "x-goog-upload-command", "start");
    set(&mut start, "x-goog-upload-header-content-type", "application/jsonl");
    start.headers_mut().insert("x-goog-upload-header-content-length", upload.bytes.into());
    let started = remote.send(start, REQUEST_TIMEOUT).await?;
    started.success()?;
    let url =
        limits::text(&started.headers, "x-goog-upload-url").and_then(|url| Url::parse(url).ok());
    let mut send = upload.post_to(url.ok_or_else(|| Failure::malformed("it has no upload URL"))?);
    set(&mut send, "x-goog-upload-command", "upload, finalize");
    set(&mut send, "x-goog-upload-offset", "0");
    let stored: Value = remote.send(send, TRANSFER_TIMEOUT).await?.json()?;
    let name = stored["file"]["name"].as_str().map(str::to_owned);
    name.ok_or_else(|| Failure::malformed("it does not name the uploaded file"))
}

fn set(request: &mut Request, name: &'static str, value: &'static str) {
    request.headers_mut().insert(name, HeaderValue::from_static(value));
}

/// The list's order is not documented, so all of it is read.
pub(super) async fn find(remote: &Remote, tag: &str) -> Result<Option<String>, Failure> {
    let mut token: Option<String> = None;
    loop {
        let query = [("pageSize", Some("100")), ("pageToken", token.as_deref())];
        let url = with_query(remote.url(&["batches"]), &query);
        let page: Page = remote.get(url, REQUEST_TIMEOUT).await?.json()?;
        let ours = page.operations.into_iter().find(|job| job.metadata["displayName"] == tag);
        let next = page.next_page_token.filter(|next| !next.is_empty());
        if ours.is_some() || next.is_none() || next == token {
            return Ok(ours.map(|job| job.name));
        }
        token = next;
    }
}

pub(super) async fn poll(remote: &Remote, id: &str, collect: Collect<'_>) -> Result<bool, Failure> {
    let url = remote.url(&["batches", segment(id.trim_start_matches("batches/"))?]);
    let job: Operation = remote.get(url, REQUEST_TIMEOUT).await?.json()?;
    let outputs = [&job.response, &job.metadata["output"]];
    let file = outputs.into_iter().find_map(|output| output["responsesFile"].as_str());
    let state = job.metadata["state"].as_str().and_then(|state| state.rsplit('_').next());
    if matches!(state, Some("SUCCEEDED" | "FAILED" | "CANCELLED" | "EXPIRED")) {
        delete_upload(remote, job.metadata["inputConfig"]["fileName"].as_str()).await;
    }
    let file = match (state, file) {
        (Some("SUCCEEDED" | "FAILED" | "CANCELLED" | "EXPIRED"), Some(file)) => file,
        (Some("SUCCEEDED"), None) => return Err(Failure::malformed("it names no results")),
        (Some("FAILED"), None) => return Err(failed(id, classify::embedded_error(&job.error))),
        (Some("CANCELLED" | "EXPIRED"), None) => return Ok(true),
        _ => return Ok(false),
    };
    let download = format!("{}:download", segment(file.trim_start_matches("files/"))?);
    let url = remote.sibling(&["download", "v1beta", "files", &download]);
    let read_line = |line: &[u8]| {
        let Line { key, response, error } = serde_json::from_slice(line)?;
        collect(&key, response.map(RawValue::get).ok_or_else(|| classify::embedded_error(&error)));
        Ok(())
    };
    let url = with_query(url, &[("alt", Some("media"))]);
    unless_deleted(remote.get_lines(url, TRANSFER_TIMEOUT, read_line).await)?;
    Ok(true)
}
