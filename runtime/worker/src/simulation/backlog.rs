//! A backlog whose partitions come at very different speeds.

use std::time::Duration;

use brooklet_record::time::Time;

use super::checker;
use super::functions::plan;
use super::kafka::Kafka;
use super::node::{Node, run_until};

/// In each of the two partitions. Every record has a window of its own.
const RECORDS: u64 = 3_000;

/// The most entries that one task's state ever had.
fn peak_state(nodes: usize) -> usize {
    let plan = plan(
        "name = 'p'
        sources.in = { topic = 'in', grace = '0s' }
        steps.windows = { from = 'in', key = 'group', aggregate = 't/aggregate', window = { tumbling = '1ms' } }
        sinks.closed = { from = 'windows', topic = 'closed' }",
    );
    let mut kafka = Kafka::new(1, &plan, &[("in", 2)]);
    let slow_and_fast = |_| {
        let mut node = Node::default();
        node.fetch_sizes = vec![1, 8];
        node
    };
    let mut nodes = Vec::from_iter((0..nodes).map(slow_and_fast));
    run_until(Duration::from_secs(1), &mut nodes, &mut kafka).unwrap();
    for (id, partition) in (0..RECORDS).flat_map(|id| [(id, 0), (id, 1)]) {
        kafka.send(("in".into(), partition), (0, 0, id), Time(id as i64));
    }
    run_until(Duration::from_secs(700), &mut nodes, &mut kafka).unwrap();
    assert_eq!(checker::read(&kafka.log, "closed").len() as u64, RECORDS - 1);
    nodes
        .iter()
        .map(|node| node.peak_entries.load(std::sync::atomic::Ordering::Relaxed))
        .max()
        .unwrap()
}

#[test]
fn open_windows_do_not_grow_with_the_backlog_of_one_worker() {
    let peak = peak_state(1);
    assert!(peak < 50, "{peak} entries");
}

#[test]
fn nor_with_one_that_two_workers_share() {
    let peak = peak_state(2);
    assert!(peak < 700, "{peak} entries");
}
