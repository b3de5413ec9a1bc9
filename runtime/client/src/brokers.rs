//! A set of connections, and asking the cluster who leads each partition.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::MetadataRequest;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;

use crate::Access;
use crate::access::Address;
use crate::connection::{Call, Connection, topic_name, unanswered};
use crate::error::Miss;

/// Any broker can answer some questions, so a silent one is not waited for longer than this.
const ANY_BROKERS_TIME: Duration = Duration::from_secs(4);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Leader {
    pub(crate) address: Address,
    pub(crate) epoch: i32,
}

/// A topic's leaders by partition; none where an election is under way.
pub(crate) type Leaders = Result<Vec<Option<Leader>>, Miss>;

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
    ) -> Result<T, Miss> {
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
    ) -> Result<R::Response, Miss> {
        let address = self.candidates.first().cloned();
        let address = address.ok_or_else(|| Miss::Passing("no Kafka broker is named".into()))?;
        let limit = limit.min(ANY_BROKERS_TIME);
        self.with(&address, limit, |connection| connection.call(request, limit))
            .inspect_err(|_| self.candidates.rotate_left(1))
    }

    pub(crate) fn leaders<'t>(
        &mut self,
        topics: impl IntoIterator<Item = &'t str>,
        limit: Duration,
    ) -> Result<BTreeMap<String, Leaders>, Miss> {
        let named = |name| MetadataRequestTopic::default().with_name(Some(topic_name(name)));
        let request = MetadataRequest::default()
            .with_topics(Some(topics.into_iter().map(named).collect()))
            // Or a changelog that was deleted would come back empty and uncompacted.
            .with_allow_auto_topic_creation(false);
        let answer = self.ask_any(&request, limit)?;
        let addresses: BTreeMap<i32, Address> = (answer.brokers.iter())
            .filter_map(|it| Some((it.node_id.0, Address::announced(&it.host, it.port)?)))
            .collect();
        self.learn(&addresses);
        let of_topic = |topic: &MetadataResponseTopic| {
            let name = topic.name.as_ref()?.to_string();
            let usable = Miss::check(topic.error_code, || format!("finding the topic {name:?}"));
            Some((name, usable.map(|()| leaders_of(topic, &addresses))))
        };
        Ok(answer.topics.iter().filter_map(of_topic).collect())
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
