//! The partitions that a producer writes to, each with a batch being written and one on its way.
//!
//! A partition never has a second batch on its way, so a repeated one cannot overtake anything,
//! and its sequence number lets the broker drop it if the first did arrive.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use brooklet_record::partitioner::partition_of;
use bytes::Bytes;

use crate::address::Address;
use crate::brokers::Brokers;
use crate::error::RequestError;
use crate::records::{Compression, OpenBatch, ProducerId};

/// New partitions of a topic are written to after this long.
const FRESH_FOR: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct PartitionBuffer {
    pub(super) open_batch: OpenBatch,
    /// The batch that has not been acknowledged.
    pub(super) sent: Option<Bytes>,
    pub(super) sent_records: i64,
    /// The offset after the last record that was acknowledged, if the broker told.
    pub(super) written_to: i64,
    pub(super) next_sequence: i32,
    pub(super) leader: Option<Address>,
    /// The coordinator knows that the open transaction writes here.
    pub(super) is_added: bool,
}

impl PartitionBuffer {
    /// Makes the open batch the one that is to be sent.
    pub(super) fn seal(&mut self, producer_id: ProducerId, compression: Compression) {
        let (sequence, count) = (self.next_sequence, self.open_batch.count() as i32);
        self.sent_records = count.into();
        self.next_sequence = sequence.wrapping_add(count) & i32::MAX;
        self.sent = Some(self.open_batch.seal(producer_id, sequence, compression));
    }
}

pub(super) struct Topic {
    pub(super) name: String,
    pub(super) buffers: Vec<PartitionBuffer>,
    /// Picks the partition for records without keys. It moves on with each batch.
    pub(super) turn: usize,
}

impl Topic {
    /// As Java's producer chooses, so that sinks line up with topics that it wrote.
    #[inline]
    pub(super) fn partition_for(&self, key: Option<&[u8]>) -> usize {
        match key {
            Some(key) => partition_of(key, self.buffers.len() as u32) as usize,
            None => self.turn % self.buffers.len(),
        }
    }
}

pub(super) struct Buffers {
    pub(super) topics: Vec<Topic>,
    numbers: BTreeMap<String, usize>,
    /// The topic that was last asked for.
    latest: usize,
    looked_up_at: Instant,
}

impl Default for Buffers {
    fn default() -> Buffers {
        Buffers {
            topics: Vec::new(),
            numbers: BTreeMap::new(),
            latest: 0,
            looked_up_at: Instant::now(),
        }
    }
}

impl Buffers {
    #[inline]
    pub(super) fn find(&mut self, name: &str) -> Option<usize> {
        if self.topics.get(self.latest).is_none_or(|topic| topic.name != name) {
            self.latest = *self.numbers.get(name)?;
        }
        Some(self.latest)
    }

    /// Each with its topic's name and its partition's number.
    pub(super) fn all(&mut self) -> impl Iterator<Item = (&str, i32, &mut PartitionBuffer)> {
        self.topics.iter_mut().flat_map(|Topic { name, buffers, .. }| {
            let name = name.as_str();
            (0..).zip(buffers).map(move |(number, buffer)| (name, number, buffer))
        })
    }

    pub(super) fn buffer(&mut self, topic: &str, partition: i32) -> Option<&mut PartitionBuffer> {
        let topic = self.find(topic)?;
        self.topics[topic].buffers.get_mut(usize::try_from(partition).ok()?)
    }

    pub(super) fn is_stale(&self) -> bool {
        self.looked_up_at.elapsed() > FRESH_FOR
    }

    /// Learns the partitions and leaders of its topics, and of a `new` one.
    pub(super) fn look_up(
        &mut self,
        new: Option<&str>,
        brokers: &mut Brokers,
        limit: Duration,
    ) -> Result<(), RequestError> {
        self.looked_up_at = Instant::now();
        let known = self.numbers.keys().map(String::as_str).filter(|name| Some(*name) != new);
        for (name, topic) in brokers.metadata(Some(&Vec::from_iter(known.chain(new))), limit)? {
            let leaders = match topic.map(|topic| topic.leaders) {
                Ok(leaders) if !leaders.is_empty() => leaders,
                Err(failure) if new == Some(&name) => return Err(failure),
                // Writing to it will tell what is wrong, if it is still written to.
                _ => continue,
            };
            let index = *self.numbers.entry(name.clone()).or_insert(self.topics.len());
            if index == self.topics.len() {
                self.topics.push(Topic {
                    name,
                    buffers: Vec::new(),
                    turn: fastrand::usize(..1 << 20),
                });
            }
            let buffers = &mut self.topics[index].buffers;
            // A broker that lags may know of fewer partitions, and keys must not move back.
            buffers.resize_with(buffers.len().max(leaders.len()), PartitionBuffer::default);
            for (buffer, leader) in buffers.iter_mut().zip(leaders) {
                buffer.leader = leader.map(|leader| leader.address);
            }
        }
        Ok(())
    }
}
