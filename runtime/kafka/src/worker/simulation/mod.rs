//! Drives the real restore, work and commit logic through seeded faults, on a model of Kafka.
//!
//! A failure prints its seed, and `BROOKLET_SEED=N` runs that schedule alone.
//! `BROOKLET_SCHEDULES=N` runs more of them.

mod checker;
mod disk;
mod job;
mod log;
mod node;
mod producer;
mod world;

use std::panic::{AssertUnwindSafe, catch_unwind};

use self::world::{Flaw, Happened, World};

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().expect("a whole number"))
}

fn run(seed: u64, flaw: Option<Flaw>) -> Result<Happened, String> {
    let world = World::new(seed, flaw);
    let outcome = catch_unwind(AssertUnwindSafe(|| world.play()));
    world.end();
    outcome.unwrap_or_else(|_| Err("it panicked".into()))
}

#[test]
fn no_schedule_of_faults_loses_or_doubles_a_record() {
    if let Some(seed) = setting("BROOKLET_SEED") {
        println!("{:?}", run(seed, None).unwrap());
        return;
    }
    let schedules = setting("BROOKLET_SCHEDULES").unwrap_or(2_000);
    let mut happened = Happened::new();
    for seed in 0..schedules {
        match run(seed, None) {
            Ok(events) => events.into_iter().for_each(|(event, times)| {
                *happened.entry(event).or_default() += times;
            }),
            Err(problem) => panic!("with BROOKLET_SEED={seed}: {problem}"),
        }
    }
    println!("{schedules} schedules: {happened:#?}");
    for event in [
        "commit amid faults",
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
    ] {
        assert!(happened.get(event) > Some(&(schedules / 20)), "too rare to be tested: {event}");
    }
}

#[test]
fn the_checker_sees_each_safeguard_go() {
    for flaw in [Flaw::NoFencing, Flaw::NoRollBack, Flaw::NoFlush, Flaw::StableEnd] {
        let caught = (0..2_000).find(|seed| run(*seed, Some(flaw)).is_err());
        assert!(caught.is_some(), "{flaw:?} went unnoticed");
    }
}
