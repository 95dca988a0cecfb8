//! The limiter against a simulated provider, on a simulated clock.

use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

const STEP: f64 = 0.005;

/// Refuses what passes its rate, with a second's worth of burst.
#[derive(Clone)]
struct Provider {
    requests_per_minute: f64,
    sends_headers: bool,
    bytes_per_token: u64,
    latency: f64,
    /// It answers "overloaded" beyond this many at once.
    capacity: usize,
}

const ROOMY: Provider = Provider {
    requests_per_minute: 1e9,
    sends_headers: false,
    bytes_per_token: 4,
    latency: 0.2,
    capacity: usize::MAX,
};

#[derive(Default)]
struct Books {
    /// The time and tokens of each accepted call.
    accepted: Vec<(Time, f64)>,
    refused: usize,
    most_in_flight: usize,
}

/// Starts calls as fast as the limiter lets it.
fn press(limit: Limit, provider: &Provider, sizes: &[u64], seconds: f64) -> Books {
    let (mut limiter, mut books, mut now) = (Limiter::default(), Books::default(), 1000.0);
    let route = limiter.route("gemini/m");
    limiter.state([&limit], now);
    let rate = provider.requests_per_minute / 60.0;
    let (mut level, mut flying) = (rate, Vec::<(Time, Ticket, CallEnding)>::new());
    let seen = provider
        .sends_headers
        .then_some(ObservedLimits { requests: Some(rate * 60.0), ..Default::default() });
    while now < 1000.0 + seconds {
        (now, level) = (now + STEP, rate.min(level + rate * STEP));
        for (_, ticket, ending) in flying.extract_if(.., |(ends, ..)| *ends <= now) {
            limiter.finish(ticket, ending, seen.unwrap_or_default(), now);
        }
        limiter.tick(now);
        loop {
            let prompt_bytes = sizes[books.accepted.len() % sizes.len()];
            let Ok(ticket) =
                limiter.start(route, CallSize { prompt_bytes, ..CallSize::default() }, now)
            else {
                break;
            };
            if level < 1.0 || flying.len() >= provider.capacity {
                books.refused += 1;
                flying.push((
                    now + STEP,
                    ticket,
                    if level < 1.0 { CallEnding::Throttled(None) } else { CallEnding::Overloaded },
                ));
                continue;
            }
            let usage =
                Usage { input: prompt_bytes / provider.bytes_per_token, ..Usage::default() };
            level -= 1.0;
            books.accepted.push((now, usage.input as f64));
            flying.push((now + provider.latency, ticket, CallEnding::Answered(usage)));
            books.most_in_flight = books.most_in_flight.max(flying.len());
        }
    }
    books
}

/// The most that was taken in any stretch of time beyond `per_second` times its length.
fn worst_excess(taken: impl Iterator<Item = (Time, f64)>, per_second: f64) -> f64 {
    let (mut debt, mut worst, mut last) = (0.0f64, 0.0f64, 0.0);
    for (at, amount) in taken {
        debt = (debt - (at - last) * per_second).max(0.0) + amount;
        (worst, last) = (worst.max(debt), at);
    }
    worst
}

fn on_endpoint() -> Limit {
    Limit { scope: "gemini".into(), ..Limit::default() }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_request_limit_is_filled_evenly_and_never_passed(rate in 2.0..100.0, latency in 0.01..0.5) {
        let limit = Limit { requests_per_minute: Some(rate * 60.0), ..on_endpoint() };
        let books = press(limit, &Provider { latency, ..ROOMY }, &[400], 60.0);
        prop_assert!(books.accepted.len() as f64 >= 0.96 * rate * 60.0);
        let excess = worst_excess(books.accepted.iter().map(|(at, _)| (*at, 1.0)), rate);
        prop_assert!(excess <= 1.01 + rate * pace::BURST_SECONDS, "{excess}");
    }

    #[test]
    fn a_token_limit_holds_whatever_the_tokenizer(
        rate in 5e3..5e4,
        bytes_per_token in 2u64..7,
        sizes in prop::collection::vec(1000u64..20_000, 1..8),
    ) {
        let limit = Limit { tokens_per_minute: Some(rate * 60.0), ..on_endpoint() };
        let books = press(limit, &Provider { bytes_per_token, ..ROOMY }, &sizes, 60.0);
        let used: f64 = books.accepted.iter().map(|(_, tokens)| tokens).sum();
        prop_assert!(used >= 0.96 * rate * 60.0, "{used}");
        prop_assert!(worst_excess(books.accepted.into_iter(), rate) <= rate + 20_000.0 / bytes_per_token as f64);
    }

    #[test]
    fn calls_in_flight_reach_a_stated_concurrency_and_stay_there(most in 1u32..50) {
        let books = press(Limit { concurrency: Some(most), ..on_endpoint() }, &ROOMY, &[400], 5.0);
        prop_assert_eq!(books.most_in_flight, most as usize);
    }

    #[test]
    fn an_unstated_limit_is_learned(rate in 5.0..80.0, sends_headers: bool) {
        let provider = Provider { requests_per_minute: rate * 60.0, sends_headers, ..ROOMY };
        let books = press(on_endpoint(), &provider, &[400], 100.0);
        let (least_used, most_refused) = if sends_headers { (0.98, 0.001) } else { (0.85, 0.05) };
        let (accepted, refused) = (books.accepted.len() as f64, books.refused as f64);
        prop_assert!(accepted >= least_used * rate * 100.0 && refused <= most_refused * accepted, "{accepted} {refused}");
    }

    #[test]
    fn concurrency_settles_at_what_a_server_can_take(capacity in 4usize..60) {
        let books = press(on_endpoint(), &Provider { capacity, ..ROOMY }, &[400], 30.0);
        let (accepted, most) = (books.accepted.len() as f64, capacity as f64 * 30.0 / 0.2);
        prop_assert!(accepted >= 0.85 * most && books.refused as f64 <= 0.1 * accepted, "{accepted} {}", books.refused);
    }
}

#[test]
fn a_429_pauses_its_model_alone_and_then_one_call_probes() {
    let mut limiter = Limiter::default();
    let (hit, other) = (limiter.route("openai/a"), limiter.route("openai/b"));
    let ticket = limiter.start(hit, CallSize::default(), 10.0).unwrap();
    limiter.finish(ticket, CallEnding::Throttled(Some(5.0)), Default::default(), 11.0);
    assert_eq!(
        [limiter.room(hit, 15.9), limiter.room(other, 15.9), limiter.room(hit, 16.0)],
        [0, 4, 1]
    );
}

#[test]
fn a_request_larger_than_a_whole_minute_never_fits() {
    let mut limiter = Limiter::default();
    let route = limiter.route("gemini/m");
    limiter.state([&Limit { tokens_per_minute: Some(1000.0), ..on_endpoint() }], 0.0);
    let mut start =
        |prompt_bytes| limiter.start(route, CallSize { prompt_bytes, ..CallSize::default() }, 1.0);
    assert!(matches!(start(8000), Err(Refusal::NeverFits { .. })));
    assert!(start(3900).is_ok());
}

#[test]
fn each_provider_counts_its_own_tokens() {
    let usage = Usage { input: 1000, cached: 900, output: 10, ..Usage::default() };
    let counts = ["openai", "azure", "anthropic", "gemini", "groq", "vllm"]
        .map(|endpoint| Limiter::default().route(&format!("{endpoint}/m")).count(&usage, 4000));
    assert_eq!(counts, [4000.0, 5000.0, 100.0, 1000.0, 110.0, 1010.0]);
}

#[test]
fn a_call_from_before_a_pause_holds_up_none_after_it() {
    let mut limiter = Limiter::default();
    let route = limiter.route("openai/m");
    let [_slow, refused] =
        [(); 2].map(|()| limiter.start(route, CallSize::default(), 10.0).unwrap());
    limiter.finish(refused, CallEnding::Throttled(Some(1.0)), Default::default(), 10.1);
    let room = [11.0, 11.2, 11.8].map(|now| {
        limiter.tick(now);
        limiter.room(route, now)
    });
    assert_eq!(room, [0, 1, 3]);
}

#[test]
fn a_stray_429_pauses_nothing_and_a_passing_overload_is_forgotten() {
    let (mut limiter, mut now) = (Limiter::default(), 10.0);
    let route = limiter.route("openai/m");
    let mut round = |first: CallEnding| {
        let tickets = std::iter::from_fn(|| limiter.start(route, CallSize::default(), now).ok());
        let tickets = Vec::from_iter(tickets.take(64));
        let (count, endings) = (
            tickets.len(),
            std::iter::once(first).chain(std::iter::repeat(CallEnding::Answered(Usage::default()))),
        );
        now += 0.5;
        tickets
            .into_iter()
            .zip(endings)
            .for_each(|(it, ending)| limiter.finish(it, ending, Default::default(), now));
        count
    };
    round(CallEnding::Overloaded);
    let recovered = (0..30).map(|_| round(CallEnding::Answered(Usage::default()))).last().unwrap();
    round(CallEnding::Throttled(Some(1.0)));
    assert!(recovered >= 48 && round(CallEnding::Failed) >= recovered, "{recovered}");
}

#[test]
fn a_new_submission_tries_a_long_pause_and_a_learned_limit_again() {
    let mut limiter = Limiter::default();
    let (route, large) =
        (limiter.route("gemini/m"), CallSize { prompt_bytes: 80_000, ..CallSize::default() });
    let ticket = limiter.start(route, large, 10.0).unwrap();
    let seen = ObservedLimits { tokens: Some(1000.0), ..Default::default() };
    limiter.finish(ticket, CallEnding::Throttled(Some(36_000.0)), seen, 11.0);
    assert!(matches!(limiter.start(route, large, 20.0), Err(Refusal::NeverFits { .. })));
    limiter.recheck(route, 20.0);
    assert!(limiter.start(route, large, 20.0).is_ok());
}
