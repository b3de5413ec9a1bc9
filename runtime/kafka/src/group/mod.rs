//! Membership of a consumer group, for the partitions that it assigns and nothing else.

mod native;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use brooklet_record::limits::FUNCTION_TIME_CEILING;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaErrorCode;
use rdkafka::{ClientConfig, ClientContext, TopicPartitionList};

use self::native::{member_of, set_token};
use crate::connection::Token;
use crate::{Access, Cluster, Error, Member, Partition, Result, lock, settings};

const MOST_EVENTS: usize = 10_000;
/// Joining takes less, even where a dead member has to be waited for.
const TROUBLE_AFTER: Duration = Duration::from_secs(15);

pub enum Rebalanced {
    Assigned(Vec<Partition>),
    Revoked(Vec<Partition>),
}

#[derive(Default)]
struct Callbacks {
    list: Mutex<Vec<Rebalanced>>,
    /// Set by every callback. A poll that served one looks the same as one that found nothing.
    was_called: AtomicBool,
    last_error: Mutex<Option<String>>,
}

impl ClientContext for Callbacks {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        self.was_called.store(true, Ordering::Relaxed);
        tracing::debug!(facility, "{message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.was_called.store(true, Ordering::Relaxed);
        tracing::debug!("{error}: {reason}");
        *lock(&self.last_error) = Some(reason.into());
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
    access: Arc<Access>,
    /// The last that librdkafka was given.
    token: Option<Arc<Token>>,
    /// When it was last seen in the group, or else began to join.
    member_at: Instant,
}

fn client_config(cluster: &Cluster, group: &str) -> ClientConfig {
    let operators = cluster.settings();
    let session = operators.get("session.timeout.ms").and_then(|millis| millis.parse().ok());
    // The embedded broker makes every rebalance last a session timeout.
    let session: i64 = session.unwrap_or(if cluster.is_embedded() { 3000 } else { 6000 });
    // Between two polls, several functions may each use all of their time.
    let longest_poll = (30_000 + 20 * FUNCTION_TIME_CEILING.get().0).max(session);
    let defaults = [
        ("bootstrap.servers", cluster.brokers()),
        ("client.id", "brooklet"),
        ("group.id", group),
        ("group.protocol", "classic"),
        ("partition.assignment.strategy", "cooperative-sticky"),
        ("session.timeout.ms", &session.to_string()),
        ("max.poll.interval.ms", &longest_poll.to_string()),
        // Members hear of a rebalance at their next heartbeat.
        ("heartbeat.interval.ms", "500"),
        // A coordinator that is frozen never says that it has been replaced.
        ("coordinator.query.interval.ms", "2000"),
        ("socket.timeout.ms", "3000"),
        ("socket.connection.setup.timeout.ms", "10000"),
        ("socket.keepalive.enable", "true"),
        ("socket.nagle.disable", "true"),
        ("retry.backoff.ms", "10"),
        ("reconnect.backoff.max.ms", "1000"),
        // A broker that has just started may deny that the topics exist.
        ("topic.metadata.refresh.interval.ms", "10000"),
        // Or a changelog that was deleted would come back empty and uncompacted.
        ("allow.auto.create.topics", "false"),
        ("enable.auto.commit", "false"),
        ("enable.auto.offset.store", "false"),
        ("enable.metrics.push", "false"),
        // Or asking for the group's offsets would wait for other members' transactions.
        ("isolation.level", "read_uncommitted"),
    ];
    let operators = operators.iter().filter(|(name, _)| !settings::is_own(name));
    let mut config = ClientConfig::new();
    for (name, value) in defaults.into_iter().chain(operators.map(|(name, it)| (&**name, &**it))) {
        config.set(name, value);
    }
    config
}

impl GroupMember {
    pub fn join(cluster: &Cluster, group: &str, topics: &[String]) -> Result<GroupMember> {
        let consumer: BaseConsumer<Callbacks> = (client_config(cluster, group))
            .create_with_context(Callbacks::default())
            .map_err(|error| Error::Refused(format!("the Kafka settings are wrong: {error}")))?;
        let mut member = GroupMember {
            consumer,
            access: cluster.access().clone(),
            token: None,
            member_at: Instant::now(),
        };
        member.renew_token()?;
        let topics = Vec::from_iter(topics.iter().map(String::as_str));
        member
            .consumer
            .subscribe(&topics)
            .map_err(|error| Error::Unavailable(error.to_string()))?;
        Ok(member)
    }

    /// What was gained and lost, in order. A loss takes effect in this call, and another member may
    /// start on the task at once, so call it only with nothing uncommitted.
    pub fn poll(&mut self) -> Result<Vec<Rebalanced>> {
        self.renew_token()?;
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
                        | RDKafkaErrorCode::InvalidSessionTimeout
                        | RDKafkaErrorCode::InvalidGroupId,
                    ) => return Err(Error::Refused(message)),
                    Some(RDKafkaErrorCode::Fatal) => return Err(Error::Unavailable(message)),
                    _ => self.consumer.context().error(error, &message),
                }
            }
        }
        Ok(std::mem::take(&mut lock(&self.consumer.context().list)))
    }

    pub fn member(&self) -> Option<Member> {
        member_of(&self.consumer)
    }

    /// Why it has not been in the group for a while.
    pub fn trouble(&mut self) -> Option<String> {
        let mut last_error = lock(&self.consumer.context().last_error);
        if self.member().is_some() {
            (*last_error, self.member_at) = (None, Instant::now());
        }
        if self.member_at.elapsed() < TROUBLE_AFTER {
            return None;
        }
        let cause = last_error.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
        Some(format!("the worker is not in its consumer group{cause}"))
    }

    fn renew_token(&mut self) -> Result<()> {
        let Some(tokens) = self.access.sasl.as_ref().and_then(|it| it.tokens.as_ref()) else {
            return Ok(());
        };
        let token = tokens.current().map_err(|cause| Error::Unavailable(cause.to_string()))?;
        if self.token.replace(token.clone()).is_none_or(|last| !Arc::ptr_eq(&last, &token)) {
            set_token(&self.consumer, &token, &tokens.extensions).map_err(|cause| {
                Error::Unavailable(format!("the token for Kafka is not usable: {cause}"))
            })?;
        }
        Ok(())
    }
}
