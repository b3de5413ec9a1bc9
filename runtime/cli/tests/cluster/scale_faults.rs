//! State and work that are too large to handle in one go.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::harness::{Node, Site, record, wait_for};
use crate::time_faults::Counting;

#[test]
fn nodes_that_arrive_during_restores_settle_on_exact_totals() {
    const KEYS: usize = 200_000;
    let job = Counting::new("arrivals", 8);
    let send_each_key = || {
        let one = |key: usize| job.at(&key.to_string(), 0, key as i32 % 8);
        job.site.produce("in", (0..KEYS).map(one));
    };
    let mut first = job.deploy("", "", &[]);
    send_each_key();
    first.wait_until_read(KEYS);
    first.stop();

    send_each_key();
    let nodes: Vec<Node> = std::thread::scope(|scope| {
        let arrive = |second| {
            let site = &job.site;
            scope.spawn(move || {
                std::thread::sleep(Duration::from_secs(second));
                site.start_node()
            })
        };
        let starting: Vec<_> = (0..4).map(arrive).collect();
        starting.into_iter().map(|node| node.join().unwrap()).collect()
    });
    nodes[0].wait_for_owners(4);
    let counters = nodes[0].wait_for_status("every total", |status| {
        status["lag"] == 0 && status["counters"]["written"].as_u64() >= Some(2 * KEYS as u64)
    });
    assert_eq!(counters["counters"]["read"], 2 * KEYS);
    let mut results: Vec<_> =
        job.site.kcat("out", &["-Ceq"], "").lines().map(String::from).collect();
    let total = |key, count| format!(r#"{{"key":"{key}","count":{count}}}"#);
    let mut wanted: Vec<_> = (0..KEYS).flat_map(|key| [total(key, 1), total(key, 2)]).collect();
    results.sort_unstable();
    wanted.sort_unstable();
    assert!(results == wanted, "{} results, from {:?}", results.len(), results.first());
}

/// The most memory that a node has had, in MiB.
fn peak_memory(node: &Node) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", node.process.id())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<u64>().unwrap() >> 10
}

#[test]
fn one_record_closes_two_million_windows_in_bounded_pieces() {
    const KEYS: usize = 2_000;
    const WINDOWS: usize = KEYS * 1_000;
    let job = Counting::new("millions", 1);
    let node = job.deploy("", "", &["window = { hopping = '1000s', every = '1s' }"]);
    job.site.produce("in", (0..KEYS).map(|key| job.at(&key.to_string(), 0, 0)));
    node.wait_until_read(KEYS);
    let before = peak_memory(&node);

    job.send(0, "closer", [1_500]);
    // A step at a time, so that only a stall is taken for a failure.
    for part in 1..=10 {
        node.wait_for_status("the windows", |status| {
            status["counters"]["written"].as_u64() >= Some((WINDOWS * part / 10) as u64)
        });
    }
    // Held all at once, the results would take over 600 MiB.
    let growth = peak_memory(&node) - before;
    assert!(growth < 250, "memory grew by {growth} MiB");

    let results = job.site.kcat("out", &["-Ceq", "-f", "%o %k %T\n"], "");
    let (offsets, windows): (Vec<usize>, BTreeSet<&str>) = (results.lines())
        .map(|line| line.split_once(' ').unwrap())
        .map(|(offset, window)| (offset.parse::<usize>().unwrap(), window))
        .unzip();
    assert_eq!((offsets.len(), windows.len()), (WINDOWS, WINDOWS));
    // A transaction's marker takes an offset.
    let largest = offsets.chunk_by(|a, b| a + 1 == *b).map(<[usize]>::len).max();
    assert!(largest < Some(WINDOWS * 3 / 4), "one transaction held {largest:?} results");
}

#[test]
fn a_pipeline_that_stays_behind_on_a_large_node_gets_another_worker() {
    let site = Site::new("behind");
    site.create_topic("in", 2, &[]);
    let mut node = site.start_node_on("disk", &["--threads", "9"]);
    node.upload_faulty();
    // Each record uses all the time that it is given.
    let slow = |number: i32| record("k", 1, r#"{"do":"loop"}"#).on_partition(number % 2);
    site.produce("in", (0..20_000).map(slow));
    node.deploy(&site.pipeline(
        "on_error = 'skip'\nmax_errors = 'none'\nlimits.time = '20ms'\n\
         sources.in.topic = '${site}.in'\nsteps.slow = { from = 'in', map = 'faulty/obey' }\n\
         sinks.out = { from = 'slow', topic = '${site}.out' }",
    ));
    let second_worker_runs = |log: &String| {
        log.lines().any(|line| line.contains("index=1") && line.contains("running a task"))
    };
    wait_for("a second worker", || node.process.stderr(), second_worker_runs);
    node.stop();
}
