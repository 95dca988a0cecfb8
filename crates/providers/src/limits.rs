//! What a reply's headers say about rate limits.

use std::time::Duration;

use evalsweep_core::provider::{LimitHeaders, ObservedLimits};
use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use reqwest::header::HeaderMap;

pub(crate) fn observed(periods: LimitHeaders, headers: &HeaderMap) -> ObservedLimits {
    if periods == LimitHeaders::Ignored {
        return ObservedLimits::default();
    }
    let limit = |names: &[&str]| {
        names.iter().find_map(|name| number(headers, name).filter(|limit| *limit > 0.0))
    };
    ObservedLimits {
        requests: limit(&["x-ratelimit-limit-requests", "anthropic-ratelimit-requests-limit"])
            .filter(|_| periods == LimitHeaders::PerMinute),
        tokens: limit(&[
            "x-ratelimit-limit-tokens",
            "anthropic-ratelimit-input-tokens-limit",
            "anthropic-ratelimit-tokens-limit",
        ]),
        output_tokens: limit(&["anthropic-ratelimit-output-tokens-limit"]),
    }
}

/// No provider's limit spans more than a day.
const LONGEST_WAIT: Duration = Duration::from_secs(25 * 3600);

pub(crate) fn wait_hint(headers: &HeaderMap) -> Option<Duration> {
    let until_date = || {
        let date = DateTimeParser::new().parse_timestamp(text(headers, "retry-after")?).ok()?;
        seconds(Timestamp::now().duration_until(date).as_secs_f64())
    };
    number(headers, "retry-after-ms")
        .and_then(|milliseconds| seconds(milliseconds / 1e3))
        .or_else(|| seconds(number(headers, "retry-after")?))
        .or_else(until_date)
}

/// Negative and non-finite values count as absent.
pub(crate) fn seconds(seconds: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(seconds).ok().map(|wait| wait.min(LONGEST_WAIT))
}

pub(crate) fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().map(str::trim)
}

fn number(headers: &HeaderMap, name: &str) -> Option<f64> {
    text(headers, name)?.parse().ok().filter(|number: &f64| number.is_finite())
}
