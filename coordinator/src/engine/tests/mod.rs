//! The engine in a simulated world: under random faults, and in named situations.

mod batch_api;
mod faults;
mod grids;
mod replay;
mod scheduling;
mod shelf;
mod worker;
mod world;

/// The seeds to simulate. `scripts/simulate.sh` asks for more than `usual`, or for a range of them.
fn schedules(usual: u64) -> std::ops::Range<u64> {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let first = number("FIRST_SCHEDULE").unwrap_or(0);
    first..first + number("SCHEDULES").unwrap_or(usual)
}
