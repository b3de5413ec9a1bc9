//! Three nodes on three brokers, under steady input and a schedule of faults. Every result is compared with a model
//! as it becomes visible to a reader of committed data.

mod checker;
mod evidence;
mod faults;
mod jobs;
mod joined_table;
mod moves;
mod pauses;
mod rebalances;
mod schedule;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::ScopedJoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use brooklet_sandbox::stock::FAULTY;
use rdkafka::Message;
use rdkafka::message::BorrowedMessage;

use self::checker::Checker;
use self::evidence::{Aborted, Recoveries};
use self::jobs::{EVENTS, Input, JOBS, Model, PARTITIONS, REPLIES, Round};
use self::moves::Moves;
use self::pauses::Pauses;
use self::schedule::{Fault, NODES};
use crate::api::owners_in;
use crate::follower::{Follower, Isolation};
use crate::node::Node;
use crate::readings::now;
use crate::site::Site;
use crate::stop::{all_on_error, lock, pause, wait_for};

/// So long without a result after the input's end, no more are waited for.
const LOST_AFTER: Duration = Duration::from_secs(60);

/// A run of this many faults must have had a worker go on from state that it rolled back.
const FAULTS_FOR_A_ROLLBACK: usize = 20;
/// One of this many must have had a rescale and a reshape.
const FAULTS_FOR_MOVES: usize = 12;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// How many faults to cause. The first twelve are one of each kind
    #[arg(long, default_value_t = 12, value_parser = clap::value_parser!(u16).range(1..=1000))]
    faults: u16,
    /// Fixes the faults and the input, though not the timing of what they hit [default: any]
    #[arg(long)]
    seed: Option<u64>,
    /// Events a second. There are as many replies to them
    #[arg(long, default_value_t = 300, value_parser = clap::value_parser!(u32).range(50..=5000))]
    rate: u32,
}

pub(crate) fn run(site: &Site, args: &Args) -> Result<()> {
    let seed = args.seed.unwrap_or_else(|| fastrand::u64(..1 << 32));
    println!("Seed {seed}");
    let again = format!("--seed {seed} --faults {} --rate {}", args.faults, args.rate);
    run_seeded(site, args, seed).with_context(|| format!("the run with {again} failed"))
}

fn run_seeded(site: &Site, args: &Args, seed: u64) -> Result<()> {
    let faults = schedule::faults(seed, args.faults.into());
    let nodes: Vec<_> = deploy(site)?.into_iter().map(Mutex::new).collect();
    let outputs = JOBS.iter().flat_map(|job| job.rejects().into_iter().chain([job.sink()]));
    let topics: Vec<_> = outputs.chain([EVENTS, REPLIES].map(String::from)).collect();
    let follower = site.follow(&topics, Isolation::Committed)?;
    let members = rebalances::join_groups(site)?;
    let (checker, model) = (Mutex::new(Checker::default()), Model::new(seed, args.rate, now()?));
    let [faults_are_over, is_over] = [false; 2].map(AtomicBool::new);
    let (started, pauses) = (Instant::now(), Mutex::new(Pauses::default()));

    let (rebalances, moves, takeovers) = std::thread::scope(|scope| {
        let feeder = scope.spawn(|| all_on_error(feed(site, model, &checker, &faults_are_over)));
        let checking = scope.spawn(|| {
            all_on_error(keep_checking(
                &follower,
                (&checker, &pauses),
                [&faults_are_over, &is_over],
            ))
        });
        let watcher = scope.spawn(|| all_on_error(evidence::watch(&nodes, &is_over)));
        let stirrer = scope.spawn(|| all_on_error(rebalances::cause(members, &faults_are_over)));
        let conduct = || {
            wait_until_all_work(&nodes)?;
            let sinks = JOBS.len() * PARTITIONS as usize;
            wait_for("the first results", || {
                Ok((lock(&pauses).partitions_seen() == sinks).then_some(()))
            })?;
            let mover = scope.spawn(|| all_on_error(moves::cause(&nodes, &faults_are_over)));
            faults::inflict(site, &nodes, &faults, &pauses)?;
            wait_for("results to come again", || Ok(lock(&pauses).has_recovered().then_some(())))?;
            eprintln!("All is mended; waiting for the last results");
            faults_are_over.store(true, Ordering::Relaxed);
            let (rebalances, moves) = (outcome_of(stirrer)?, outcome_of(mover)?);
            outcome_of(feeder)?;
            let mended = Instant::now();
            wait_for_the_rest(&nodes, &checker)?;
            eprintln!("That took {:.0} s", mended.elapsed().as_secs_f64());
            is_over.store(true, Ordering::Relaxed);
            outcome_of(checking)?;
            Ok((rebalances, moves, outcome_of(watcher)?))
        };
        all_on_error(conduct())
    })?;
    // Whatever a node still holds comes out as it stops, and would be one too many.
    nodes.iter().try_for_each(|node| lock(node).stop())?;
    follower.read_to_end(|record| check(&checker, record))?;
    lock(&checker).ensure_complete()?;

    println!(
        "\nNothing was lost, doubled, reordered, late or dead-lettered in {:.0} s with {} faults:",
        started.elapsed().as_secs_f64(),
        faults.len()
    );
    print_faults(&faults, rebalances);
    println!(
        "After a fault, every sink partition had results within {:.1} s.\n",
        lock(&pauses).longest.as_secs_f64()
    );
    let Moves { rescales, reshapes } = moves;
    println!("Meanwhile jobs were rescaled {rescales} times, and reshaped {reshapes} times.\n");
    ensure!(
        rescales.min(reshapes) > 0 || faults.len() < FAULTS_FOR_MOVES,
        "UNPROVEN: too few moves"
    );
    weigh_evidence(site, &lock(&checker), takeovers, faults.len())
}

fn deploy(site: &Site) -> Result<Vec<Node<'_>>> {
    site.create_topics("input", &["events", "replies"], PARTITIONS)?;
    let nodes = site.start_nodes(NODES)?;
    nodes[0].api.upload("faulty", FAULTY)?;
    for job in &JOBS {
        site.create_topics(job.name, &["out"], PARTITIONS)?;
        nodes[0].api.deploy(job.name, &job.pipeline(PARTITIONS, false))?;
    }
    Ok(nodes)
}

/// Until every job has committed some input, and has tasks on every node.
fn wait_until_all_work(nodes: &[Mutex<Node<'_>>]) -> Result<()> {
    let api = lock(&nodes[0]).api.clone();
    let ids: Vec<_> = nodes.iter().map(|node| lock(node).id.clone()).collect();
    for job in &JOBS {
        api.wait_for(job.name, "to work on every node", |status| {
            let owners = owners_in(status);
            status["counters"]["read"].as_u64() > Some(0)
                && ids.iter().all(|id| owners.values().any(|owner| owner == id))
        })?;
    }
    Ok(())
}

fn outcome_of<T>(thread: ScopedJoinHandle<'_, Result<T>>) -> Result<T> {
    thread.join().map_err(|_| anyhow!("a thread panicked"))?
}

/// Sends each record at its moment, since one that is dated ahead moves no clock past the present.
fn feed(
    site: &Site,
    mut model: Model,
    checker: &Mutex<Checker>,
    is_last: &AtomicBool,
) -> Result<()> {
    let (feed, mut waiting) = (site.feed()?, BTreeMap::new());
    let mut is_closed = false;
    while !(is_closed && waiting.is_empty()) {
        let now = now()?;
        let mut add = |Round { inputs, results }| {
            let mut checker = lock(checker);
            results.into_iter().for_each(|result| checker.expect(result));
            waiting.extend(inputs);
        };
        while !is_closed && model.start <= now {
            add(model.next_round());
        }
        if !is_closed && is_last.load(Ordering::Relaxed) {
            add(model.closing_round());
            is_closed = true;
        }
        while let Some(due) = waiting.first_entry().filter(|next| next.key().0 <= now) {
            let Input { topic, partition, key, value } = due.remove();
            feed.send(topic, partition, &key, &value)?;
        }
        pause(Duration::from_millis(10))?;
    }
    feed.flush()
}

fn keep_checking(
    follower: &Follower<'_>,
    (checker, pauses): (&Mutex<Checker>, &Mutex<Pauses>),
    [faults_are_over, is_over]: [&AtomicBool; 2],
) -> Result<()> {
    let mut last_offsets = BTreeMap::new();
    while !is_over.load(Ordering::Relaxed) {
        follower.poll(|record| {
            // Only a record that is twice in the log is doubled, not one that was fetched twice.
            let last =
                last_offsets.entry((record.topic().to_owned(), record.partition())).or_insert(-1);
            if record.offset() <= *last {
                return Ok(());
            }
            *last = record.offset();
            if ![EVENTS, REPLIES].contains(&record.topic()) {
                lock(pauses).note_result(record.topic(), record.partition());
            }
            check(checker, record)
        })?;
        if !faults_are_over.load(Ordering::Relaxed) {
            lock(pauses).check()?;
        }
    }
    Ok(())
}

fn check(checker: &Mutex<Checker>, record: &BorrowedMessage<'_>) -> Result<()> {
    let key = String::from_utf8_lossy(record.key().unwrap_or_default());
    let seen = lock(checker).see(record.topic(), &key, record.payload().unwrap_or_default());
    seen.with_context(|| {
        let (topic, partition, offset) = (record.topic(), record.partition(), record.offset());
        format!("at offset {offset} of partition {partition} of {topic}")
    })
}

/// Waits while results come, and then for the pipelines to say that they have read everything.
fn wait_for_the_rest(nodes: &[Mutex<Node<'_>>], checker: &Mutex<Checker>) -> Result<()> {
    let api = lock(&nodes[0]).api.clone();
    let (mut missing, mut last_progress) = (u64::MAX, Instant::now());
    while missing > 0 && last_progress.elapsed() < LOST_AFTER {
        pause(Duration::from_millis(100))?;
        if std::mem::replace(&mut missing, lock(checker).missing()) != missing {
            last_progress = Instant::now();
        }
    }
    for job in &JOBS {
        let given = job.inputs.iter().map(|topic| lock(checker).expected[topic]).sum();
        api.wait_until_read(job.name, given)?;
    }
    Ok(())
}

fn print_faults(faults: &[Fault], rebalances: u64) {
    let mut counts = BTreeMap::new();
    faults.iter().for_each(|fault| *counts.entry(fault.kind).or_insert(0) += 1);
    for (kind, count) in counts {
        println!("{count:5}  {kind}");
    }
    println!("Besides, a restless group member caused {rebalances} rebalances.\n");
}

/// A run in which the faults hit nothing has shown nothing, and fails.
fn weigh_evidence(
    site: &Site,
    checker: &Checker,
    takeovers: [u64; JOBS.len()],
    faults: usize,
) -> Result<()> {
    println!(
        "| Job | Results | Tasks that changed nodes | Aborted results | Aborted state changes \
         | Aborts logged | Of those, with tasks kept | Workers started again |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    let (mut all_results, mut all_state_changes, mut rollbacks) = (0, 0, 0);
    for (job, takeovers) in JOBS.iter().zip(takeovers) {
        let Aborted { results, state_changes } = Aborted::count(site, job)?;
        let Recoveries { aborts, aborts_in_group, new_sessions } = Recoveries::read(site, job)?;
        println!(
            "| {} | {} | {takeovers} | {results} | {state_changes} | {aborts} | {aborts_in_group} | {new_sessions} |",
            job.name,
            checker.expected.get(&*job.sink()).unwrap_or(&checker.table.results),
        );
        all_results += results;
        all_state_changes += state_changes;
        rollbacks += if job.is_moved { 0 } else { aborts_in_group };
    }
    ensure!(!takeovers.contains(&0), "UNPROVEN: some job had no task taken over");
    ensure!(all_results > 0, "UNPROVEN: no transaction with results was aborted");
    ensure!(all_state_changes > 0, "UNPROVEN: no transaction with changed state was aborted");
    ensure!(
        rollbacks > 0 || faults < FAULTS_FOR_A_ROLLBACK,
        "UNPROVEN: no worker went on from state that it had rolled back"
    );
    Ok(())
}
