//! Drives whole workers through seeded faults, on a model of Kafka and in virtual time.
//!
//! Three nodes each have a real [`Worker`](crate::core::Worker), and a driver that carries its
//! requests out on the model. Time passes between any two requests, and there a node may freeze or
//! crash, an answer be lost or a group rebalance. Meanwhile keys stray, topics grow and the state is
//! moved. A checker then compares what was committed with what the input alone implies, and requires
//! all of it within a bound once the faults have stopped.
//!
//! A failure prints its seed, and `BROOKLET_SEED=N` runs that schedule alone.
//! `BROOKLET_SCHEDULES=N` runs more of them.

mod backlog;
mod checker;
mod disk;
mod functions;
mod group;
mod kafka;
mod log;
mod moves;
mod node;
mod scenarios;
mod storm;

use std::collections::BTreeMap;
use std::panic::catch_unwind;

use self::kafka::Flaw;

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().expect("a whole number"))
}

fn run(seed: u64, flaw: Option<Flaw>) -> Result<BTreeMap<&'static str, u64>, String> {
    catch_unwind(|| storm::play(seed, flaw)).unwrap_or_else(|_| Err("it panicked".into()))
}

#[test]
fn no_schedule_of_faults_loses_doubles_or_holds_up_a_record() {
    if let Some(seed) = setting("BROOKLET_SEED") {
        println!("{:?}", storm::play(seed, None).unwrap());
        return;
    }
    let schedules = setting("BROOKLET_SCHEDULES").unwrap_or(300);
    let mut happened: BTreeMap<_, u64> = BTreeMap::new();
    for seed in 0..schedules {
        let events = run(seed, None).unwrap_or_else(|it| panic!("with BROOKLET_SEED={seed}: {it}"));
        events.into_iter().for_each(|(event, times)| *happened.entry(event).or_default() += times);
    }
    println!("{schedules} schedules: {happened:#?}");
    for event in [
        "abort",
        "crash",
        "freeze",
        "stale owner fenced",
        "hand-over",
        "commit in doubt",
        "transaction timed out",
        "restore of a tail",
        "wait for a revision",
        "redrive",
        "pause",
        "topic made",
        "topic deleted",
        "deposed leader",
        "finish",
        "topic grown",
        "rescale",
        "reshape",
        "mover lost",
        "move called off",
    ] {
        assert!(happened.get(event) > Some(&(schedules / 20)), "too rare to be tested: {event}");
    }
}

#[test]
fn the_checker_sees_each_safeguard_go() {
    for flaw in [Flaw::NoFencing, Flaw::NoRollBack, Flaw::UncheckedEnd] {
        let caught = (0..2_000).find(|seed| run(*seed, Some(flaw)).is_err());
        assert!(caught.is_some(), "{flaw:?} went unnoticed");
    }
}
