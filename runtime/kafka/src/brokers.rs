//! A set of connections, and asking the cluster who leads each partition.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::{FindCoordinatorRequest, MetadataRequest, MetadataResponse};

use crate::address::Address;
use crate::connection::{Call, Connection, text, topic_name, unanswered};
use crate::directory::Leader;
use crate::error::RequestError;
use crate::{Access, Result, TopicUuid, lock};

/// After this long, an answer is overdue: another broker is asked, or asked who leads now.
const OVERDUE_AFTER: Duration = Duration::from_secs(1);
/// Short enough that a broker which is gone leaves time to try another.
const LONGEST_GREETING: Duration = Duration::from_secs(4);

pub(crate) struct TopicMetadata {
    pub(crate) id: Option<TopicUuid>,
    /// By partition; none where an election is under way.
    pub(crate) leaders: Vec<Option<Leader>>,
    /// The fewest that any partition has.
    pub(crate) replicas: u32,
}

/// By name. A topic that does not exist is left out.
pub(crate) type Metadata = BTreeMap<String, Result<TopicMetadata, RequestError>>;

pub(crate) struct Brokers {
    access: Arc<Access>,
    connections: BTreeMap<Address, Connection>,
    turn: usize,
}

impl Brokers {
    pub(crate) fn new(access: Arc<Access>) -> Brokers {
        Brokers { access, connections: BTreeMap::new(), turn: fastrand::usize(..1 << 20) }
    }

    /// Connects if need be, and closes the connection if `act` fails.
    pub(crate) fn with<T>(
        &mut self,
        address: &Address,
        limit: Duration,
        act: impl FnOnce(&mut Connection) -> io::Result<T>,
    ) -> Result<T, RequestError> {
        self.connections.retain(|_, connection| !connection.is_worn_out());
        let connection = match self.connections.entry(address.clone()) {
            Entry::Occupied(open) => Ok(open.into_mut()),
            Entry::Vacant(room) => {
                let is_suspect = lock(&self.access.directory).is_suspect(address);
                let limit = limit.min(LONGEST_GREETING / if is_suspect { 2 } else { 1 });
                Connection::open(&self.access, address, limit).map(|new| room.insert(new))
            }
        };
        connection.and_then(act).map_err(|error| {
            self.connections.remove(address);
            lock(&self.access.directory).note_silence(address);
            unanswered(address, &error)
        })
    }

    pub(crate) fn disconnect(&mut self, address: &Address) {
        self.connections.remove(address);
    }

    /// Waits for the answer to the request that was sent last, which the broker may hold for `held`.
    /// While it is overdue, `is_wanted` says each second whether this is still the right broker.
    pub(crate) fn receive_while<R: Call>(
        &mut self,
        address: &Address,
        (held, limit): (Duration, Duration),
        mut is_wanted: impl FnMut(&mut Brokers) -> bool,
    ) -> Result<R::Response, RequestError> {
        let (deadline, mut wait) = (Instant::now() + held + limit, held + OVERDUE_AFTER.min(limit));
        while !self.with(address, limit, |connection| connection.answers_within(wait))? {
            lock(&self.access.directory).note_silence(address);
            // Taken out, so that `is_wanted` sends nothing on it.
            let connection = self.connections.remove(address);
            let has_others = lock(&self.access.directory).has_several_members();
            if Instant::now() >= deadline || (has_others && !is_wanted(self)) {
                return Err(unanswered(address, &io::ErrorKind::TimedOut.into()));
            }
            self.connections.extend(connection.map(|it| (address.clone(), it)));
            wait = OVERDUE_AFTER;
        }
        let answer = self.with(address, limit, |connection| connection.receive::<R>(limit))?;
        lock(&self.access.directory).note_answer(address);
        Ok(answer)
    }

    pub(crate) fn call_while<R: Call>(
        &mut self,
        address: &Address,
        request: &R,
        limit: Duration,
        is_wanted: impl FnMut(&mut Brokers) -> bool,
    ) -> Result<R::Response, RequestError> {
        self.with(address, limit, |connection| connection.send(request, limit))?;
        self.receive_while::<R>(address, (Duration::ZERO, limit), is_wanted)
    }

    /// Asks a coordinator for as long as the cluster names no other.
    pub(crate) fn call_coordinator<R: Call>(
        &mut self,
        (kind, key, address): (CoordinatorKind, &str, &Address),
        request: &R,
        limit: Duration,
    ) -> Result<R::Response, RequestError> {
        self.call_while(address, request, limit, |brokers| {
            !brokers.coordinator(kind, key, OVERDUE_AFTER).is_ok_and(|now| now != *address)
        })
    }

    /// Asks one broker, and the next call another.
    pub(crate) fn ask_any<R: Call>(
        &mut self,
        request: &R,
        limit: Duration,
    ) -> Result<R::Response, RequestError> {
        self.turn += 1;
        let chosen = lock(&self.access.directory).choose(self.turn);
        let (address, has_stand_in) =
            chosen.ok_or_else(|| RequestError::Passing("no Kafka broker is named".into()))?;
        let limit = limit.min(if has_stand_in { OVERDUE_AFTER } else { LONGEST_GREETING });
        let answer = self.with(&address, limit, |connection| connection.call(request, limit))?;
        lock(&self.access.directory).note_answer(&address);
        Ok(answer)
    }

    pub(crate) fn coordinator(
        &mut self,
        kind: CoordinatorKind,
        key: &str,
        limit: Duration,
    ) -> Result<Address, RequestError> {
        let request =
            FindCoordinatorRequest::default().with_key(text(key)).with_key_type(kind as i8);
        let answer = self.ask_any(&request, limit)?;
        RequestError::check(answer.error_code, || format!("finding the coordinator of {key:?}"))?;
        Address::announced(&answer.host, answer.port)
            .ok_or_else(|| RequestError::Passing("Kafka names no coordinator".into()))
    }

    /// The broker that takes changes to topics. With KRaft that is any, which passes them on.
    pub(crate) fn controller(&mut self, limit: Duration) -> Result<Address, RequestError> {
        let (answer, mut members) = self.ask_metadata(Some(&[]), limit)?;
        let controller = members.remove(&answer.controller_id.0);
        controller.ok_or_else(|| RequestError::Passing("Kafka has no controller just now".into()))
    }

    /// Of these topics, or with none of all.
    pub(crate) fn metadata(
        &mut self,
        topics: Option<&[&str]>,
        limit: Duration,
    ) -> Result<Metadata, RequestError> {
        let found = self.metadata_from_one(topics, limit)?;
        let lacks_some = topics.unwrap_or_default().iter().any(|name| !found.contains_key(*name));
        if lacks_some && lock(&self.access.directory).has_several_members() {
            // That broker may not have heard of a new topic yet.
            let mut second = self.metadata_from_one(topics, limit)?;
            second.extend(found);
            return Ok(second);
        }
        Ok(found)
    }

    fn metadata_from_one(
        &mut self,
        topics: Option<&[&str]>,
        limit: Duration,
    ) -> Result<Metadata, RequestError> {
        // The embedded broker creates any topic that it is asked about by name.
        let (answer, members) =
            self.ask_metadata(topics.filter(|_| !self.access.is_embedded), limit)?;
        let (mut directory, mut found) = (lock(&self.access.directory), Metadata::new());
        for topic in &answer.topics {
            let Some(name) = topic.name.as_ref().map(|name| name.to_string()) else { continue };
            if topic.error_code == ResponseError::UnknownTopicOrPartition.code() {
                directory.forget_topic(&name);
                continue;
            }
            let mut metadata = metadata_of(topic, &members);
            if topics.is_some() {
                directory.learn_leaders(&name, &mut metadata.leaders);
            }
            let usable =
                RequestError::check(topic.error_code, || format!("finding the topic {name:?}"));
            found.insert(name, usable.map(|()| metadata));
        }
        Ok(found)
    }

    fn ask_metadata(
        &mut self,
        topics: Option<&[&str]>,
        limit: Duration,
    ) -> Result<(MetadataResponse, BTreeMap<i32, Address>), RequestError> {
        let named = |name: &&str| MetadataRequestTopic::default().with_name(Some(topic_name(name)));
        let request = MetadataRequest::default()
            .with_topics(topics.map(|topics| topics.iter().map(named).collect()))
            // Or a changelog that was deleted would come back empty and uncompacted.
            .with_allow_auto_topic_creation(false);
        let answer = self.ask_any(&request, limit)?;
        let members: BTreeMap<i32, Address> = (answer.brokers.iter())
            .filter_map(|it| Some((it.node_id.0, Address::announced(&it.host, it.port)?)))
            .collect();
        if members.is_empty() {
            return Err(RequestError::Passing("Kafka lists no brokers yet".into()));
        }
        lock(&self.access.directory).learn_members(members.values().cloned().collect());
        Ok((answer, members))
    }
}

fn metadata_of(topic: &MetadataResponseTopic, members: &BTreeMap<i32, Address>) -> TopicMetadata {
    let (id, mut leaders) =
        (TopicUuid::announced(topic.topic_id), vec![None; topic.partitions.len()]);
    for partition in &topic.partitions {
        let index = usize::try_from(partition.partition_index).ok();
        if let Some(leader) = index.and_then(|index| leaders.get_mut(index)) {
            let (address, epoch) = (members.get(&partition.leader_id.0), partition.leader_epoch);
            *leader = address.cloned().map(|address| Leader { address, epoch, topic_id: id });
        }
    }
    let replicas = topic.partitions.iter().map(|it| it.replica_nodes.len() as u32).min();
    TopicMetadata { id, leaders, replicas: replicas.unwrap_or(0) }
}

/// The numbers are Kafka's.
#[derive(Clone, Copy)]
pub(crate) enum CoordinatorKind {
    Group = 0,
    Transaction = 1,
}
