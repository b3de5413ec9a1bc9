//! Writing records to a topic, outside any pipeline.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use brooklet_record::batch::{Row, headers};

use crate::{Cluster, Error, Producer, Result, lock, now};

const TIMEOUT: Duration = Duration::from_secs(30);
/// How often records that have not filled a batch are looked for.
const LINGER: Duration = Duration::from_millis(20);

pub struct Writer {
    topic: String,
    max_bytes: usize,
    outbox: Arc<Mutex<Outbox>>,
}

struct Outbox {
    /// After an error, that error.
    producer: Result<Producer>,
    /// Nothing has left since the last look, when this much was waiting.
    lingering_bytes: usize,
}

impl Outbox {
    fn act(&mut self, act: impl FnOnce(&mut Producer) -> Result<()>) -> Result<()> {
        let producer = self.producer.as_mut().map_err(|error| error.clone())?;
        let outcome = act(producer);
        if producer.held_bytes() < self.lingering_bytes {
            self.lingering_bytes = 0;
        }
        outcome.inspect_err(|error| self.producer = Err(error.clone()))
    }
}

/// Sends what a slow source of records has left waiting, until the writer is dropped.
fn send_stragglers(outbox: &Weak<Mutex<Outbox>>) {
    while let Some(shared) = outbox.upgrade() {
        let mut outbox = lock(&shared);
        if outbox.lingering_bytes > 0 && outbox.act(Producer::flush).is_err() {
            return;
        }
        outbox.lingering_bytes = outbox.producer.as_ref().map_or(0, Producer::held_bytes);
        drop(outbox);
        drop(shared);
        std::thread::sleep(LINGER);
    }
}

impl Cluster {
    pub fn writer(&self, topic: &str) -> Result<Writer> {
        self.partitions(topic)?;
        let max_bytes = self.topic_config(topic)?.record_bytes();
        let producer = Ok(Producer::new(self.access(), None, max_bytes, TIMEOUT)?);
        let outbox = Arc::new(Mutex::new(Outbox { producer, lingering_bytes: 0 }));
        let watched = Arc::downgrade(&outbox);
        let thread = std::thread::Builder::new().name("writer".into());
        (thread.spawn(move || send_stragglers(&watched)))
            .map_err(|error| Error::Unavailable(format!("no thread can be started: {error}")))?;
        Ok(Writer { topic: topic.into(), max_bytes, outbox })
    }
}

impl Writer {
    /// The largest record that the topic takes, counting key, value and headers.
    pub fn max_bytes(&self) -> usize {
        self.max_bytes
    }

    /// Queues a record, waiting while the queue is full. One without a time gets the present.
    pub fn send(&mut self, row: &Row<'_>, partition: Option<u32>) -> Result<()> {
        if row.bytes() > self.max_bytes {
            return Err(Error::Refused(format!(
                "a record has {} bytes, and topic {:?} takes {}; raise the topic's max.message.bytes",
                row.bytes(),
                self.topic,
                self.max_bytes
            )));
        }
        let mut packed = row.headers.to_vec();
        row.stamp.window.into_iter().for_each(|window| headers::push_window(&mut packed, window));
        // Kafka has no times before 1970, and to some clients 0 means none.
        let timestamp = row.stamp.time.finite().map_or_else(|| now().0, |millis| millis.max(1));
        let row = Row { headers: &packed, ..*row };
        lock(&self.outbox).act(|producer| producer.send(&self.topic, partition, timestamp, &row))
    }

    /// Waits until every record is acknowledged, and fails if any was refused.
    pub fn flush(&mut self) -> Result<()> {
        lock(&self.outbox).act(Producer::flush)
    }
}
