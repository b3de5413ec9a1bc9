//! State that must survive its owner, and losses that must not pass unseen.

use std::time::Duration;

use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use crate::harness::{brooklet, run, wait_for};
use crate::time_faults::{Counting, TUMBLING};

const PATIENCE: Duration = Duration::from_secs(60);
/// How the name of the changelog that has the counts ends.
pub(crate) const STATE: &str = ".in.keyed.changelog";

impl Counting {
    pub(crate) fn internal_topic(&self, ending: &str) -> String {
        self.site.topics().into_iter().find(|topic| topic.ends_with(ending)).unwrap()
    }

    #[track_caller]
    pub(crate) fn wait_for_total(&self, total: u64) {
        let totals = || {
            self.site
                .read("out")
                .iter()
                .map(|stored| stored.json()["count"].as_u64().unwrap())
                .collect::<Vec<_>>()
        };
        let totals = wait_for("the total", totals, |totals| totals.last() >= Some(&total));
        assert!(totals.is_sorted_by(|a, b| a < b) && totals.last() == Some(&total), "{totals:?}");
    }

    /// Plays an owner that has written to the changelog, and has not committed.
    fn spoil_changelog(&self) -> BaseProducer {
        let mut config = self.site.client_config();
        let producer: BaseProducer = config
            .set("transactional.id", &self.site.name)
            .set("transaction.timeout.ms", "300000")
            .create()
            .unwrap();
        producer.init_transactions(PATIENCE).and_then(|()| producer.begin_transaction()).unwrap();
        let topic = self.internal_topic(STATE);
        producer
            .send(BaseRecord::to(&topic).partition(0).key(&[0]).payload("never committed"))
            .unwrap();
        producer.flush(PATIENCE).unwrap();
        producer
    }
}

#[test]
fn a_restore_on_an_empty_disk_ends_even_after_an_aborted_transaction() {
    let job = Counting::new("wiped", 1);
    let mut node = job.deploy("", "", &[]);
    job.send(0, "a", 1..=5);
    job.wait_for_total(5);
    node.stop();
    job.spoil_changelog().abort_transaction(PATIENCE).unwrap();
    let _node = job.site.start_node();
    job.send(0, "a", [6]);
    job.wait_for_total(6);
}

#[test]
fn a_restore_waits_for_the_commits_behind_a_dead_owners_transaction() {
    let job = Counting::new("hidden", 1);
    let mut node = job.deploy("", "", &[]);
    job.send(0, "a", 1..=5);
    job.wait_for_total(5);
    let dead_owner = job.spoil_changelog();
    job.send(0, "a", 6..=8);
    job.wait_for_total(8);
    node.stop();

    let successor = job.site.start_node();
    job.send(0, "a", [9]);
    successor.wait_for_status("the restore to say what holds it", |status| {
        let notices = status["notices"].to_string();
        status["state"] == "restoring" && notices.contains("a transaction is still open")
    });
    dead_owner.abort_transaction(PATIENCE).unwrap();
    job.wait_for_total(9);
}

#[test]
fn a_node_that_comes_back_to_its_disk_replays_what_others_added() {
    let job = Counting::new("tail", 1);
    job.deploy("", "", &[]).stop();
    for (disk, total) in [("first", 2), ("second", 4), ("first", 6), ("first", 8)] {
        let mut node = job.site.start_node_on(disk, &[]);
        job.send(0, "a", [1, 2]);
        job.wait_for_total(total);
        node.stop();
        if total == 8 {
            assert!(node.process.stderr().contains("offsets=0"), "its own disk needs no replay");
        }
    }
}

#[test]
fn a_successor_closes_a_killed_owners_window_once_and_keeps_its_watermark() {
    let job = Counting::new("killed", 1);
    let mut node = job.deploy("", "", &[TUMBLING]);
    job.send(0, "a", [1, 2]);
    node.wait_until_read(2);
    node.kill();
    let mut node = job.site.start_node();
    job.send(0, "b", [25]);
    assert_eq!(job.results(1), ["a@0=2"]);
    node.stop();

    let node = job.site.start_node();
    job.send(0, "a", [3, 45]);
    assert_eq!(job.results(2), ["a@0=2", "b@20=1"]);
    assert_eq!(node.wait_until_read(5)["late"], 1);
}

#[test]
fn input_that_was_deleted_unread_fails_the_pipeline_and_is_named() {
    let job = Counting::new("gap", 1);
    let mut node = job.deploy("", "", &[]);
    job.send(0, "a", 0..10);
    node.wait_until_read(10);
    node.stop();
    job.send(0, "a", 10..60);
    job.site.delete_records(&job.site.topic("in"), 50);

    let node = job.site.start_node();
    let cause = node.cause_of_failure();
    assert!(cause.contains("offsets 10 to 49 of partition 0"), "{cause}");
    assert!(cause.contains("resume --skip-lost"), "{cause}");
    node.order("resume");
    wait_for(
        "it to fail again",
        || node.process.stderr().matches("has failed").count(),
        |n| *n > 1,
    );
    assert_eq!(node.cause_of_failure(), cause);
    // The lag is looked up after the failure, on which `wait_for_status` would give up.
    wait_for("its lag", || node.status(), |status| status["lag"] == 50);

    run(&mut brooklet(&["resume", &job.site.name, "--skip-lost", "--server", &node.url]), "");
    job.wait_for_total(20);
    assert_eq!(node.wait_until_read(20)["lost"], 40);
}

#[test]
fn a_changelog_that_is_truncated_fails_the_pipeline() {
    let job = Counting::new("truncated", 1);
    let mut node = job.deploy("", "", &[]);
    job.send(0, "old", [1]);
    node.wait_until_read(1);
    let changelog = job.internal_topic(STATE);
    let (_, after_old) = job.site.bounds(&changelog);
    job.send(0, "new", [2]);
    node.wait_until_read(2);
    node.stop();
    job.site.configure_topic(&changelog, &[("cleanup.policy", "compact,delete")]);
    job.site.delete_records(&changelog, after_old);

    let cause = job.site.start_node().cause_of_failure();
    assert!(
        cause.starts_with("state is lost") && cause.contains("entries of partition"),
        "{cause}"
    );
}

#[test]
fn a_changelog_that_is_deleted_or_made_anew_fails_the_pipeline() {
    let job = Counting::new("lost", 1);
    let mut node = job.deploy("", "", &[]);
    job.send(0, "a", 1..=5);
    job.wait_for_total(5);
    let changelog = job.internal_topic(STATE);
    job.site.administer(async |admin, options| {
        admin.delete_topics(&[&changelog], options).await.unwrap()
    });
    assert!(node.cause_of_failure().starts_with("state is lost"));
    node.stop();

    job.site.create_topic_named(&changelog, 1, &[]);
    assert!(job.site.start_node().cause_of_failure().contains("has no checkpoint"));
}
