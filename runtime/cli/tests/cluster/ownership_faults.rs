//! Owners that rest, or stall at the worst moment, and disks that are stale or full.

use std::process::Command;

use brooklet_record::partitioner::partition_of;

use crate::harness::{Node, Relay, run, wait_for};
use crate::time_faults::{Counting, TUMBLING};

impl Counting {
    /// Deploys, and leaves the pipeline to a node that reaches Kafka through the relay.
    fn deploy_behind_relay(&self, step: &[&str]) -> (Relay, Node) {
        self.deploy("", "", step).stop();
        let relay = Relay::to(&self.site.brokers);
        let mut command = self.site.serve_command("relayed", &relay.address.to_string());
        (relay, self.site.start(&mut command))
    }

    /// How many records of `out` were written and then aborted.
    fn aborted_results(&self) -> usize {
        let flags = ["-Ceq", "-X", "isolation.level=read_uncommitted"];
        self.site.kcat("out", &flags, "").lines().count() - self.site.read("out").len()
    }

    /// Freezes an owner whose offsets have been accepted, and whose commit has not yet arrived.
    fn freeze_before_commit(&self) -> (Relay, Node) {
        let (relay, mut owner) = self.deploy_behind_relay(&[]);
        self.send(0, "a", 1..=5);
        self.wait_for_total(5);
        relay.hold_next_commit(&self.site.topic("out"));
        self.send(0, "a", 6..=8);
        relay.wait_until_holding();
        owner.freeze();
        (relay, owner)
    }
}

#[test]
fn a_commit_that_arrives_during_the_takeover_is_counted_by_the_successor() {
    let job = Counting::new("in_time", 1);
    let (relay, mut owner) = job.freeze_before_commit();
    let mut successor = job.site.start_node();
    successor.process.wait_until_it_says("taking on a task");
    relay.release();
    owner.thaw();
    job.send(0, "a", [9]);
    job.wait_for_total(9);
    successor.wait_until_read(9);
}

#[test]
fn a_commit_that_arrives_after_the_takeover_counts_for_nothing() {
    let job = Counting::new("too_late", 1);
    let (relay, mut owner) = job.freeze_before_commit();
    let mut successor = job.site.start_node();
    job.wait_for_total(8);
    relay.release();
    owner.thaw();
    owner.process.wait_until_it_says("starting again");
    successor.stop();
    job.send(0, "a", [9]);
    job.wait_for_total(9);
    owner.wait_until_read(9);
    assert_eq!(job.aborted_results(), 1);
}

#[test]
fn a_lost_answer_doubles_nothing_and_its_request_cannot_take_effect_later() {
    const INVALID_PRODUCER_EPOCH: [u8; 2] = [0, 47];
    let job = Counting::new("unanswered", 1);
    let (relay, node) = job.deploy_behind_relay(&[]);
    job.send(0, "a", [1]);
    job.wait_for_total(1);
    for (total, lose) in
        (2_i64..).zip([Relay::lose_answer_to_records, Relay::lose_answer_to_commit])
    {
        lose(&relay);
        job.send(0, "a", [total]);
        job.wait_for_total(total.unsigned_abs());
        assert!(!relay.unanswered().is_empty());
    }
    let commit = relay.unanswered();
    job.send(0, "a", [4]);
    job.wait_for_total(4);
    assert!(relay.repeat(&commit).ends_with(&INVALID_PRODUCER_EPOCH));
    assert_eq!((job.site.read("out").len(), job.aborted_results()), (4, 0));
    assert!(!node.process.stderr().contains("starting again"));
}

#[test]
fn a_repartition_topic_keeps_what_an_aborted_transaction_had_read() {
    let job = Counting::new("purged", 2);
    let (relay, mut node) = job.deploy_behind_relay(&["key = 'k'"]);
    let relayed = std::fs::read_to_string(job.site.path("relayed/node-id")).unwrap();
    let other = job.site.start_node();
    other.wait_for_owners(2);
    // Only what one node reads for the other goes through the topic.
    let owned = u32::from(other.status()["tasks"][0]["node"] != relayed.trim());
    let key = ["a", "b", "c", "d"]
        .into_iter()
        .find(|key| partition_of(key.as_bytes(), 2) == owned)
        .unwrap();
    let elsewhere = 1 - owned as i32;
    relay.hold_next_commit(&job.site.topic("out"));
    job.send(elsewhere, key, 1..=100);
    relay.wait_until_holding();
    wait_for("the abort", || job.site.stable_end("out"), |end| *end > 0);
    relay.release();
    let inbox = job.internal_topic(".repartition");
    wait_for("a purge", || job.site.bounds_of(&inbox, owned as i32).0, |beginning| *beginning > 0);
    node.kill();

    job.wait_for_total(100);
    job.send(elsewhere, key, [101]);
    job.wait_for_total(101);
    assert!(job.aborted_results() > 0);
}

#[test]
fn a_disk_older_than_the_changelogs_deletes_is_not_believed() {
    let job = Counting::new("stale_disk", 1);
    job.deploy("", "", &[TUMBLING]).stop();
    let mut node = job.site.start_node_on("old", &[]);
    job.send(0, "closed", [1, 2]);
    node.wait_until_read(2);
    node.stop();

    let changelog = job.internal_topic(".changelog");
    let forgetful = [
        ("cleanup.policy", "compact"),
        ("delete.retention.ms", "1"),
        ("min.cleanable.dirty.ratio", "0"),
        ("segment.ms", "100"),
        // Kafka 2 dates a delete by its segment, which stays young while others can be merged into it.
        ("segment.bytes", if job.site.is_on_kafka_2() { "2048" } else { "1048576" }),
    ];
    job.site.configure_topic(&changelog, &forgetful);
    let mut node = job.site.start_node();
    let mut sent = 0;
    // Only a write closes a segment, and only closed segments are compacted.
    let keys_in_changelog = || {
        job.send(0, "b", [25]);
        sent += 1;
        let mut kcat = Command::new("kcat");
        run(kcat.args(["-b", &job.site.brokers, "-t", &changelog, "-Ceq", "-f", "%k\n"]), "")
    };
    wait_for("compaction", keys_in_changelog, |keys| !keys.contains("closed"));
    node.stop();

    let _node = job.site.start_node_on("old", &[]);
    job.send(0, "c", [45]);
    assert_eq!(job.results(2), [format!("b@20={sent}"), "closed@0=2".into()]);
}

#[test]
fn a_full_disk_pauses_tasks_with_state_until_there_is_room() {
    let job = Counting::new("full", 1);
    job.deploy("", "", &[]).stop();
    // The node gets a small file system that only it sees, which takes no privilege.
    let (serve, disk) =
        (job.site.serve_command("small", &job.site.brokers), job.site.path("small"));
    std::fs::create_dir(&disk).unwrap();
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-c"]);
    command.arg(r#"mount -t tmpfs -o size=500m tmpfs "$0" && exec "$@""#).arg(&disk);
    command.arg(serve.get_program()).args(serve.get_args());
    command.envs(serve.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let node = job.site.start(&mut command);
    job.send(0, "a", 1..=5);
    job.wait_for_total(5);

    let filler = format!("/proc/{}/root{}/filler", node.process.id(), disk.display());
    let mut file = std::fs::File::create(&filler).unwrap();
    let error = std::io::copy(&mut std::io::repeat(0), &mut file).unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::StorageFull);
    node.wait_for_status("the reason", |status| {
        status["state"] != "running" && status["notices"].to_string().contains("nearly full")
    });
    job.send(0, "a", 6..=8);
    assert_eq!(job.site.read_table("out")["a"]["count"], 5);

    file.set_len(0).unwrap();
    job.wait_for_total(8);
}

#[test]
fn a_worker_that_has_rested_reads_on_from_where_it_was() {
    let job = Counting::new("rested", 1);
    job.deploy("", "", &[]).stop();
    let mut node = job.site.start_node_on("disk", &["--log", "info,brooklet_kafka=trace"]);
    job.send(0, "a", 1..=3);
    job.wait_for_total(3);
    node.process.wait_until_it_says("resting wait=2.5s");
    job.send(0, "a", 4..=5);
    job.wait_for_total(5);
    job.send(0, "a", [6]);
    job.wait_for_total(6);
    node.wait_until_read(6);
}
