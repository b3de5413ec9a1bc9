//! Troubles that take minutes or days to show, one at a time.

use std::time::Duration;

use brooklet_record::Record;
use brooklet_record::partitioner::Partitioner;
use serde_json::json;

use super::checker;
use super::functions::plan;
use super::kafka::Kafka;
use super::node::{Node, run_until};
use crate::Orders;

const COPY: &str = "name = 'p'
    sources.in = { topic = 'in' }
    sinks.out = { from = 'in', topic = 'out' }";

struct Scene {
    kafka: Kafka,
    node: [Node; 1],
}

impl Scene {
    fn new(file: &str) -> Scene {
        Scene { kafka: Kafka::new(1, &plan(file), &[("in", 1)]), node: Default::default() }
    }

    fn run_for(&mut self, seconds: u64) -> Result<(), String> {
        run_until(self.kafka.now + Duration::from_secs(seconds), &mut self.node, &mut self.kafka)
    }

    fn send(&mut self, key: u64, id: u64, padding: usize) {
        let value = json!({ "id": id, "padding": "x".repeat(padding) }).to_string();
        let (key, value) = (Some(key.to_string().into()), Some(value.into()));
        let record = Record { key, value, time: self.kafka.wall(), ..Record::default() };
        self.kafka.log.append(("in".into(), 0), None, record);
    }

    fn order(&mut self, change: impl FnOnce(&mut Orders)) {
        self.kafka.order(change);
        self.kafka.directions.attempt += 1;
    }

    fn written(&self) -> usize {
        self.kafka.log.committed(&("out".into(), 0)).count()
    }

    fn stall(&self) -> Option<String> {
        self.node[0].published.stall(self.kafka.wall())
    }
}

#[test]
fn work_that_is_not_committed_for_a_minute_is_a_stall_and_idleness_is_none() {
    let mut scene = Scene::new(COPY);
    scene.run_for(100).unwrap();
    assert_eq!(scene.stall(), None);
    scene.kafka.is_read_only = true;
    scene.send(0, 0, 0);
    scene.run_for(55).unwrap();
    assert_eq!(scene.stall(), None);
    scene.run_for(10).unwrap();
    assert!(scene.stall().unwrap().ends_with("the last error: not enough replicas"));
    scene.kafka.is_read_only = false;
    scene.run_for(5).unwrap();
    assert_eq!((scene.stall(), scene.written()), (None, 1));
}

#[test]
fn a_transaction_that_timed_out_is_tried_smaller() {
    let mut scene = Scene::new(COPY);
    scene.kafka.written_bytes_a_second = Some(20_000);
    (0..2000).for_each(|id| scene.send(0, id, 1000));
    scene.run_for(180).unwrap();
    assert!(scene.kafka.happened["transaction timed out"] > 0);
    assert_eq!(scene.written(), 2000);
}

#[test]
fn one_that_cannot_be_smaller_gets_more_time() {
    let mut scene = Scene::new(COPY);
    scene.kafka.written_bytes_a_second = Some(20_000);
    scene.send(0, 0, 500_000);
    scene.run_for(240).unwrap();
    assert_eq!(scene.written(), 1);
}

/// Reads a table's row, which then changes twice while the pipeline is paused for so many hours.
fn table_after_a_pause(idle_hours: u64, paused_hours: u64) -> (Scene, Result<(), String>) {
    let mut scene = Scene::new(&COPY.replace("'in' }\n", "'in', table = true }\n"));
    let pass = |scene: &mut Scene, hours: u64| {
        for _ in 0..hours {
            scene.kafka.now += Duration::from_secs(3600);
            scene.run_for(15).unwrap();
        }
    };
    scene.send(0, 1, 0);
    scene.run_for(5).unwrap();
    pass(&mut scene, idle_hours);
    scene.order(|orders| orders.paused = true);
    scene.run_for(5).unwrap();
    (2..=3).for_each(|id| scene.send(0, id, 0));
    scene.kafka.log.compact(&("in".into(), 0));
    pass(&mut scene, paused_hours);
    scene.order(|orders| orders.paused = false);
    let outcome = scene.run_for(15);
    (scene, outcome)
}

#[test]
fn a_table_that_may_have_missed_a_delete_fails_until_that_is_accepted() {
    let (scene, outcome) = table_after_a_pause(30, 20);
    assert_eq!((outcome, scene.written()), (Ok(()), 2));

    let (mut scene, outcome) = table_after_a_pause(0, 25);
    assert!(outcome.unwrap_err().contains("delete.retention.ms of 1d"));
    assert_eq!(scene.written(), 1);
    let now = scene.kafka.wall();
    scene.order(|orders| orders.written_off_at = now);
    scene.run_for(15).unwrap();
    assert_eq!(scene.written(), 2);
}

#[test]
fn a_changelog_that_stays_short_of_its_last_commit_is_lost() {
    let mut scene = Scene::new(
        &COPY
            .replace("from = 'in'", "from = 'ids'")
            .replace("sinks.", "steps.ids = { from = 'in', aggregate = 't/aggregate' }\nsinks."),
    );
    scene.send(0, 1, 0);
    scene.run_for(5).unwrap();
    assert_eq!(checker::read(&scene.kafka.log, "out"), [(0, vec![1])]);
    scene.node[0].crash(&mut scene.kafka);
    let (changelog, directions) =
        (scene.kafka.changelogs().remove(1), scene.kafka.directions.clone());
    *scene.kafka.group(&directions).offsets.get_mut(&changelog).unwrap() += 5;
    assert!(scene.run_for(60).unwrap_err().contains("state is lost"));
}

/// How many rows went through Kafka, of 200 whose keys `partitioner` has put in four partitions.
fn strays_among_two_nodes(partitioner: Partitioner) -> u64 {
    let plan = plan(
        "name = 'p'
        sources.in = { topic = 'in', grace = '0s' }
        sources.other = { topic = 'other', grace = '0s' }
        steps.totals = { from = 'in', aggregate = 't/aggregate' }
        steps.paired = { from = 'in', with = 'other', join = 't/join', within = '1h' }
        sinks.totals = { from = 'totals', topic = 'totals' }
        sinks.pairs = { from = 'paired', topic = 'pairs' }",
    );
    let mut kafka = Kafka::new(1, &plan, &[("in", 4), ("other", 4)]);
    let mut nodes: [Node; 2] = Default::default();
    run_until(Duration::from_secs(2), &mut nodes, &mut kafka).unwrap();
    for (key, topic) in (0..100).flat_map(|key| [(key, "in"), (key, "other")]) {
        let partition = partitioner.partition_of(u64::to_string(&key).as_bytes(), 4);
        kafka.send((topic.into(), partition), (key, 0, key), kafka.wall());
    }
    run_until(Duration::from_secs(6), &mut nodes, &mut kafka).unwrap();
    assert_eq!(["totals", "pairs"].map(|topic| checker::read(&kafka.log, topic).len()), [100; 2]);
    nodes.iter().map(|node| node.published.report.strays).sum()
}

#[test]
fn only_records_that_are_not_where_their_keys_belong_go_through_kafka() {
    assert_eq!(strays_among_two_nodes(Partitioner::Murmur2), 0);
    assert!(strays_among_two_nodes(Partitioner::Crc32) > 50);
}
