//! Ownership: holding partition n of a stage's changelog, in the group, means owning its task n.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use brooklet_client::Member;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaErrorCode;
use rdkafka::{ClientContext, Offset, TopicPartitionList};

use super::generation::member_of;
use super::{Outcome, Setback};
use crate::cluster::{bad_settings, partition_list};
use crate::{Cluster, Partition, lock};

const MOST_EVENTS: usize = 10_000;

pub(super) enum Change {
    Gained(Vec<Partition>),
    Lost(Vec<Partition>),
}

#[derive(Default)]
struct Changes {
    list: Mutex<Vec<Change>>,
    /// Set by every callback. A poll that served one looks the same as one that found nothing.
    was_called: AtomicBool,
}

impl ClientContext for Changes {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        self.was_called.store(true, Ordering::Relaxed);
        tracing::debug!(facility, "{message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.was_called.store(true, Ordering::Relaxed);
        tracing::debug!("{error}: {reason}");
    }
}

impl ConsumerContext for Changes {
    fn post_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        self.was_called.store(true, Ordering::Relaxed);
        let partitions = |list: &TopicPartitionList| {
            list.elements().iter().map(|one| (one.topic().into(), one.partition() as u32)).collect()
        };
        let change = match rebalance {
            Rebalance::Assign(list) => {
                // They are held and never read. Should pausing fail, what is fetched is ignored.
                drop(consumer.pause(list));
                Change::Gained(partitions(list))
            }
            Rebalance::Revoke(list) => Change::Lost(partitions(list)),
            Rebalance::Error(_) => return,
        };
        lock(&self.list).push(change);
    }
}

pub(super) struct Membership {
    consumer: BaseConsumer<Changes>,
}

impl Membership {
    pub(super) fn join(
        cluster: &Cluster,
        group: &str,
        changelogs: &[String],
    ) -> Outcome<Membership> {
        // The embedded broker makes every rebalance last a session timeout.
        let session = if cluster.embedded_broker().is_some() { "3000" } else { "6000" };
        let config = cluster.config(&[
            ("group.id", group),
            ("group.protocol", "classic"),
            ("partition.assignment.strategy", "cooperative-sticky"),
            ("session.timeout.ms", session),
            // Members hear of a rebalance at their next heartbeat.
            ("heartbeat.interval.ms", "500"),
            // How long a rebalance waits for a member that is stuck, and a member for a lost answer.
            ("max.poll.interval.ms", "30000"),
            // A broker that has just started may deny that the changelogs exist.
            ("topic.metadata.refresh.interval.ms", "10000"),
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
            // Or asking for the group's offsets would wait for other members' transactions.
            ("isolation.level", "read_uncommitted"),
        ]);
        let consumer: BaseConsumer<Changes> =
            config.create_with_context(Changes::default()).map_err(bad_settings)?;
        cluster.answer(
            consumer.subscribe(&changelogs.iter().map(String::as_str).collect::<Vec<_>>()),
        )?;
        Ok(Membership { consumer })
    }

    /// What was gained and lost, in order. A loss takes effect in this call, and another member may
    /// start on the task at once, so call it only with nothing uncommitted.
    pub(super) fn poll(&self) -> Outcome<Vec<Change>> {
        // A rebalance waits in line behind log lines and errors, and the whole group waits for it.
        for _ in 0..MOST_EVENTS {
            let event = self.consumer.poll(Duration::ZERO);
            let was_called = self.consumer.context().was_called.swap(false, Ordering::Relaxed);
            if event.is_none() && !was_called {
                break;
            }
            if let Some(Err(error)) = event {
                let message =
                    format!("Kafka does not let this worker into its consumer group: {error}");
                match error.rdkafka_error_code() {
                    Some(
                        RDKafkaErrorCode::GroupAuthorizationFailed
                        | RDKafkaErrorCode::InvalidSessionTimeout,
                    ) => return Err(Setback::Fail(message)),
                    Some(RDKafkaErrorCode::Fatal) => return Err(Setback::Restart(message)),
                    _ => tracing::debug!("{error}"),
                }
            }
        }
        Ok(std::mem::take(&mut lock(&self.consumer.context().list)))
    }

    pub(super) fn member(&self) -> Option<Member> {
        member_of(&self.consumer)
    }

    /// The text that each partition's owner last committed with its offset.
    pub(super) fn notes(
        &self,
        partitions: &[Partition],
    ) -> Result<BTreeMap<Partition, String>, KafkaError> {
        let list = partition_list(partitions.iter().map(|partition| (partition, Offset::Invalid)));
        let committed = self.consumer.committed_offsets(list, Duration::from_secs(2))?;
        let with_offset = committed
            .elements()
            .into_iter()
            .filter(|one| matches!(one.offset(), Offset::Offset(_)));
        Ok(with_offset
            .map(|one| ((one.topic().into(), one.partition() as u32), one.metadata().to_owned()))
            .collect())
    }
}
