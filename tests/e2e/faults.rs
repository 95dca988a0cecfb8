//! Real processes killed, frozen and replaced.

use evalsweep_testkit::{Process, free_address, provider::Provider, wait_until};

use crate::lab::{Fleet, Lab, get};

/// Long enough that a busy machine does not make a live worker look dead.
const SHORT_LEASE: &str = "--lease-seconds 5";

/// Starts a worker with four slots and a client, and stops with 20 calls answered and 4 in flight.
fn midway(fleet: &Fleet, provider: &Provider) -> (Process, Process) {
    provider.hold_after(20);
    let started = (fleet.worker(provider, "--concurrency 4"), fleet.submit());
    wait_until("four held calls", || provider.count() == 24);
    started
}

#[test]
fn replies_that_arrive_while_the_coordinator_is_dead_are_kept() {
    let (lab, provider) = (Lab::with_items(50), Provider::start());
    let mut fleet = Fleet::start(&lab, "");
    let (_worker, mut client) = midway(&fleet, &provider);
    fleet.coordinator.kill();
    provider.release();
    wait_until("the replies", || provider.in_flight() == 0);
    fleet.coordinator.restart();
    client.exits(0);
    lab.assert_exact(50);
    assert_eq!(provider.count(), 50);
}

#[test]
fn calls_in_flight_across_a_coordinators_restart_are_not_given_to_another_worker() {
    let (lab, provider, other) = (Lab::with_items(50), Provider::start(), Provider::start());
    let mut fleet = Fleet::start(&lab, "");
    let (_worker, mut client) = midway(&fleet, &provider);
    fleet.coordinator.restart();
    let _second = fleet.worker(&other, "");
    wait_until("all the other units", || fleet.metric("evalsweep_units_total") == 46.0);
    provider.release();
    client.exits(0);
    lab.assert_exact(50);
    assert_eq!(provider.count() + other.count(), 50);
}

#[test]
fn no_call_starts_while_redis_is_dead_or_full() {
    let (lab, provider) = (Lab::with_items(50), Provider::start());
    let mut fleet = Fleet::start(&lab, "");
    let (_worker, mut client) = midway(&fleet, &provider);
    fleet.redis.command(&["CONFIG", "SET", "maxmemory", "1"]);
    provider.release();
    client.says("it is full");
    fleet.redis.kill();
    client.says("refused");
    assert!(get(fleet.http, "/readyz").contains("503"));
    assert_eq!(provider.count(), 24);
    fleet.redis.restart();
    client.exits(0);
    lab.assert_exact(50);
    assert_eq!(provider.count(), 50);
}

#[test]
fn a_killed_or_frozen_worker_costs_only_its_calls_in_flight() {
    for signal in ["KILL", "STOP"] {
        let (lab, provider) = (Lab::with_items(50), Provider::start());
        let fleet = Fleet::start(&lab, SHORT_LEASE);
        let (mut lost, mut client) = midway(&fleet, &provider);
        lost.signal(signal);
        provider.release();
        let _second = fleet.worker(&provider, "");
        client.exits(0);
        let results = lab.read("out/results.jsonl");
        if signal == "STOP" {
            lost.signal("CONT");
            wait_until("its return", || fleet.metric("evalsweep_workers") == 2.0);
        }
        client.restart().exits(0);
        lab.assert_exact(50);
        assert_eq!((provider.count(), lab.read("out/results.jsonl")), (54, results));
    }
}

#[test]
fn sigterm_finishes_the_calls_and_hands_back_the_rest() {
    let (lab, provider) = (Lab::with_items(50), Provider::start());
    let fleet = Fleet::start(&lab, "--lease-seconds 600");
    let (mut leaving, mut client) = midway(&fleet, &provider);
    leaving.signal("TERM");
    wait_until("it to stop taking work", || fleet.metric("evalsweep_workers") == 0.0);
    provider.release();
    leaving.exits(0);
    assert_eq!(provider.count(), 24);
    let _second = fleet.worker(&provider, "");
    client.exits(0);
    lab.assert_exact(50);
    assert_eq!(provider.count(), 50);
}

#[test]
fn a_run_outlives_its_client() {
    let (lab, provider) = (Lab::with_items(50), Provider::start());
    let fleet = Fleet::start(&lab, "");
    let (_worker, mut client) = midway(&fleet, &provider);
    client.signal("INT").exits(130).says("goes on");
    client.restart();
    provider.release();
    client.exits(0);
    lab.assert_exact(50);
    assert_eq!(provider.count(), 50);
}

#[test]
fn a_newer_coordinator_fences_off_the_older() {
    let lab = Lab::empty();
    let mut fleet = Fleet::start(&lab, "");
    let flags =
        format!("--listen {} --data-dir data --redis {}", free_address(), fleet.redis.url());
    let mut newer = lab.start(&format!("coordinator {flags}"));
    fleet.coordinator.exits(1).says("newer coordinator");
    assert!(!newer.has_ended());
}

#[test]
fn a_lost_data_folder_is_uploaded_again_and_nothing_is_bought_twice() {
    let (lab, provider) = (Lab::with_items(5), Provider::start());
    let mut fleet = Fleet::start(&lab, "");
    let _worker = fleet.worker(&provider, "");
    fleet.submit().exits(0);
    fleet.coordinator.kill();
    std::fs::remove_dir_all(lab.path("data")).unwrap();
    fleet.coordinator.restart().says("lacks dataset text");
    fleet.submit().exits(0);
    lab.assert_exact(5);
    assert_eq!(provider.count(), 5);
}
