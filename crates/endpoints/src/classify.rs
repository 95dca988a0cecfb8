//! Turns a provider's error into an [`ErrorKind`].

use std::time::Duration;

use evalsweep_grid::provider::PROVIDERS;
use jiff::{
    Timestamp,
    tz::{self, TimeZone},
};
use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::{ErrorKind, ProviderError, limits};

/// A reply whose status is not a success.
pub(crate) fn http_error(status: u16, headers: &HeaderMap, body: &[u8]) -> ProviderError {
    let parsed = serde_json::from_slice(body)
        .unwrap_or_else(|_| Value::String(String::from_utf8_lossy(body).into_owned()));
    let mut error = status_error(status, &parsed);
    error.retry_after = match error.retry_after {
        Some(wait) if Report::of(&parsed).daily_quota() => Some(wait),
        in_body => limits::wait_hint(headers).or(in_body),
    };
    error.kind = match (limits::text(headers, "x-should-retry"), error.kind) {
        (Some("true"), ErrorKind::Rejected) => ErrorKind::Unavailable,
        (Some("false"), ErrorKind::Unavailable | ErrorKind::Overloaded | ErrorKind::Throttled) => {
            ErrorKind::Rejected
        }
        (_, kind) => kind,
    };
    error
}

/// An error object that came under status 200, in a stream or among a batch's results.
pub(crate) fn embedded_error(error: &Value) -> ProviderError {
    let report = Report::of(error);
    report.error(report.implied_status(), "an error in the reply")
}

pub(crate) fn status_error(status: u16, body: &Value) -> ProviderError {
    Report::of(body).error(status, &format!("HTTP {status}"))
}

struct Report<'a> {
    error: &'a Value,
    message: String,
    /// Whatever the provider calls its code, type or status.
    codes: Vec<&'a str>,
}

impl<'a> Report<'a> {
    fn of(body: &'a Value) -> Self {
        let mut error = body.get(0).unwrap_or(body);
        while let Some(inner) = error.get("error").filter(|inner| !inner.is_null()) {
            error = inner;
        }
        let mut message = match error.as_str().or(error["message"].as_str()) {
            Some(text) => text.to_owned(),
            None => error.to_string(),
        };
        // OpenRouter's own message says only that the provider behind it failed.
        if let Some(raw) = error["metadata"]["raw"].as_str() {
            message = format!("{message}: {raw}");
        }
        let named =
            [&error["code"], &error["type"], &error["status"], &error["details"]["error_code"]];
        let reasons = items(&error["details"]).map(|detail| &detail["reason"]);
        let codes = named.into_iter().chain(reasons).filter_map(Value::as_str).collect();
        Self { error, message, codes }
    }

    fn error(&self, status: u16, heading: &str) -> ProviderError {
        let code = self.codes.first().map(|code| format!(" ({code})")).unwrap_or_default();
        ProviderError {
            kind: self.kind(status),
            message: format!("{heading}{code}: {}", self.message),
            retry_after: self.wait(),
            tokens_per_minute: self.tokens_per_minute(),
        }
    }

    fn kind(&self, status: u16) -> ErrorKind {
        let message = self.message.to_lowercase();
        let says = |phrase: &str| message.contains(phrase);
        let metadata = &self.error["metadata"];
        let words = || PROVIDERS.iter().map(|provider| &provider.errors);
        let too_long =
            words().flat_map(|words| words.too_long).any(|it| says(it) || self.codes.contains(it))
                || (says("max_new_tokens") && says("must be") && says("inputs"));
        let no_credit = words()
            .flat_map(|words| words.no_credit_code_endings)
            .any(|ending| self.codes.iter().any(|code| code.ends_with(ending)));
        match status {
            _ if no_credit => ErrorKind::NoCredit,
            402 if metadata["limit_source"] == "openrouter_in_flight_budget" => {
                ErrorKind::Throttled
            }
            402 => ErrorKind::NoCredit,
            // One request that exceeds a whole minute's allowance.
            429 if says("request too large") => ErrorKind::Rejected,
            429 => ErrorKind::Throttled,
            _ if too_long => ErrorKind::TooLong,
            _ if words().any(|words| self.has_code(words.filtered_codes)) => ErrorKind::Filtered,
            403 if metadata["reasons"].is_array() || says("moderation") => ErrorKind::Filtered,
            400 if says("credit balance") => ErrorKind::NoCredit,
            400 if self.has_code(&["API_KEY_INVALID"]) || says("api key not valid") => {
                ErrorKind::Unauthorized
            }
            400 if says("enqueued token") || self.has_code(&["token_limit_exceeded"]) => {
                ErrorKind::QueueFull
            }
            401 | 407 => ErrorKind::Unauthorized,
            403 if self.has_code(&["permission_error", "PERMISSION_DENIED", "model_not_found"]) => {
                ErrorKind::Unauthorized
            }
            403 => ErrorKind::Forbidden,
            404 | 410 => ErrorKind::NotFound,
            300..=399 | 405 => ErrorKind::Misconfigured,
            503 | 529 => ErrorKind::Overloaded,
            408 | 409 | 424 | 498 | 499 | 500.. => ErrorKind::Unavailable,
            _ => ErrorKind::Rejected,
        }
    }

    fn has_code(&self, codes: &[&str]) -> bool {
        self.codes.iter().any(|code| codes.contains(code))
    }

    /// The status that the error would have had as a reply of its own.
    fn implied_status(&self) -> u16 {
        const BY_CODE: &[(&[&str], u16)] = &[
            (&["rate_limit_error", "rate_limit_exceeded", "RESOURCE_EXHAUSTED"], 429),
            (&["overloaded_error", "server_is_overloaded"], 529),
            (&["authentication_error", "invalid_api_key"], 401),
            (&["permission_error"], 403),
            (&["not_found_error", "model_not_found"], 404),
            (
                &[
                    "invalid_request_error",
                    "request_too_large",
                    "INVALID_ARGUMENT",
                    "token_limit_exceeded",
                ],
                400,
            ),
        ];
        match self.error["code"].as_u64().and_then(|code| u16::try_from(code).ok()) {
            Some(status @ 400..=599) => status,
            // gRPC's number for an invalid argument, which Gemini's batches report.
            Some(3) => 400,
            _ => BY_CODE.iter().find(|(codes, _)| self.has_code(codes)).map_or(500, |row| row.1),
        }
    }

    /// Google's quotas that were passed, and whose ids have all these words.
    fn violations(&self, words: &[&str]) -> impl Iterator<Item = &Value> {
        let all = items(&self.error["details"]).flat_map(|detail| items(&detail["violations"]));
        all.filter(|it| {
            it["quotaId"].as_str().is_some_and(|id| words.iter().all(|word| id.contains(word)))
        })
    }

    fn daily_quota(&self) -> bool {
        self.violations(&["PerDay"]).next().is_some()
    }

    fn tokens_per_minute(&self) -> Option<f64> {
        self.violations(&["Tokens", "PerMinute"])
            .find_map(|it| it["quotaValue"].as_str()?.parse().ok())
    }

    fn wait(&self) -> Option<Duration> {
        if self.daily_quota() {
            return until_pacific_midnight();
        }
        let delay =
            items(&self.error["details"]).find_map(|detail| detail["retryDelay"].as_str())?;
        limits::seconds(delay.strip_suffix('s')?.parse().ok()?)
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// When Gemini's daily quotas start again.
fn until_pacific_midnight() -> Option<Duration> {
    let zone = TimeZone::get("America/Los_Angeles").unwrap_or(TimeZone::fixed(tz::offset(-8)));
    let now = Timestamp::now().to_zoned_datetime(zone);
    let midnight = now.tomorrow().ok()?.start_of_day().ok()?;
    now.duration_until(&midnight).try_into().ok()
}
