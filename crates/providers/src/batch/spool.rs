//! A batch as it is put together, on disk: it can be far larger than a worker's memory allowance.

use std::{
    fs::File,
    io::{self, BufWriter, Seek, Write},
};

use evalsweep_core::{Digest, Failure, FailureKind, Model, Request};
use reqwest::{Body, Url, header::CONTENT_LENGTH};
use tokio_util::io::ReaderStream;

use super::{BatchApi, openai};
use crate::{
    http,
    wire::{Format, WireCall},
};

pub struct Batch {
    api: BatchApi,
    format: Format,
    model: Model,
    /// Has no name, so it is gone however the process ends.
    file: BufWriter<File>,
    requests: usize,
}

/// A finished batch, ready to send.
pub(super) struct Upload {
    pub model: Model,
    pub format: Format,
    pub bytes: u64,
    pub body: Body,
}

impl Batch {
    pub(super) fn new(api: BatchApi, format: Format, model: &Model) -> Result<Self, Failure> {
        let file = BufWriter::new(tempfile::tempfile().map_err(disk_error)?);
        Ok(Self { api, format, model: model.clone(), file, requests: 0 })
    }

    pub fn model(&self) -> &Model {
        &self.model
    }

    pub fn add(&mut self, key: Digest, request: &Request, marks: &[u32]) -> Result<(), Failure> {
        if request.as_chat().is_none() {
            return Err(Failure::new(FailureKind::Rejected, "only chats are batched"));
        }
        let call = WireCall { batched: true, ..WireCall::new(&self.model, request, marks) };
        let body = self.format.write(&call)?;
        let (head, tail) = match self.api {
            BatchApi::OpenAi => {
                let url = openai::path(self.format);
                (format!(r#"{{"custom_id":"{key}","method":"POST","url":"{url}","body":"#), "}\n")
            }
            BatchApi::Anthropic => {
                let before = if self.requests == 0 { r#"{"requests":["# } else { "," };
                (format!(r#"{before}{{"custom_id":"{key}","params":"#), "}")
            }
            BatchApi::Gemini => (format!(r#"{{"key":"{key}","request":"#), "}\n"),
        };
        self.requests += 1;
        let pieces = [head.as_bytes(), &body, tail.as_bytes()];
        pieces.into_iter().try_for_each(|piece| self.file.write_all(piece)).map_err(disk_error)
    }

    pub(super) fn finish(mut self) -> Result<Upload, Failure> {
        if self.requests == 0 {
            return Err(Failure::new(FailureKind::Rejected, "the batch has no requests"));
        }
        if self.api == BatchApi::Anthropic {
            self.file.write_all(b"]}").map_err(disk_error)?;
        }
        let mut file = self.file.into_inner().map_err(|error| disk_error(error.into_error()))?;
        let bytes = file.stream_position().map_err(disk_error)?;
        file.rewind().map_err(disk_error)?;
        let stream = ReaderStream::with_capacity(tokio::fs::File::from_std(file), 256 << 10);
        Ok(Upload {
            model: self.model,
            format: self.format,
            bytes,
            body: Body::wrap_stream(stream),
        })
    }
}

impl Upload {
    pub fn post_to(self, url: Url) -> reqwest::Request {
        let mut request = http::post(url, self.body);
        request.headers_mut().insert(CONTENT_LENGTH, self.bytes.into());
        request
    }
}

fn disk_error(error: io::Error) -> Failure {
    let folder = std::env::temp_dir();
    let message = format!("cannot write a batch to {}: {error}; set TMPDIR", folder.display());
    Failure::new(FailureKind::Unavailable, message)
}
