//! Grids that are drawn at random, so that the scheduler meets its features in every combination.
//!
//! Each schedule checks that the run ends, that a cell which stands still says why in its status,
//! that nothing is paid twice or past the budget, and that a paused model is not called.

use std::collections::{BTreeMap, BTreeSet};

use evalsweep_core::{
    Cell, Digest, FailureKind, Grid, Hasher, HistoryUse, Label, Limit, ModeFit, Model, Price, Role,
    RunSpec, Stopping,
};
use evalsweep_proto::v1::{RunState, RunStatus, WaitReason};
use evalsweep_stats::stopping::Grain;
use rand::{RngExt, seq::IndexedRandom};

use super::{
    schedules,
    worker::{Purchase, Worker},
    world::{LEASE, World, grid, model, salted_groups},
};
use crate::Time;

const RUN: &str = "run";
/// The server refuses every call of a tested model at this temperature.
const REFUSED_TEMPERATURE: f64 = 9.0;
/// A run may stand still for this long with no cause, as while messages are on their way.
const GRACE_SECONDS: f64 = 2.0 * LEASE;
const LONGEST_RUN_SECONDS: f64 = 1500.0;

fn dice(hasher: &mut Hasher) -> f64 {
    (hasher.finish().number() % 1000) as f64 / 1000.0
}

/// Each cell has an ability of its own, so cells stop at different looks.
fn score(cell: &Cell, item: &[u8]) -> f32 {
    let mut of_cell = Hasher::new(&cell.model.name);
    of_cell.text(&cell.mode.to_string()).text(&cell.dataset.name);
    let ability = dice(&mut of_cell.clone());
    f32::from(dice(of_cell.digest(Digest::of(item))) < ability)
}

/// Cells differ in pace, and one call in fifty straggles.
fn latency(call: &Purchase) -> f64 {
    let pace = dice(Hasher::new("pace").number(call.assign.cell.into()));
    let straggles = Digest::of(&call.permit.key).number().is_multiple_of(50);
    0.05 + 0.4 * pace + if straggles { 3.0 } else { 0.0 }
}

fn refusal(call: &Purchase) -> Option<FailureKind> {
    let is_tested = call.permit.role == Role::Tested.to_string();
    (is_tested && call.temperature == Some(REFUSED_TEMPERATURE))
        .then_some(FailureKind::Misconfigured)
}

fn draw_models(world: &mut World) -> Vec<Model> {
    let rng = &mut world.rng;
    let sweeps: [&[f64]; 5] =
        [&[0.0], &[0.0], &[0.0, 1.0], &[0.0, REFUSED_TEMPERATURE], &[REFUSED_TEMPERATURE, 0.0]];
    let (temperatures, mut models) = (sweeps.choose(rng).unwrap(), Vec::new());
    for id in ["api/a", "gpu/b", "api/c"].into_iter().take(rng.random_range(1..=3)) {
        let batch = id.starts_with("api") && rng.random_bool(0.15);
        for &temperature in temperatures.iter().filter(|it| !batch || **it != REFUSED_TEMPERATURE) {
            let mut variant = Model { batch, ..model(id) };
            variant.settings.temperature = Some(temperature);
            let label = Label::Text(temperature.to_string());
            variant.sweep.insert("temperature".into(), label);
            models.push(variant);
        }
    }
    models
}

fn draw_spec(world: &mut World) -> RunSpec {
    let models = draw_models(world);
    let rng = &mut world.rng;
    let modes = ["raw", "none", "summary"].into_iter().take(rng.random_range(1..=3));
    let mut grid = Grid {
        models,
        context_modes: modes.map(|mode| mode.parse().unwrap()).collect(),
        seeds: (0..*[1, 1, 2].choose(rng).unwrap()).collect(),
        // The judge may be a tested model too.
        helpers: [
            (Role::Summarizer, model("api/digest")),
            (Role::Judge, model(["api/judge", "api/a", "gpu/b"].choose(rng).unwrap())),
        ]
        .into(),
        budget_usd: rng.random_bool(0.25).then(|| rng.random_range(20.0..600.0)),
        no_prefix_order: rng.random_bool(0.1),
        stopping: Stopping {
            precision: rng.random_bool(0.2).then(|| rng.random_range(1.5..8.0)),
            best: rng.random_bool(0.2).then_some(1),
            margin: Some(rng.random_range(1.0..10.0)),
        },
        ..grid(&[])
    };
    if grid.models.len() * grid.context_modes.len() == 1 {
        grid.stopping.best = None;
    }
    if rng.random_bool(0.15) {
        let concurrency = Some(rng.random_range(8..24));
        grid.limits.push(Limit { scope: "api".into(), concurrency, ..Limit::default() });
    }
    // Each call costs $1, or half in a batch.
    for model in grid.models.iter_mut().chain(grid.helpers.values_mut()) {
        model.price = Some(Price { input: 1000.0, ..Price::default() });
    }
    let dataset = |salt: u8| {
        let rng = &mut world.rng;
        let (size, is_judged) = (*[1, 4, 8].choose(rng).unwrap(), rng.random_bool(0.25));
        // A stopping rule first looks after 100 items. Without a rule, few items show as much.
        let items = if grid.stopping.is_set() { rng.random_range(130..300) } else { 24 };
        let fit = |mode: &evalsweep_core::ContextMode| {
            let (helper, history) = match &*mode.to_string() {
                "raw" => (None, HistoryUse::Prefix),
                "none" => (None, HistoryUse::Unseen),
                _ => (Some(Role::Summarizer), HistoryUse::Unshared),
            };
            let helpers = helper.into_iter().chain(is_judged.then_some(Role::Judge)).collect();
            ModeFit { helpers, history, is_absent: false }
        };
        let manifest = salted_groups(items / size, size, salt);
        let mut dataset = world.upload(&format!("data-{salt}"), manifest);
        dataset.sampling.grain =
            [Grain::Clusters, Grain::Items, Grain::Prefixes][items as usize % 3];
        (dataset, grid.context_modes.iter().map(fit).collect())
    };
    let count = if grid.models.len() * grid.context_modes.len() > 6 { 1 } else { 2 };
    let datasets = (0..count).map(dataset).collect();
    if world.rng.random_bool(0.2) {
        grid.dataset_seeds.insert("data-1".into(), vec![5, 6]);
    }
    RunSpec::new(grid, datasets).unwrap()
}

/// What the user and the machines do to a run, and what must hold meanwhile.
#[derive(Default)]
struct Watch {
    /// The paused model, since when, and until when.
    pause: Option<(String, Time, Time)>,
    /// By cell: since when it has waited for its turn with nothing running.
    unexplained: BTreeMap<usize, Time>,
}

impl Watch {
    fn disturb(&mut self, world: &mut World, spec: &RunSpec) {
        match world.rng.random_range(0..40) {
            0 | 1 if self.pause.is_none() => {
                let id = spec.grid.models.choose(&mut world.rng).unwrap().id.clone();
                world.engine.pause(RUN, std::slice::from_ref(&id), false, world.now).unwrap();
                world.flush();
                self.pause = Some((id, world.now, world.now + world.rng.random_range(2.0..15.0)));
            }
            2 => world.submit_spec(RUN, spec.clone()),
            3 => world.crash_coordinator(),
            4 => world.break_connection(0),
            _ => {}
        }
    }

    fn check_pause(&mut self, world: &mut World, seed: u64) {
        let Some((id, since, _)) = self.pause.take_if(|(.., until)| world.now > *until) else {
            return;
        };
        // A permit that was on its way is still used.
        let mut late = world.purchases.iter().filter(|call| call.started > since + 1.5);
        assert!(late.all(|call| call.permit.model_id != id), "seed {seed}: {id} was paused");
        world.engine.pause(RUN, &[], true, world.now).unwrap();
        world.flush();
    }

    /// "Its turn" is no reason while nothing else is running either.
    fn check_reasons(&mut self, status: &RunStatus, now: Time, seed: u64) {
        let is_idle = status.cells.iter().all(|cell| cell.running == 0);
        for (index, cell) in status.cells.iter().enumerate() {
            let is_waiting = cell.remaining > 0 && cell.running == 0;
            assert!(
                !is_waiting || !cell.reason.is_empty(),
                "seed {seed}: no reason in {status:#?}"
            );
            if is_waiting && is_idle && cell.wait_reason() == WaitReason::Turn {
                let since = *self.unexplained.entry(index).or_insert(now);
                assert!(now - since < GRACE_SECONDS, "seed {seed}: no true reason in {status:#?}");
            } else {
                self.unexplained.remove(&index);
            }
        }
    }
}

fn check(seed: u64) {
    let mut world = World::new(seed);
    (world.score, world.latency, world.failure, world.lag) = (score, latency, refusal, 0.1);
    let spec = draw_spec(&mut world);
    for scopes in [&["api", "gpu"][..], &["api"], &["gpu"]].into_iter().take(1 + seed as usize % 3)
    {
        let slots = world.rng.random_range(8..48);
        world.add_worker(Worker::new(slots, scopes));
    }
    world.submit_spec(RUN, spec.clone());
    let (mut watch, started) = (Watch::default(), world.now);
    while world.engine.view(world.now).is_running(RUN) {
        let status = world.status(RUN);
        assert!(world.now - started < LONGEST_RUN_SECONDS, "seed {seed}: no end to {status:#?}");
        watch.check_reasons(&status, world.now, seed);
        watch.check_pause(&mut world, seed);
        if world.engine.view(world.now).is_running(RUN) && world.now - started < 60.0 {
            watch.disturb(&mut world, &spec);
        }
        world.run_for(0.5);
    }
    world.run_for(5.0);
    check_bill(&world, &spec, seed);
    check_ending(&world.status(RUN), &spec, seed);
}

fn check_bill(world: &World, spec: &RunSpec, seed: u64) {
    let live = world.purchases.iter().filter(|call| refusal(call).is_none());
    let batched = world.batch_api.batches.iter().flat_map(|batch| &batch.keys);
    let bill = Vec::from_iter(
        live.map(|call| (&call.permit.key, 1.0)).chain(batched.map(|key| (key, 0.5))),
    );
    let distinct = BTreeSet::from_iter(bill.iter().map(|(key, _)| key));
    assert_eq!(distinct.len(), bill.len(), "seed {seed}: paid twice");
    let usd: f64 = bill.iter().map(|(_, usd)| usd).sum();
    assert!(spec.grid.budget_usd.is_none_or(|budget| usd <= budget), "seed {seed}: ${usd}");
}

/// Only a refusal or the budget may leave a cell unfinished, or a race that waits for such a cell.
fn check_ending(status: &RunStatus, spec: &RunSpec, seed: u64) {
    let is_refused = |cell: &Cell| cell.model.settings.temperature == Some(REFUSED_TEMPERATURE);
    let is_short = status.cells.iter().any(|cell| cell.wait_reason() == WaitReason::Budget);
    let is_held_up = spec.grid.stopping.best.is_some() && spec.cells.iter().any(is_refused);
    for (cell, shown) in spec.cells.iter().zip(&status.cells) {
        assert!(
            shown.scored + shown.skipped == shown.planned
                || is_refused(cell)
                || is_short
                || is_held_up,
            "seed {seed}: {shown:#?} is unfinished in {status:#?}"
        );
    }
    let is_whole = status.cells.iter().all(|cell| cell.scored + cell.skipped == cell.planned);
    assert_eq!(status.state() == RunState::Finished, is_whole, "seed {seed}: {status:#?}");
}

#[test]
fn in_every_schedule_a_random_grid_ends_and_says_what_it_waits_for() {
    schedules(60).for_each(check);
}

/// Two datasets in two modes under a rule, with no fault. The cells of one model differ in pace, so
/// one is released for its next look while another has shards open further on.
#[test]
fn a_cell_that_is_released_behind_its_models_other_cells_still_runs() {
    for (seed, (precision, best)) in
        (0..20).zip([(Some(2.0), None), (None, Some(1))].into_iter().cycle())
    {
        let mut world = World::new(seed);
        (world.score, world.latency, world.lag) = (score, latency, 0.1);
        world.add_worker(Worker::new(8 + seed as u32, &["api"]));
        let mut grid = grid(&["api/a", "api/c"]);
        grid.context_modes.push("none".parse().unwrap());
        grid.stopping = Stopping { precision, best, margin: Some(1.0) };
        let fits = [HistoryUse::Prefix, HistoryUse::Unseen]
            .map(|history| ModeFit { history, ..ModeFit::default() });
        let datasets = [(0, 200), (1, 70)].map(|(salt, groups)| {
            (world.upload(&format!("data-{salt}"), salted_groups(groups, 4, salt)), fits.to_vec())
        });
        world.submit_spec(RUN, RunSpec::new(grid, datasets.into()).unwrap());
        world.run_out(RUN);
        assert_eq!(world.status(RUN).state(), RunState::Finished, "seed {seed}");
    }
}

/// Format 3 drew whole clusters. Where they are even, such a run has all that it needs.
#[test]
fn a_run_that_stopped_on_whole_clusters_buys_nothing_when_it_is_submitted_again() {
    let mut world = World::new(1);
    world.score = score;
    world.add_worker(Worker::new(8, &["api"]));
    let grid = Grid {
        stopping: Stopping { precision: Some(7.0), ..Stopping::default() },
        ..grid(&["api/a"])
    };
    let mut dataset = world.upload("data", salted_groups(200, 4, 0));
    let bought = [Grain::Clusters, Grain::Items, Grain::Items].map(|grain| {
        dataset.sampling.grain = grain;
        let datasets = vec![(dataset.clone(), vec![ModeFit::default()])];
        world.submit_spec(RUN, RunSpec::new(grid.clone(), datasets).unwrap());
        world.run_out(RUN);
        world.purchases.len()
    });
    assert!(bought[0] < 400 && bought[0] == bought[2], "{bought:?}");
}
