//! Runs that have ended and left the engine's memory.

use super::{
    worker::Worker,
    world::{LEASE, World, grid, groups},
};

#[test]
fn a_finished_run_is_shelved_with_its_status_and_resumes_with_no_call() {
    let mut world = World::new(0);
    world.add_worker(Worker::new(4, &["api"]));
    world.submit("run", grid(&["api/m"]), groups(10, 1));
    world.run_out("run");
    let finished = world.status("run");
    world.run_for(2.0 * LEASE);
    assert_eq!(world.status("run"), finished);
    assert!(world.unshelve("run"));
    assert_eq!(world.status("run"), finished);

    world.run_for(2.0 * LEASE);
    world.submit("run", grid(&["api/m"]), groups(12, 1));
    world.run_out("run");
    assert_eq!((world.status("run").models[0].ok, world.purchases.len()), (12, 12));
}

#[test]
fn a_reply_that_comes_after_its_run_was_shelved_is_stored() {
    for coordinator_restarts in [false, true] {
        let mut world = World::new(0);
        world.latency = |_| 3.0;
        world.add_worker(Worker::new(4, &["api"]));
        world.submit("run", grid(&["api/m"]), groups(4, 1));
        world.run_for(1.0);
        world.engine.cancel("run", world.now).unwrap();
        world.nodes[0].away_until = world.now + 5.0 * LEASE;
        world.run_for(4.0 * LEASE);
        if coordinator_restarts {
            world.crash_coordinator();
        }
        assert!(world.engine.reach_for("run", world.now).is_some());
        world.run_for(3.0 * LEASE);
        assert_eq!(world.status("run").spending[0].calls, 4);
    }
}

#[test]
fn a_deleted_run_leaves_nothing_in_the_limiter() {
    let mut world = World::new(0);
    world.add_worker(Worker::new(4, &["api"]));
    world.submit("kept", grid(&["api/a"]), groups(2, 1));
    world.submit("gone", grid(&["api/a", "api/b"]), groups(2, 1));
    world.run_for(5.0 * LEASE);
    world.unshelve("gone");
    world.engine.delete("gone", world.now).unwrap();
    let gates = world.engine.view(world.now).limiter.readings().map(|gate| gate.scope);
    assert_eq!(Vec::from_iter(gates), ["api", "api/a"]);
}
