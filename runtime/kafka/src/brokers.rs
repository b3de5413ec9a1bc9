//! A set of connections, and asking the cluster who leads each partition.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::{FindCoordinatorRequest, MetadataRequest};

use crate::access::Address;
use crate::connection::{Call, Connection, text, topic_name, unanswered};
use crate::error::RequestError;
use crate::{Access, Result};

/// Any broker can answer some questions, so a silent one is not waited for longer than this.
const ANY_BROKERS_TIME: Duration = Duration::from_secs(4);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Leader {
    pub(crate) address: Address,
    pub(crate) epoch: i32,
}

/// A topic's leaders by partition; none where an election is under way.
pub(crate) type Leaders = Result<Vec<Option<Leader>>, RequestError>;

pub(crate) struct Brokers {
    access: Arc<Access>,
    connections: BTreeMap<Address, Connection>,
    /// The first is asked what any broker can answer.
    candidates: Vec<Address>,
}

impl Brokers {
    pub(crate) fn new(access: Arc<Access>) -> Brokers {
        let mut candidates = access.bootstrap.clone();
        fastrand::shuffle(&mut candidates);
        Brokers { access, connections: BTreeMap::new(), candidates }
    }

    /// Connects if need be, and closes the connection if `act` fails.
    pub(crate) fn with<T>(
        &mut self,
        address: &Address,
        limit: Duration,
        act: impl FnOnce(&mut Connection) -> io::Result<T>,
    ) -> Result<T, RequestError> {
        let connection = match self.connections.entry(address.clone()) {
            Entry::Occupied(open) => Ok(open.into_mut()),
            Entry::Vacant(room) => {
                Connection::open(&self.access, address, limit).map(|new| room.insert(new))
            }
        };
        connection.and_then(act).map_err(|error| {
            self.connections.remove(address);
            unanswered(address, &error)
        })
    }

    pub(crate) fn disconnect(&mut self, address: &Address) {
        self.connections.remove(address);
    }

    /// Asks one broker. If it does not answer, the next call asks another.
    pub(crate) fn ask_any<R: Call>(
        &mut self,
        request: &R,
        limit: Duration,
    ) -> Result<R::Response, RequestError> {
        let address = self.candidates.first().cloned();
        let address =
            address.ok_or_else(|| RequestError::Passing("no Kafka broker is named".into()))?;
        let limit = limit.min(ANY_BROKERS_TIME);
        self.with(&address, limit, |connection| connection.call(request, limit))
            .inspect_err(|_| self.candidates.rotate_left(1))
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

    /// Of these topics, or with none of all. One that does not exist is left out.
    pub(crate) fn leaders<'t>(
        &mut self,
        topics: Option<impl IntoIterator<Item = &'t str>>,
        limit: Duration,
    ) -> Result<BTreeMap<String, Leaders>, RequestError> {
        let named = |name| MetadataRequestTopic::default().with_name(Some(topic_name(name)));
        // The embedded broker creates any topic that it is asked about by name.
        let request = MetadataRequest::default()
            .with_topics(
                topics
                    .filter(|_| !self.access.is_embedded)
                    .map(|it| it.into_iter().map(named).collect()),
            )
            // Or a changelog that was deleted would come back empty and uncompacted.
            .with_allow_auto_topic_creation(false);
        let answer = self.ask_any(&request, limit)?;
        let addresses: BTreeMap<i32, Address> = (answer.brokers.iter())
            .filter_map(|it| Some((it.node_id.0, Address::announced(&it.host, it.port)?)))
            .collect();
        self.learn(&addresses);
        let of_topic = |topic: &MetadataResponseTopic| {
            let name = topic.name.as_ref()?.to_string();
            let usable =
                RequestError::check(topic.error_code, || format!("finding the topic {name:?}"));
            Some((name, usable.map(|()| leaders_of(topic, &addresses))))
        };
        let exists = |it: &&MetadataResponseTopic| {
            it.error_code != ResponseError::UnknownTopicOrPartition.code()
        };
        Ok(answer.topics.iter().filter(exists).filter_map(of_topic).collect())
    }

    /// The cluster's members stand in when the bootstrap brokers are down, and the other way round.
    fn learn(&mut self, members: &BTreeMap<i32, Address>) {
        let known = || members.values().chain(&self.access.bootstrap);
        self.candidates.retain(|address| known().any(|it| it == address));
        for address in known() {
            if !self.candidates.contains(address) {
                self.candidates.push(address.clone());
            }
        }
    }
}

fn leaders_of(
    topic: &MetadataResponseTopic,
    addresses: &BTreeMap<i32, Address>,
) -> Vec<Option<Leader>> {
    let mut leaders = vec![None; topic.partitions.len()];
    for partition in &topic.partitions {
        let place = usize::try_from(partition.partition_index).ok();
        if let Some(place) = place.and_then(|index| leaders.get_mut(index)) {
            let address = addresses.get(&partition.leader_id.0).cloned();
            *place = address.map(|address| Leader { address, epoch: partition.leader_epoch });
        }
    }
    leaders
}

/// The numbers are Kafka's.
#[derive(Clone, Copy)]
pub(crate) enum CoordinatorKind {
    Group = 0,
    Transaction = 1,
}
