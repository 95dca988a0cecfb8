//! Crashes, delays and repeats on seeded schedules.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use evalsweep_grid::{Price, Role};
use evalsweep_proto::v1::{RunState, report::Kind};
use rand::RngExt;

use super::{
    worker::Worker,
    world::{LEASE, World, grid, groups, model},
};

const SCHEDULES: u64 = 1000;

/// The calls that a worker would take with it if it died now.
fn unstored(worker: &Worker) -> impl Iterator<Item = Bytes> {
    let answered = worker.unacknowledged.iter().filter_map(|(_, kind)| match kind {
        Kind::Answered(answered) => answered.permit.as_ref(),
        _ => None,
    });
    worker.calls.iter().map(|call| &call.permit).chain(answered).map(|permit| permit.key.clone())
}

/// Each call costs $1, and reserves about $4.
fn schedule(seed: u64, budget_usd: Option<f64>) -> (World, BTreeSet<(u64, Bytes)>) {
    let mut world = World::new(seed);
    world.lag = 0.25;
    world.add_worker(Worker::new(3, &["api"]));
    world.add_worker(Worker::new(2, &["api", "gpu"]));
    world.add_worker(Worker::new(2, &["gpu"]));
    let mut grid = grid(&["api/a", "gpu/b"]);
    grid.helpers =
        [(Role::Summarizer, model("api/digest")), (Role::Judge, model("api/judge"))].into();
    grid.budget_usd = budget_usd;
    for model in grid.models.iter_mut().chain(grid.helpers.values_mut()) {
        model.price = Some(Price { input: 1000.0, ..Price::default() });
    }
    world.submit("run", grid.clone(), groups(3, 2));

    // Purchases, by worker and key, that a fault may cause to be made again.
    let (mut forfeit, mut taken_for_dead) = (BTreeSet::new(), BTreeSet::new());
    let mut losses = 0;
    for _ in 0..6 {
        let calm = world.rng.random_range(0.0..1.2);
        world.run_for(calm);
        let index = world.rng.random_range(0..world.nodes.len());
        match world.rng.random_range(0..5) {
            0 => world.crash_coordinator(),
            1 => world.break_connection(index),
            2 => world.submit("run", grid.clone(), groups(3, 2)),
            // A fourth death would rightly make an error of a unit that saw them all.
            _ if losses == 3 => {}
            3 => {
                let dead = world.kill_worker(index);
                forfeit.extend(unstored(&dead).map(|key| (dead.id, key)));
                losses += 1;
            }
            _ => {
                world.nodes[index].away_until = world.now + 2.0 * LEASE;
                taken_for_dead.insert(world.nodes[index].worker.id);
                losses += 1;
            }
        }
    }
    world.run_out("run");
    world.run_for(3.0 * LEASE);
    let of_absent = world.purchases.iter().filter(|call| taken_for_dead.contains(&call.worker));
    forfeit.extend(of_absent.map(|call| (call.worker, call.permit.key.clone())));
    (world, forfeit)
}

#[test]
fn no_result_is_lost_and_only_calls_on_lost_workers_are_paid_twice() {
    let mut repeated = 0;
    for seed in 0..SCHEDULES {
        let (mut world, forfeit) = schedule(seed, None);
        world.crash_coordinator();
        let status = world.status("run");
        assert_eq!(status.state(), RunState::Finished, "seed {seed}");
        assert!(status.models.iter().all(|model| model.ok == 6), "seed {seed}: {status:?}");

        let mut excused: BTreeMap<_, Vec<bool>> = BTreeMap::new();
        for call in &world.purchases {
            let key = call.permit.key.clone();
            excused.entry(key.clone()).or_default().push(forfeit.contains(&(call.worker, key)));
        }
        assert_eq!(excused.len(), 6 + 12 + 12, "seed {seed}: summaries, replies and verdicts");
        for purchases in excused.values() {
            assert!(
                purchases.iter().filter(|excused| !**excused).count() <= 1,
                "seed {seed}: paid twice"
            );
        }
        let booked: u64 = status.spending.iter().map(|spent| spent.calls).sum();
        assert!(
            (30..=world.purchases.len() as u64).contains(&booked),
            "seed {seed}: booked {booked}"
        );
        repeated += world.purchases.len() - 30;
    }
    assert!(repeated > 0, "the faults never struck a call");
}

#[test]
fn a_budget_is_never_passed() {
    for seed in 0..SCHEDULES / 4 {
        let (world, _) = schedule(seed, Some(20.0));
        assert_eq!(world.status("run").state(), RunState::Stopped, "seed {seed}");
        assert!(world.purchases.len() <= 20, "seed {seed}: ${}", world.purchases.len());
    }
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
