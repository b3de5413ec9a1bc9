//! Reads topics from their beginning, as a user's consumer would.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::BorrowedMessage;
use rdkafka::types::RDKafkaErrorCode;
use rdkafka::{Offset, TopicPartitionList};

use crate::site::Site;
use crate::stop::{self, PATIENCE, wait_for};

#[derive(Clone, Copy)]
pub(crate) enum Isolation {
    Committed,
    Uncommitted,
}

pub(crate) struct Follower<'a> {
    site: &'a Site,
    topics: Vec<String>,
    consumer: BaseConsumer,
}

impl Site {
    pub(crate) fn follow(&self, topics: &[String], isolation: Isolation) -> Result<Follower<'_>> {
        let consumer = self.consumer(isolation)?;
        consumer.assign(&self.partition_list(topics, Offset::Offset(0))?)?;
        Ok(Follower { site: self, topics: topics.into(), consumer })
    }

    /// Where each partition ends, counting open transactions and markers.
    pub(crate) fn ends(&self, topics: &[String]) -> Result<BTreeMap<(String, i32), i64>> {
        let consumer = self.consumer(Isolation::Uncommitted)?;
        let asked = self.partition_list(topics, Offset::End)?;
        wait_for("Kafka to say where its partitions end", || {
            let ends = consumer.offsets_for_times(asked.clone(), Duration::from_secs(5));
            Ok(ends.ok().map(|ends| offsets_in(&ends)).filter(|ends| ends.len() == asked.count()))
        })
    }

    fn consumer(&self, isolation: Isolation) -> Result<BaseConsumer> {
        // Padded records grow two hundred times as they are unpacked, so fetches are small. But one
        // that is less than a replica appends at once may be given aborted records.
        let (level, fetch_bytes) = match isolation {
            Isolation::Committed => ("read_committed", "2097152"),
            Isolation::Uncommitted => ("read_uncommitted", "131072"),
        };
        let settings = [
            // Assigning needs a group's name, though this client never joins or commits.
            ("group.id", "follower"),
            ("enable.auto.commit", "false"),
            ("auto.offset.reset", "error"),
            ("isolation.level", level),
            ("fetch.queue.backoff.ms", "10"),
            ("fetch.wait.max.ms", "100"),
            ("max.partition.fetch.bytes", fetch_bytes),
        ];
        Ok(self.client(&settings).create()?)
    }

    fn partition_list(&self, topics: &[String], offset: Offset) -> Result<TopicPartitionList> {
        let counts = wait_for("Kafka to list its topics", || Ok(self.cluster.topics().ok()))?;
        let mut list = TopicPartitionList::new();
        for topic in topics {
            let count = counts.get(topic).with_context(|| format!("there is no topic {topic}"))?;
            for partition in 0..count.cast_signed() {
                list.add_partition_offset(topic, partition, offset)?;
            }
        }
        Ok(list)
    }
}

fn offsets_in(list: &TopicPartitionList) -> BTreeMap<(String, i32), i64> {
    let known = list.elements().into_iter().filter_map(|entry| match entry.offset() {
        Offset::Offset(offset) => Some(((entry.topic().into(), entry.partition()), offset)),
        _ => None,
    });
    known.collect()
}

impl Follower<'_> {
    /// Hands over the records that have come, after a short wait for the first. Returns how many.
    pub(crate) fn poll(
        &self,
        mut take: impl FnMut(&BorrowedMessage<'_>) -> Result<()>,
    ) -> Result<usize> {
        stop::check()?;
        let mut count = 0;
        while count < 4096 {
            match self.consumer.poll(Duration::from_millis(if count == 0 { 20 } else { 0 })) {
                None => break,
                Some(Ok(message)) => take(&message)?,
                Some(Err(error)) => match error.rdkafka_error_code() {
                    Some(RDKafkaErrorCode::AutoOffsetReset | RDKafkaErrorCode::Fatal) => {
                        bail!("the results cannot be read: {error}")
                    }
                    // The library retries, as it must while the broker restarts.
                    _ => break,
                },
            }
            count += 1;
        }
        Ok(count)
    }

    /// Reads all that has been written by now, and so waits for open transactions to end.
    pub(crate) fn read_to_end(
        &self,
        mut take: impl FnMut(&BorrowedMessage<'_>) -> Result<()>,
    ) -> Result<()> {
        let (mut ends, mut last_progress) = (self.site.ends(&self.topics)?, Instant::now());
        loop {
            if self.poll(&mut take)? > 0 {
                last_progress = Instant::now();
            }
            let positions = offsets_in(&self.consumer.position()?);
            ends.retain(|partition, end| positions.get(partition).unwrap_or(&0) < end);
            if ends.is_empty() {
                return Ok(());
            }
            ensure!(last_progress.elapsed() < PATIENCE, "a transaction stays open before {ends:?}");
        }
    }
}
