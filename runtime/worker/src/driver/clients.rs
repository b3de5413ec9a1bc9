//! The Kafka clients of one session.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::time::Duration;

use brooklet_crew::Crew;
use brooklet_kafka::{
    Cluster, Error, GroupMember, GroupOffset, Producer, Reader, Result, Transactions,
};

use super::job::Job;
use crate::core::protocol::{Channel, Event};

const READ_RECORDS: usize = 8192;

pub(super) struct Clients {
    cluster: Cluster,
    pub(super) producer: Producer,
    readers: BTreeMap<Channel, Reader>,
    /// Dropped last: leaving the group hands the tasks over, and all else must be closed by then.
    pub(super) member: GroupMember,
}

impl Clients {
    /// This ends whatever transaction the worker left open in an earlier life.
    pub(super) fn connect(
        Job { cluster, revision, node_id, .. }: &Job,
        worker: usize,
        timeout: Duration,
    ) -> Result<Clients> {
        let (group, layout) = (revision.layout.group(), &revision.layout);
        // Says why, if Kafka cannot be reached, where the group would only stay silent.
        let changelogs = layout.assigned_topics();
        cluster.describe(Some(&changelogs))?;
        let member = GroupMember::join(cluster, &group, &changelogs)?;
        let transactions = Transactions { id: format!("{group}.{node_id}.{worker}"), group };
        let producer = Producer::new(cluster.access(), Some(&transactions), 0, timeout)?;
        Ok(Clients { cluster: cluster.clone(), producer, readers: BTreeMap::new(), member })
    }

    pub(super) fn reader(&mut self, channel: Channel) -> Result<&mut Reader> {
        Ok(match self.readers.entry(channel) {
            Entry::Occupied(reader) => reader.into_mut(),
            Entry::Vacant(room) => room.insert(self.cluster.reader()?),
        })
    }

    pub(super) fn trouble(&mut self) -> Option<String> {
        self.readers.values().find_map(Reader::trouble).or_else(|| self.member.trouble())
    }

    pub(super) fn reads_are_throttled(&self) -> bool {
        self.readers.values().any(Reader::is_throttled)
    }

    pub(super) fn work_with(&mut self, crew: &Crew) {
        self.producer.work_with(crew.clone());
        self.readers.values_mut().for_each(|reader| reader.work_with(crew.clone()));
    }

    /// Also whether more is known to be waiting.
    pub(super) fn read(&mut self, channel: Channel, wait: Duration) -> Result<(Event, bool)> {
        let reader = self.reader(channel)?;
        let runs = match reader.read(wait, READ_RECORDS) {
            Err(Error::OutOfRange { topic, partition }) => {
                return Ok((Event::OutOfRange(channel, (topic, partition)), false));
            }
            runs => runs?,
        };
        let has_more = reader.has_more() || runs.iter().any(|run| !run.reaches_end);
        Ok((Event::Fetched(channel, runs), has_more))
    }

    pub(super) fn send_offsets(&mut self, offsets: &[GroupOffset]) -> Result<()> {
        let lost = || Error::Fenced("the worker has lost its place in the group".into());
        self.producer.send_offsets(&self.member.member().ok_or_else(lost)?, offsets)
    }
}
