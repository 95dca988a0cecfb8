//! Who gets which slot, with no faults.

use evalsweep_core::{FailureKind, Limit, Price};
use evalsweep_proto::v1::{RunState, WaitReason};

use super::{
    worker::{Purchase, Worker},
    world::{World, grid, groups},
};

fn fleet(workers: usize, slots: u32) -> World {
    let mut world = World::new(0);
    (0..workers).for_each(|_| world.add_worker(Worker::new(slots, &["api"])));
    world
}

fn per_minute(scope: &str, requests: f64) -> Limit {
    Limit { scope: scope.into(), requests_per_minute: Some(requests), ..Limit::default() }
}

fn done(world: &World, run: &str) -> Vec<u64> {
    world.status(run).models.iter().map(|model| model.ok).collect()
}

#[test]
fn slow_and_throttled_models_do_not_hold_back_another() {
    let mut world = fleet(1, 8);
    world.latency = |call| if call.permit.model_id == "api/slow" { 100.0 } else { 0.3 };
    let mut grid = grid(&["api/slow", "api/throttled", "api/quick"]);
    grid.limits = vec![per_minute("api/throttled", 1.0)];
    world.submit("run", grid, groups(100, 1));
    world.run_for(20.0);
    assert_eq!(done(&world, "run"), [0, 1, 100]);
    assert_eq!(world.status("run").models[1].wait_reason(), WaitReason::Limit);
}

#[test]
fn runs_take_turns_at_a_limit_however_many_models_each_has() {
    let mut world = fleet(2, 16);
    let mut wide = grid(&["api/a", "api/b", "api/c", "api/d"]);
    wide.limits = vec![per_minute("api", 300.0)];
    world.submit("wide", wide, groups(500, 1));
    world.submit("narrow", grid(&["api/e"]), groups(500, 1));
    world.run_for(60.0);
    let [wide, narrow] = ["wide", "narrow"].map(|run| done(&world, run).iter().sum::<u64>());
    assert!(
        (290..=302).contains(&(wide + narrow)) && wide.abs_diff(narrow) <= 10,
        "{wide}, {narrow}"
    );
}

#[test]
fn gpus_load_each_model_and_its_judge_about_once_through_a_crash() {
    let models = ["gpu/a", "gpu/b", "gpu/c", "gpu/d", "gpu/judge", "gpu/unasked"];
    for gpus in 1..=3 {
        let (mut world, mut worker, mut grid) =
            (World::new(0), Worker::new(8, &models), grid(&models[..4]));
        worker.gpus = gpus;
        world.add_worker(worker);
        grid.helpers.insert(evalsweep_core::Role::Judge, super::world::model("gpu/judge"));
        world.submit("run", grid, groups(40, 2));
        world.run_for(7.0);
        world.crash_coordinator();
        world.run_out("run");
        assert_eq!((done(&world, "run"), world.purchases.len()), (vec![80; 4], 640));
        let loads = &world.nodes[0].worker.loads;
        let times = |id: &str| loads.iter().filter(|it| *it == id).count();
        assert!(
            models[..4].iter().all(|id| times(id) == 1)
                && times("gpu/judge") <= 4
                && times("gpu/unasked") == 0,
            "{loads:?}"
        );
    }
}

#[test]
fn runs_share_slots_evenly() {
    let mut world = fleet(2, 4);
    world.submit("wide", grid(&["api/a", "api/b", "api/c"]), groups(500, 1));
    world.submit("narrow", grid(&["api/e"]), groups(500, 1));
    world.run_for(30.0);
    let [wide, narrow] = ["wide", "narrow"].map(|run| done(&world, run).iter().sum::<u64>());
    assert!(wide > 200 && wide.abs_diff(narrow) <= 20, "{wide}, {narrow}");
}

#[test]
fn a_group_runs_on_one_worker_shortest_first_and_marks_only_what_is_read() {
    let (mut world, mut grid) = (fleet(3, 2), grid(&["api/a"]));
    grid.models[0].quirks.explicit_cache = true;
    world.submit("run", grid, groups(12, 4));
    world.run_out("run");
    for group in 0..12 {
        let calls: Vec<&Purchase> =
            world.purchases.iter().filter(|c| c.assign.unit / 4 == group).collect();
        for pair in calls.windows(2) {
            assert!(
                pair[0].worker == pair[1].worker && pair[0].ends <= pair[1].started,
                "{pair:?}"
            );
        }
        let marks: Vec<&[u32]> = calls.iter().map(|call| &call.assign.marks[..]).collect();
        assert_eq!(marks, [&[10][..], &[10, 20], &[20, 30], &[30]]);
    }
}

#[test]
fn under_a_tight_limit_one_group_is_finished_before_the_next_is_opened() {
    let mut world = fleet(2, 8);
    let mut grid = grid(&["api/a"]);
    grid.limits = vec![per_minute("api", 6.0)];
    world.submit("run", grid, groups(3, 4));
    world.run_out("run");
    assert!(world.purchases.iter().map(|call| call.assign.unit).eq(0..12));
}

#[test]
fn further_seeds_wait_for_the_first_and_then_run_together() {
    let mut world = fleet(1, 8);
    let mut grid = grid(&["api/a"]);
    grid.seeds = vec![0, 1, 2, 3];
    world.submit("run", grid, groups(1, 1));
    world.run_out("run");
    let [first, rest @ ..] = &world.purchases[..] else { panic!("no calls") };
    assert!(
        rest.len() == 3 && rest.iter().all(|c| c.started >= first.ends && c.started < rest[0].ends)
    );
}

#[test]
fn an_idle_worker_takes_over_the_rest_of_a_slow_workers_group() {
    let mut world = fleet(2, 1);
    world.nodes[0].worker.slowness = 100.0;
    let mut grid = grid(&["api/a"]);
    grid.seeds = (0..8).collect();
    world.submit("run", grid, groups(1, 1));
    let seconds = world.run_out("run");
    assert!(seconds < 65.0, "{seconds} s; the slow worker alone needs 240");
}

#[test]
fn when_the_budget_falls_short_models_advance_together() {
    let mut world = fleet(1, 16);
    world.latency = |call| if call.permit.model_id == "api/slow" { 3.0 } else { 0.1 };
    let mut grid = grid(&["api/slow", "api/quick"]);
    grid.models
        .iter_mut()
        .for_each(|model| model.price = Some(Price { input: 1000.0, ..Price::default() }));
    grid.budget_usd = Some(100.0);
    world.submit("run", grid.clone(), groups(200, 1));
    world.run_for(2.0);
    let waits = Vec::from_iter(world.status("run").models.iter().map(|model| model.wait_reason()));
    assert_eq!(waits, [WaitReason::None, WaitReason::Others]);
    world.run_out("run");
    let counts = done(&world, "run");
    assert!(
        counts[0].abs_diff(counts[1]) <= 3 && (96..=100).contains(&(counts[0] + counts[1])),
        "{counts:?}"
    );
    assert_eq!(world.status("run").models[0].wait_reason(), WaitReason::Budget);

    grid.budget_usd = Some(1000.0);
    world.submit("run", grid, groups(200, 1));
    world.run_out("run");
    assert_eq!((done(&world, "run"), world.purchases.len()), (vec![200, 200], 400));
}

#[test]
fn a_key_refused_on_one_worker_takes_out_only_that_worker() {
    let mut world = fleet(2, 4);
    world.failure = |call| (call.worker == 1).then_some(FailureKind::Misconfigured);
    world.submit("run", grid(&["api/a"]), groups(50, 1));
    world.run_out("run");
    assert_eq!(done(&world, "run"), [50]);
    assert!(world.purchases.iter().filter(|call| call.worker == 1).count() <= 4);
}

#[test]
fn an_empty_account_stops_its_model_until_the_run_is_submitted_again() {
    let mut world = fleet(3, 4);
    world.failure = |call| (call.permit.model_id == "api/a").then_some(FailureKind::NoCredit);
    world.submit("run", grid(&["api/a", "api/b"]), groups(30, 1));
    world.run_out("run");
    let status = world.status("run");
    assert_eq!(
        (status.state(), status.models[0].wait_reason()),
        (RunState::Stopped, WaitReason::Refused)
    );
    assert_eq!(done(&world, "run"), [0, 30]);

    world.failure = |_| None;
    world.submit("run", grid(&["api/a", "api/b"]), groups(30, 1));
    world.run_out("run");
    assert_eq!(done(&world, "run"), [30, 30]);
}

#[test]
fn a_cancelled_run_keeps_its_calls_in_flight_and_resumes() {
    let mut world = fleet(1, 4);
    world.submit("run", grid(&["api/a"]), groups(30, 1));
    world.run_for(1.0);
    assert!(world.engine.delete("run", world.now).is_err());
    world.engine.cancel("run", world.now).unwrap();
    world.run_for(1.0);
    let bought = world.purchases.len();
    world.run_for(5.0);
    assert!(bought < 30 && bought == world.purchases.len());
    world.submit("run", grid(&["api/a"]), groups(30, 1));
    world.run_out("run");
    assert_eq!((done(&world, "run"), world.purchases.len()), (vec![30], 30));
}

#[test]
fn a_pause_holds_a_judge_and_follows_its_model_through_an_edit() {
    let (mut world, mut grid) = (fleet(1, 4), grid(&["api/a", "api/b"]));
    grid.models[0].name = "first".into();
    grid.helpers.insert(evalsweep_core::Role::Judge, super::world::model("api/a"));
    world.submit("run", grid.clone(), groups(10, 1));
    world.engine.pause("run", &["first".into()], false, world.now).unwrap();
    world.run_for(10.0);
    grid.models[0].name = "renamed".into();
    world.submit("run", grid.clone(), groups(10, 1));
    world.run_for(10.0);
    assert!(world.purchases.iter().map(|call| &*call.permit.model_id).eq(["api/b"; 10]));
    assert!(world.status("run").cells.iter().all(|it| it.wait_reason() == WaitReason::Paused));

    world.engine.pause("run", &[], false, world.now).unwrap();
    grid.models.push(super::world::model("api/added"));
    world.submit("run", grid, groups(10, 1));
    world.run_for(10.0);
    assert_eq!(world.purchases.len(), 10);
    world.engine.pause("run", &[], true, world.now).unwrap();
    world.run_out("run");
    assert_eq!((done(&world, "run"), world.purchases.len()), (vec![10; 3], 60));
}

/// Both models' units need the same summaries, so one of each pair waits for the other's call.
#[test]
fn a_unit_that_is_dear_to_restart_waits_in_place_and_is_never_batched() {
    let starts = |in_place| {
        let mut world = World::new(0);
        let mut worker = Worker::new(16, &["api"]);
        worker.in_place = in_place;
        world.add_worker(worker);
        let mut grid = grid(&["api/a", "api/b"]);
        grid.models[0].batch = true;
        grid.helpers.insert(evalsweep_core::Role::Summarizer, super::world::model("api/digest"));
        world.submit("run", grid, groups(10, 1));
        world.run_out("run");
        assert_eq!(world.status("run").state(), RunState::Finished);
        (world.nodes[0].worker.started, world.purchases.len())
    };
    assert_eq!(starts(true), (20, 30));
    assert!(starts(false).0 > 20);
}

#[test]
fn a_run_that_runs_out_of_budget_as_it_is_paused_says_that_the_budget_stopped_it() {
    let mut world = World::new(0);
    world.add_worker(Worker::new(1, &["api"]));
    let mut grid = grid(&["api/a", "elsewhere/b"]);
    grid.budget_usd = Some(6.0);
    grid.models[0].price = Some(evalsweep_core::Price { input: 1000.0, ..Default::default() });
    world.submit("run", grid, groups(20, 1));
    world.run_for(30.0);
    world.engine.pause("run", &[], false, world.now).unwrap();
    let reasons = Vec::from_iter(world.status("run").cells.iter().map(|cell| cell.wait_reason()));
    assert_eq!(reasons, [WaitReason::Budget, WaitReason::Paused]);
}
