//! Reads committed records by the thousand, straight into columns.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::time::Duration;

use brooklet_engine::batch::{Batch, Row, Stamp, headers};
use brooklet_engine::time::Time;
use rdkafka::client::{Client, DefaultClientContext};
use rdkafka::types::{RDKafkaErrorCode, RDKafkaRespErr, RDKafkaType};
use rdkafka::{Offset, TopicPartitionList, bindings as sys};

use super::{Fault, bare_client, bytes, millis, text};
use crate::cluster::partition_list;
use crate::{Cluster, Error, Partition, Result};

const BATCH_BYTES: usize = 4 << 20;

const SETTINGS: [(&str, &str); 11] = [
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    // Any other value would hide records that retention has removed.
    ("auto.offset.reset", "error"),
    ("isolation.level", "read_committed"),
    // The last offsets of a partition may be markers or aborted records, which are never delivered.
    ("enable.partition.eof", "true"),
    // By default a full queue stops fetching for a second.
    ("fetch.queue.backoff.ms", "1"),
    ("queued.min.messages", "20000"),
    ("queued.max.messages.kbytes", "16384"),
    ("max.partition.fetch.bytes", "262144"),
    ("fetch.max.bytes", "2097152"),
    ("fetch.error.backoff.ms", "100"),
];

/// How long a broker may hold a fetch that finds nothing. Records end the wait at once, but a
/// partition that is newly assigned waits for it, as does the news that one is at its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wait {
    Short,
    Long,
}

/// Consecutive records of one partition. It has none if only the position moved.
#[derive(Clone, Debug)]
pub struct Fetched {
    pub topic: Arc<str>,
    pub partition: u32,
    pub batch: Batch,
    /// Where reading goes on.
    pub next_offset: i64,
    /// The partition had nothing more to give just then.
    pub reaches_end: bool,
}

/// A consumer of assigned partitions, which belongs to no group.
pub struct Reader {
    queue: NonNull<sys::rd_kafka_queue_t>,
    messages: Vec<*mut sys::rd_kafka_message_t>,
    packed_headers: Vec<u8>,
    /// An error that came with records, and is reported after them. What followed it was dropped,
    /// so the reader must be too.
    failure: Option<Error>,
    client: Client<DefaultClientContext>,
}

// SAFETY: librdkafka's handles may be used from any thread, and `messages` is empty between calls.
unsafe impl Send for Reader {}

impl Cluster {
    pub fn reader(&self) -> Result<Reader> {
        self.reader_in_group(&self.readers_group(), Wait::Short)
    }

    /// `group` is only named to the broker, which may allow a client no other names.
    pub(crate) fn reader_in_group(&self, group: &str, wait: Wait) -> Result<Reader> {
        let wait = ("fetch.wait.max.ms", if wait == Wait::Short { "250" } else { "2500" });
        let mut config = self.config(&[&SETTINGS[..], &[wait]].concat());
        config.set("group.id", group);
        let client =
            bare_client(config, RDKafkaType::RD_KAFKA_CONSUMER, DefaultClientContext, |_| {})?;
        // SAFETY: the client is live. `Drop` releases the queue before it.
        let queue = unsafe {
            sys::rd_kafka_poll_set_consumer(client.native_ptr());
            sys::rd_kafka_queue_get_consumer(client.native_ptr())
        };
        let queue = NonNull::new(queue).expect("a consumer with a group.id has a queue");
        Ok(Reader {
            queue,
            messages: Vec::new(),
            packed_headers: Vec::new(),
            failure: None,
            client,
        })
    }
}

impl Reader {
    /// Starts reading these partitions, at these offsets, beside those that it reads already.
    pub fn assign(&mut self, starts: &[(&str, u32, i64)]) -> Result<()> {
        self.start(
            &starts
                .iter()
                .map(|(topic, number, offset)| ((Arc::from(*topic), *number), *offset))
                .collect(),
        )
    }

    pub(crate) fn start(&mut self, starts: &BTreeMap<Partition, i64>) -> Result<()> {
        let list = partition_list(
            starts.iter().map(|(partition, offset)| (partition, Offset::Offset(*offset))),
        );
        self.change(&list, sys::rd_kafka_incremental_assign)
    }

    /// What was fetched from these partitions, and not yet read, is dropped.
    pub(crate) fn stop<'a>(
        &mut self,
        partitions: impl IntoIterator<Item = &'a Partition>,
    ) -> Result<()> {
        let list =
            partition_list(partitions.into_iter().map(|partition| (partition, Offset::Invalid)));
        self.change(&list, sys::rd_kafka_incremental_unassign)
    }

    fn change(
        &mut self,
        list: &TopicPartitionList,
        call: unsafe extern "C" fn(
            *mut sys::rd_kafka_t,
            *const sys::rd_kafka_topic_partition_list_t,
        ) -> *mut sys::rd_kafka_error_t,
    ) -> Result<()> {
        if list.count() == 0 {
            return Ok(());
        }
        // SAFETY: the client and the list are live, and the returned error is ours.
        Ok(unsafe { Fault::check(call(self.client.native_ptr(), list.ptr())) }?)
    }

    /// A partition's end as the last fetch reported it.
    pub(crate) fn known_end(&self, (topic, number): &Partition) -> Option<i64> {
        let (topic, mut low, mut high) = (CString::new(&**topic).ok()?, -1, -1);
        // SAFETY: all pointers are to live values.
        unsafe {
            sys::rd_kafka_get_watermark_offsets(
                self.client.native_ptr(),
                topic.as_ptr(),
                *number as i32,
                &mut low,
                &mut high,
            )
        };
        (high >= 0).then_some(high)
    }

    /// Waits up to `wait` for a first record, and takes whatever else has arrived with it.
    pub fn read(&mut self, wait: Duration, max_records: usize) -> Result<Vec<Fetched>> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        // A call waits until it has all that it asks for, so the one that waits asks for one.
        self.take(Duration::ZERO, max_records);
        if self.messages.is_empty() && !wait.is_zero() {
            self.take(wait, 1);
            self.take(Duration::ZERO, max_records.saturating_sub(1));
        }
        let mut fetched: Vec<Fetched> = Vec::new();
        let mut open: BTreeMap<(*mut sys::rd_kafka_topic_t, i32), usize> = BTreeMap::new();
        let mut current = None;
        let mut messages = std::mem::take(&mut self.messages);
        let mut broken = None;
        for pointer in &messages {
            // SAFETY: librdkafka gave us the message, and it is destroyed only below.
            let message = unsafe { &**pointer };
            let is_end = message.err == RDKafkaRespErr::RD_KAFKA_RESP_ERR__PARTITION_EOF;
            if !is_end && message.err != RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR {
                broken = failure_of(message);
                if broken.is_some() {
                    break;
                }
                continue;
            }
            let id = (message.rkt, message.partition);
            let known = current
                .filter(|(last, _)| *last == id)
                .map(|(_, index)| index)
                .or_else(|| open.get(&id).copied());
            let index = known
                .filter(|index: &usize| fetched[*index].batch.bytes() < BATCH_BYTES)
                .unwrap_or_else(|| {
                    let batch = if fetched.is_empty() {
                        Batch::with_room(messages.len(), message.len)
                    } else {
                        Batch::default()
                    };
                    fetched.push(Fetched {
                        topic: topic_of(message),
                        partition: message.partition as u32,
                        batch,
                        next_offset: 0,
                        reaches_end: false,
                    });
                    open.insert(id, fetched.len() - 1);
                    fetched.len() - 1
                });
            current = Some((id, index));
            let run = &mut fetched[index];
            run.next_offset = run.next_offset.max(message.offset + i64::from(!is_end));
            run.reaches_end = is_end;
            if !is_end {
                run.batch.push(row_of(message, &mut self.packed_headers));
            }
        }
        for message in messages.drain(..) {
            // SAFETY: all that was needed of it has been copied.
            unsafe { sys::rd_kafka_message_destroy(message) };
        }
        (self.messages, self.failure) = (messages, broken);
        Ok(fetched)
    }

    /// Appends up to `count` messages to `self.messages`.
    fn take(&mut self, wait: Duration, count: usize) {
        let held = self.messages.len();
        self.messages.reserve(count);
        // SAFETY: there is room for `count` more pointers, and the call says how many it wrote.
        unsafe {
            let room = self.messages.as_mut_ptr().add(held);
            let taken =
                sys::rd_kafka_consume_batch_queue(self.queue.as_ptr(), millis(wait), room, count);
            self.messages.set_len(held + usize::try_from(taken).unwrap_or(0));
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        // SAFETY: the queue is ours, and its client is dropped after this.
        unsafe { sys::rd_kafka_queue_destroy(self.queue.as_ptr()) };
    }
}

fn topic_of(message: &sys::rd_kafka_message_t) -> Arc<str> {
    if message.rkt.is_null() {
        return "".into();
    }
    // SAFETY: a message holds a reference to its topic.
    unsafe { text(sys::rd_kafka_topic_name(message.rkt)) }.into()
}

#[inline]
fn row_of<'a>(message: &'a sys::rd_kafka_message_t, packed: &'a mut Vec<u8>) -> Row<'a> {
    packed.clear();
    // SAFETY: the key, payload and headers belong to the message, which outlives the row.
    unsafe {
        let mut list = ptr::null_mut();
        if sys::rd_kafka_message_headers(message, &mut list)
            == RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR
        {
            for index in 0..sys::rd_kafka_header_cnt(list) {
                let (mut name, mut value, mut length) = (ptr::null(), ptr::null(), 0);
                sys::rd_kafka_header_get_all(list, index, &mut name, &mut value, &mut length);
                headers::push(
                    packed,
                    std::ffi::CStr::from_ptr(name).to_bytes(),
                    bytes(value, length),
                );
            }
        }
        let timestamp = match sys::rd_kafka_message_timestamp(message, ptr::null_mut()) {
            -1 => Time::NONE,
            millis => Time(millis),
        };
        Row {
            key: bytes(message.key, message.key_len),
            value: bytes(message.payload, message.len),
            partner: None,
            headers: packed,
            stamp: Stamp::read(timestamp, message.offset),
        }
    }
}

/// None for an error that librdkafka retries by itself.
fn failure_of(message: &sys::rd_kafka_message_t) -> Option<Error> {
    use RDKafkaErrorCode as Code;
    let (topic, partition) = (topic_of(message), message.partition as u32);
    // SAFETY: the text belongs to the message, and is copied.
    let cause = unsafe { text(sys::rd_kafka_message_errstr(message)) };
    match Code::from(message.err) {
        Code::AutoOffsetReset | Code::OffsetOutOfRange | Code::LogTruncation => {
            Some(Error::OutOfRange { topic, partition })
        }
        // After these the library would go on with later records, and these would be lost unseen.
        Code::BadCompression
        | Code::BadMessage
        | Code::NotImplemented
        | Code::MessageSizeTooLarge
        | Code::TopicAuthorizationFailed => Some(Error::Refused(format!(
            "partition {partition} of {topic:?} cannot be read at offset {}: {cause}",
            message.offset
        ))),
        Code::Fatal => Some(Error::Unavailable(cause)),
        _ => {
            tracing::debug!(%topic, partition, "retrying a fetch: {cause}");
            None
        }
    }
}
