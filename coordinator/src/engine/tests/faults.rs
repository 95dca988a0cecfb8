//! Crashes, delays and repeats on seeded schedules.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use evalsweep_core::{Digest, FailureKind, Price, Role};
use evalsweep_proto::v1::{RunState, report::Kind};
use rand::RngExt;

use super::{
    worker::{Purchase, Worker},
    world::{LEASE, World, grid, groups, model},
};

const RUNS: [&str; 2] = ["live", "batched"];
const BUDGET_USD: f64 = 20.0;

/// A purchase: its worker, run and key.
type Named = (u64, u64, Bytes);

fn named(call: &Purchase) -> Named {
    (call.worker, call.permit.run, call.permit.key.clone())
}

/// The calls that a worker takes with it when it dies.
fn unstored(worker: Worker) -> impl Iterator<Item = Named> {
    let answered = worker.outbox.acknowledge(u64::MAX).into_iter().filter_map(|kind| match kind {
        Kind::Answered(answered) => answered.permit,
        _ => None,
    });
    let permits = worker.calls.into_iter().map(|call| call.permit).chain(answered);
    permits.map(move |permit| (worker.id, permit.run, permit.key))
}

/// One call in eight is throttled, turned away or failed, or times out and is billed all the same.
fn mishap(call: &Purchase) -> Option<FailureKind> {
    let dice = Digest::of(&[&call.permit.key[..], &call.started.to_le_bytes()].concat()).number();
    let kinds = [
        FailureKind::Throttled,
        FailureKind::Overloaded,
        FailureKind::Unavailable,
        FailureKind::TimedOut,
    ];
    kinds.get(dice as usize % 32).copied()
}

fn submit(world: &mut World, run: &str, budget_usd: Option<f64>) {
    let mut grid = grid(&["api/a", "gpu/b"]);
    grid.helpers =
        [(Role::Summarizer, model("api/digest")), (Role::Judge, model("api/judge"))].into();
    (grid.budget_usd, grid.retries, grid.models[0].batch) = (budget_usd, 50, run == "batched");
    // Each call costs $1, or half in a batch, and reserves about four times that.
    for model in grid.models.iter_mut().chain(grid.helpers.values_mut()) {
        model.price = Some(Price { input: 1000.0, ..Price::default() });
    }
    world.submit(run, grid, groups(3, 2));
}

/// Returns the purchases that a fault may cause to be made again.
fn schedule(seed: u64, budget_usd: Option<f64>) -> (World, BTreeSet<Named>) {
    let mut world = World::new(seed);
    world.lag = 0.25;
    if seed % 2 == 1 {
        (world.failure, world.batch_api.mishaps, world.batch_api.queue) = (mishap, 0.2, Some(4));
    }
    for (slots, scopes) in [(3, &["api"][..]), (2, &["api", "gpu"]), (2, &["gpu"])] {
        let mut worker = Worker::new(slots, scopes);
        worker.in_place = world.rng.random_bool(0.25);
        world.add_worker(worker);
    }
    RUNS.iter().for_each(|run| submit(&mut world, run, budget_usd));

    let (mut forfeit, mut taken_for_dead) = (BTreeSet::new(), BTreeSet::new());
    let mut losses = 0;
    for _ in 0..6 {
        let calm = world.rng.random_range(0.0..2.4);
        world.run_for(calm);
        let index = world.rng.random_range(0..world.nodes.len());
        match world.rng.random_range(0..5) {
            0 if world.rng.random() => world.take_over(),
            0 => world.crash_coordinator(),
            1 => world.break_connection(index),
            2 => submit(&mut world, RUNS[index % 2], budget_usd),
            // A fourth death would rightly make an error of a unit that saw them all.
            _ if losses == 3 => {}
            3 => {
                forfeit.extend(unstored(world.kill_worker(index)));
                losses += 1;
            }
            _ => {
                world.nodes[index].away_until = world.now + 2.0 * LEASE;
                taken_for_dead.insert(world.nodes[index].worker.id);
                losses += 1;
            }
        }
    }
    RUNS.iter().for_each(|run| _ = world.run_out(run));
    world.run_for(3.0 * LEASE);
    // A worker that returns may bring the result that its run had stopped for, and so restart it.
    RUNS.iter().for_each(|run| _ = world.run_out(run));
    forfeit
        .extend(world.purchases.iter().filter(|it| taken_for_dead.contains(&it.worker)).map(named));
    (world, forfeit)
}

/// Returns how many calls were bought again, each with an excuse.
fn check(seed: u64) -> usize {
    let budget_usd = (seed % 8 >= 6).then_some(BUDGET_USD);
    let (mut world, forfeit) = schedule(seed, budget_usd);
    let (mut excused, mut bills) = (BTreeMap::<_, Vec<bool>>::new(), BTreeMap::<_, f64>::new());
    let mut bill = |run, key: &Bytes, usd, is_excused| {
        excused.entry((run, key.clone())).or_default().push(is_excused);
        *bills.entry(run).or_default() += usd;
    };
    for call in &world.purchases {
        match (world.failure)(call) {
            None => bill(call.permit.run, &call.permit.key, 1.0, forfeit.contains(&named(call))),
            Some(FailureKind::TimedOut) => bill(call.permit.run, &call.permit.key, 1.0, true),
            Some(_) => {}
        }
    }
    for batch in world.batch_api.batches.iter().filter(|batch| batch.fits) {
        batch.keys.iter().for_each(|key| bill(batch.run, key, 0.5, batch.is_deleted));
    }
    let is_once =
        |purchases: &Vec<bool>| purchases.iter().filter(|excused| !**excused).count() <= 1;
    assert!(excused.values().all(is_once), "seed {seed}: paid twice");
    if budget_usd.is_some() {
        assert!(bills.values().all(|usd| *usd <= BUDGET_USD), "seed {seed}: {bills:?}");
        assert!(
            RUNS.iter().all(|run| world.status(run).state() == RunState::Stopped),
            "seed {seed}"
        );
    } else {
        world.crash_coordinator();
        for status in RUNS.map(|run| world.status(run)) {
            assert!(status.models.iter().all(|model| model.ok == 6), "seed {seed}: {status:?}");
            assert!(
                status.spending.iter().map(|it| it.calls).sum::<u64>() >= 30,
                "seed {seed}: not booked"
            );
        }
        assert_eq!(
            excused.len(),
            2 * (6 + 12 + 12),
            "seed {seed}: summaries, replies and verdicts"
        );
    }
    excused.values().map(|purchases| purchases.len() - 1).sum()
}

#[test]
fn in_every_schedule_runs_end_within_budget_and_only_lost_calls_are_paid_twice() {
    let repeated: usize = super::schedules(600).map(check).sum();
    println!("{repeated} calls bought again after a loss");
    assert!(repeated > 0, "the faults never struck a call");
}

#[test]
fn a_unit_whose_replays_keep_diverging_becomes_an_error() {
    let mut world = World::new(0);
    world.add_worker(Worker::new(2, &["api"]));
    let mut grid = grid(&["api/a"]);
    grid.models[0].batch = true;
    world.submit("run", grid, groups(1, 1));
    while world.engine.view(world.now).is_running("run") {
        world.nodes[0].worker.whim += 1;
        world.step();
        assert!(world.batch_api.batches.len() <= 3);
    }
    assert!(world.status("run").models[0].last_error.contains("each time it is replayed"));
}

#[test]
fn a_sick_workers_units_move_to_a_healthy_one() {
    let mut world = World::new(0);
    (0..2).for_each(|_| world.add_worker(Worker::new(4, &["gpu"])));
    world.failure = |call| (call.worker == 1).then_some(FailureKind::Unavailable);
    world.submit("run", grid(&["gpu/a"]), groups(40, 1));
    world.run_out("run");
    assert!(world.purchases.iter().filter(|call| call.worker == 1).count() < 12);
}

#[test]
fn one_runs_bad_setting_stops_no_other_run_of_the_model() {
    let mut world = World::new(0);
    world.add_worker(Worker::new(4, &["api"]));
    world.failure = |call| (call.assign.seed == 1).then_some(FailureKind::Misconfigured);
    let mut bad = evalsweep_core::Grid { seeds: vec![1], ..grid(&["api/a"]) };
    bad.models[0].settings.thinking_budget = Some(2000);
    world.submit("good", grid(&["api/a"]), groups(40, 1));
    world.submit("bad", bad, groups(40, 1));
    world.run_out("good");
    assert_eq!(
        (world.status("good").models[0].ok, world.status("bad").state()),
        (40, RunState::Stopped)
    );
}

#[test]
fn a_unit_that_keeps_killing_workers_becomes_the_only_error() {
    let mut world = World::new(0);
    world.add_worker(Worker::new(8, &["api"]));
    world.submit("run", grid(&["api/a"]), groups(40, 1));
    while world.engine.view(world.now).is_running("run") {
        world.step();
        if world.nodes[0].worker.calls.iter().any(|call| call.assign.unit == 2) {
            world.kill_worker(0);
        }
    }
    let status = &world.status("run").models[0];
    assert_eq!((status.ok, status.errors), (39, 1));
    assert!(status.last_error.contains("4 workers died"));
}

#[test]
fn nothing_starts_after_a_restart_until_earlier_workers_are_back_or_overdue() {
    let mut world = World::new(0);
    (0..2).for_each(|_| world.add_worker(Worker::new(2, &["api"])));
    world.submit("run", grid(&["api/a"]), groups(40, 1));
    world.run_for(1.0);
    world.crash_coordinator();
    world.nodes[0].away_until = f64::INFINITY;
    let before = world.purchases.len();
    world.run_for(LEASE * 0.9);
    assert_eq!(world.purchases.len(), before);
    world.run_out("run");
    assert_eq!(world.status("run").models[0].ok, 40);
}
