//! Turns a provider's error into an [`FailureKind`].

use std::time::Duration;

use evalsweep_core::{
    Failure, FailureKind, Tier,
    provider::{ErrorWords, error_words},
    tokens,
};
use jiff::{
    Timestamp,
    tz::{self, TimeZone},
};
use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::{limits, wire::WireCall};

/// No tokenizer is this much thriftier than our estimate.
const SURELY_OVER: f64 = 1.5;

/// What llama.cpp and LM Studio say to all running requests when those together overflow the window.
const CROWDED_OUT: &str = "context size has been exceeded";

pub(crate) fn is_crowded_out(error: &Failure) -> bool {
    error.message.to_lowercase().contains(CROWDED_OUT)
}

/// A reply whose status is not a success.
pub(crate) fn http_error(status: u16, headers: &HeaderMap, body: &[u8]) -> Failure {
    let parsed = serde_json::from_slice(body)
        .unwrap_or_else(|_| Value::String(String::from_utf8_lossy(body).into_owned()));
    let mut report = Report::of(&parsed);
    report
        .codes
        .extend(limits::text(headers, "x-amzn-errortype").and_then(|it| it.split(':').next()));
    let mut error = report.error(status, &format!("HTTP {status}"));
    error.retry_after = match error.retry_after {
        Some(wait) if report.daily_quota() => Some(wait),
        in_body => limits::wait_hint(headers).or(in_body),
    };
    error.kind = match (limits::text(headers, "x-should-retry"), error.kind) {
        (Some("true"), FailureKind::Rejected) => FailureKind::Unavailable,
        (
            Some("false"),
            FailureKind::Unavailable | FailureKind::Overloaded | FailureKind::Throttled,
        ) => FailureKind::Rejected,
        (_, kind) => kind,
    };
    error
}

/// What the call itself adds to an error's words, since no list of those is ever whole.
pub(crate) fn in_view_of(error: Failure, call: &WireCall<'_>) -> Failure {
    let message = error.message.to_lowercase();
    let says = |words: &[&str]| words.iter().any(|word| message.contains(word));
    let size = tokens::in_bytes(call.request.bytes()) as f64;
    let cap = f64::from(call.max_tokens);
    let is_one_prompt = !call.request.is_embedding();
    let is_over = |factor: f64| {
        is_one_prompt && call.window.is_some_and(|window| size > factor * f64::from(window))
    };
    // It names about the prompt's size, and a smaller one.
    let names_sizes = || {
        let numbers = message.split(|c: char| !c.is_ascii_digit() && c != ',');
        let numbers =
            Vec::from_iter(numbers.filter_map(|it| it.replace(',', "").parse::<f64>().ok()));
        let own = numbers
            .iter()
            .filter(|number| (0.5 * size..2.0 * size).contains(number) && **number != cap);
        let is_above_another = |own: &f64| numbers.iter().any(|most| (1000.0..*own).contains(most));
        says(&["token", "context"])
            && !says(&["minute", "tpm", "max_tokens"])
            && own.into_iter().any(is_above_another)
    };
    let is_flex = call.model.tier == Tier::Flex;
    let mut own_words = call.model.quirks.too_long_errors.iter();
    // A server of one's own is asked again without the cap.
    let is_for_the_cap = call.model.provider().hosted
        && call.model.settings.max_tokens.is_some()
        && message
            .replace(',', "")
            .split(|c: char| !c.is_ascii_digit())
            .any(|it| it.parse() == Ok(cap))
        && call.window.is_some_and(|window| SURELY_OVER * size < f64::from(window));
    let kind = match error.kind {
        _ if own_words.any(|words| message.contains(&words.to_lowercase())) => FailureKind::TooLong,
        FailureKind::TooLong if is_for_the_cap => {
            return Failure::new(
                FailureKind::Rejected,
                format!("{}; lower `max_tokens`", error.message),
            );
        }
        FailureKind::Rejected if is_over(1.0) || names_sizes() => FailureKind::TooLong,
        FailureKind::Throttled if is_over(SURELY_OVER) => FailureKind::TooLong,
        FailureKind::Overloaded if is_flex => FailureKind::NoCapacity,
        FailureKind::Throttled
            if is_flex && says(&["capacity", "resource unavailable", "resource exhausted"]) =>
        {
            FailureKind::NoCapacity
        }
        kind => kind,
    };
    Failure { kind, ..error }
}

/// An error object that came under status 200, in a stream or among a batch's results.
pub(crate) fn embedded_error(error: &Value) -> Failure {
    let report = Report::of(error);
    report.error(report.implied_status(), "an error in the reply")
}

pub(crate) fn status_error(status: u16, body: &Value) -> Failure {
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
        let texts = [error, &error["message"], &error["Message"], &error["detail"]];
        let mut message = match texts.into_iter().find_map(Value::as_str) {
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

    fn error(&self, status: u16, heading: &str) -> Failure {
        let code = self.codes.first().map(|code| format!(" ({code})")).unwrap_or_default();
        Failure {
            usage: None,
            kind: self.kind(status),
            message: format!("{heading}{code}: {}", self.message),
            retry_after: self.wait(),
            tokens_per_minute: self.tokens_per_minute(),
        }
    }

    fn kind(&self, status: u16) -> FailureKind {
        let message = self.message.to_lowercase();
        let says = |phrase: &str| message.contains(phrase);
        let metadata = &self.error["metadata"];
        let is_known_by = |list: fn(&ErrorWords) -> &'static [&'static str]| {
            error_words().flat_map(list).any(|it| says(it) || self.codes.contains(it))
        };
        let too_long = is_known_by(|words| words.too_long)
            || (says("max_new_tokens") && says("must be") && says("inputs"));
        let mut endings = error_words().flat_map(|words| words.no_credit_code_endings);
        let no_credit = endings.any(|ending| self.codes.iter().any(|code| code.ends_with(ending)))
            || is_known_by(|words| words.no_credit_phrases);
        match status {
            402 if metadata["limit_source"] == "openrouter_in_flight_budget" => {
                FailureKind::Throttled
            }
            _ if no_credit => FailureKind::NoCredit,
            402 => FailureKind::NoCredit,
            429 if self.has_code(&["resource_unavailable"]) => FailureKind::NoCapacity,
            400 if self.has_code(&["ThrottlingException", "ServiceQuotaExceededException"]) => {
                FailureKind::Throttled
            }
            // One request that exceeds a whole minute's allowance.
            429 if says("request too large") => FailureKind::Rejected,
            429 => FailureKind::Throttled,
            _ if says(CROWDED_OUT) => FailureKind::Overloaded,
            _ if too_long => FailureKind::TooLong,
            _ if error_words().any(|words| self.has_code(words.filtered_codes)) => {
                FailureKind::Filtered
            }
            403 if metadata["reasons"].is_array() || says("moderation") => FailureKind::Filtered,
            400..=403 if is_known_by(|words| words.bad_key) => FailureKind::Unauthorized,
            400 | 422 if is_known_by(|words| words.no_such_model) => FailureKind::NotFound,
            400 if says("enqueued token") || self.has_code(&["token_limit_exceeded"]) => {
                FailureKind::QueueFull
            }
            401 | 407 => FailureKind::Unauthorized,
            403 if self.has_code(&["permission_error", "PERMISSION_DENIED", "model_not_found"]) => {
                FailureKind::Unauthorized
            }
            403 => FailureKind::Forbidden,
            404 | 410 => FailureKind::NotFound,
            300..=399 | 405 => FailureKind::Misconfigured,
            503 | 529 => FailureKind::Overloaded,
            408 | 409 | 424 | 498 | 499 | 500.. => FailureKind::Unavailable,
            _ => FailureKind::Rejected,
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
