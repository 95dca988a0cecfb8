//! Results that are made again from stored replies.

use evalsweep_core::SCORING_VERSION;

use super::{
    worker::Worker,
    world::{World, grid, groups},
};

fn results(world: &World) -> usize {
    world.store.values().map(|run| run.results.len()).sum()
}

fn scored_by_the_last_release() -> World {
    let mut world = World::new(0);
    world.add_worker(Worker::new(4, &["api"]));
    world.submit_scored("run", grid(&["api/m"]), groups(20, 1), SCORING_VERSION - 1);
    world
}

#[test]
fn a_corrected_scorer_reaches_a_stored_run_with_no_call_and_no_server() {
    let mut world = scored_by_the_last_release();
    world.run_out("run");
    world.break_connection(0);
    world.nodes.clear();
    world.add_worker(Worker::new(4, &["elsewhere"]));
    world.submit("run", grid(&["api/m"]), groups(20, 1));
    world.run_out("run");
    assert_eq!(world.status("run").models[0].ok, 20);
    assert_eq!((results(&world), world.purchases.len()), (40, 20));
}

#[test]
fn a_model_that_nobody_serves_gets_as_far_as_its_stored_replies() {
    let mut world = scored_by_the_last_release();
    world.run_out("run");
    world.break_connection(0);
    world.nodes.clear();
    world.add_worker(Worker::new(4, &["elsewhere"]));
    world.submit("run", grid(&["api/m"]), groups(30, 1));
    world.run_for(30.0);
    assert_eq!((world.status("run").models[0].ok, world.purchases.len()), (20, 20));
    world.add_worker(Worker::new(4, &["api"]));
    world.run_out("run");
    assert_eq!((world.status("run").models[0].ok, world.purchases.len()), (30, 30));
}
