//! Membership of a consumer group, for the partitions that it assigns and nothing else.

mod generation;

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaErrorCode;
use rdkafka::{ClientContext, TopicPartitionList};

use self::generation::member_of;
use crate::cluster::bad_settings;
use crate::{Cluster, Error, Member, Partition, Result, lock};

const MOST_EVENTS: usize = 10_000;

pub enum Rebalanced {
    Assigned(Vec<Partition>),
    Revoked(Vec<Partition>),
}

#[derive(Default)]
struct Callbacks {
    list: Mutex<Vec<Rebalanced>>,
    /// Set by every callback. A poll that served one looks the same as one that found nothing.
    was_called: AtomicBool,
}

impl ClientContext for Callbacks {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        self.was_called.store(true, Ordering::Relaxed);
        tracing::debug!(facility, "{message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.was_called.store(true, Ordering::Relaxed);
        tracing::debug!("{error}: {reason}");
    }
}

impl ConsumerContext for Callbacks {
    fn post_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        self.was_called.store(true, Ordering::Relaxed);
        let partitions = |list: &TopicPartitionList| {
            list.elements().iter().map(|one| (one.topic().into(), one.partition() as u32)).collect()
        };
        let change = match rebalance {
            Rebalance::Assign(list) => {
                // They are held and never read. Should pausing fail, what is fetched is ignored.
                drop(consumer.pause(list));
                Rebalanced::Assigned(partitions(list))
            }
            Rebalance::Revoke(list) => Rebalanced::Revoked(partitions(list)),
            Rebalance::Error(_) => return,
        };
        lock(&self.list).push(change);
    }
}

pub struct GroupMember {
    consumer: BaseConsumer<Callbacks>,
}

impl GroupMember {
    pub fn join(cluster: &Cluster, group: &str, topics: &[String]) -> Result<GroupMember> {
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
            // A broker that has just started may deny that the topics exist.
            ("topic.metadata.refresh.interval.ms", "10000"),
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
            // Or asking for the group's offsets would wait for other members' transactions.
            ("isolation.level", "read_uncommitted"),
        ]);
        let consumer: BaseConsumer<Callbacks> =
            config.create_with_context(Callbacks::default()).map_err(bad_settings)?;
        cluster
            .answer(consumer.subscribe(&topics.iter().map(String::as_str).collect::<Vec<_>>()))?;
        Ok(GroupMember { consumer })
    }

    /// What was gained and lost, in order. A loss takes effect in this call, and another member may
    /// start on the task at once, so call it only with nothing uncommitted.
    pub fn poll(&self) -> Result<Vec<Rebalanced>> {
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
                    ) => return Err(Error::Refused(message)),
                    Some(RDKafkaErrorCode::Fatal) => return Err(Error::Unavailable(message)),
                    _ => tracing::debug!("{error}"),
                }
            }
        }
        Ok(std::mem::take(&mut lock(&self.consumer.context().list)))
    }

    pub fn member(&self) -> Option<Member> {
        member_of(&self.consumer)
    }
}
