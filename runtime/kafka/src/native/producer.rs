//! Writes records, in transactions or not, with no thread of its own.

use std::collections::BTreeMap;
use std::ffi::{CString, c_void};
use std::ptr::{self, NonNull};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use brooklet_engine::batch::{Row, headers};
use rdkafka::bindings::{self as sys, rd_kafka_vtype_t as Field};
use rdkafka::client::Client;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::types::{RDKafkaErrorCode, RDKafkaRespErr, RDKafkaType};
use rdkafka::{ClientConfig, ClientContext, TopicPartitionList};

use super::{Fault, bare_client, millis, text};
use crate::{Result, lock};

/// How far past its time-out a call may run.
const STUCK_AFTER: Duration = Duration::from_secs(1);

/// The first record that the broker refused, or that timed out.
#[derive(Default)]
struct Refusal(Mutex<Option<(RDKafkaErrorCode, String)>>);

impl ClientContext for Refusal {}

unsafe extern "C" fn note_refusal(
    _: *mut sys::rd_kafka_t,
    message: *const sys::rd_kafka_message_t,
    context: *mut c_void,
) {
    // SAFETY: the wrapper sets the opaque to the client's context, and the message is lent to us.
    let (refusal, message, topic) = unsafe {
        (&*context.cast::<Refusal>(), &*message, text(sys::rd_kafka_topic_name((*message).rkt)))
    };
    if message.err != RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR {
        lock(&refusal.0).get_or_insert((message.err.into(), topic));
    }
}

pub(crate) struct Producer {
    topics: BTreeMap<String, NonNull<sys::rd_kafka_topic_t>>,
    client: Arc<Client<Refusal>>,
}

// SAFETY: librdkafka's handles may be used from any thread.
unsafe impl Send for Producer {}

/// A consumer's place in its group at one moment, by which the broker fences a stale owner.
pub(crate) struct Generation(NonNull<sys::rd_kafka_consumer_group_metadata_t>);

// SAFETY: the metadata is a copy that nothing else refers to.
unsafe impl Send for Generation {}

impl Generation {
    fn ptr(&self) -> *const sys::rd_kafka_consumer_group_metadata_t {
        self.0.as_ptr()
    }

    /// None if the consumer has lost its place. A broker would take offsets from it unchecked.
    pub(crate) fn of<C: ConsumerContext>(consumer: &BaseConsumer<C>) -> Option<Generation> {
        // SAFETY: the client is live, and the metadata is a copy that `Drop` destroys.
        unsafe {
            let generation = Generation(NonNull::new(sys::rd_kafka_consumer_group_metadata(
                consumer.client().native_ptr(),
            ))?);
            let is_member =
                sys::rd_kafka_consumer_group_metadata_generation_id(generation.0.as_ptr()) >= 0
                    && !text(sys::rd_kafka_consumer_group_metadata_member_id(
                        generation.0.as_ptr(),
                    ))
                    .is_empty();
            (is_member && !consumer.assignment_lost()).then_some(generation)
        }
    }
}

impl Drop for Generation {
    fn drop(&mut self) {
        // SAFETY: it is ours.
        unsafe { sys::rd_kafka_consumer_group_metadata_destroy(self.0.as_ptr()) };
    }
}

fn field(vtype: Field, u: sys::rd_kafka_vu_s__bindgen_ty_1) -> sys::rd_kafka_vu_t {
    sys::rd_kafka_vu_t { vtype, u }
}

fn memory(vtype: Field, bytes: Option<&[u8]>) -> sys::rd_kafka_vu_t {
    let (ptr, size) =
        bytes.map_or((ptr::null_mut(), 0), |bytes| (bytes.as_ptr().cast_mut().cast(), bytes.len()));
    field(
        vtype,
        sys::rd_kafka_vu_s__bindgen_ty_1 {
            mem: sys::rd_kafka_vu_s__bindgen_ty_1__bindgen_ty_1 { ptr, size },
        },
    )
}

impl Producer {
    pub(crate) fn new(mut config: ClientConfig) -> Result<Producer> {
        config.set("delivery.report.only.error", "true");
        let client =
            bare_client(config, RDKafkaType::RD_KAFKA_PRODUCER, Refusal::default(), |native| {
                // SAFETY: the configuration is live, and the callback has the signature that it expects.
                unsafe { sys::rd_kafka_conf_set_dr_msg_cb(native.ptr(), Some(note_refusal)) }
            })?;
        Ok(Producer { topics: BTreeMap::new(), client: Arc::new(client) })
    }

    fn topic(&mut self, name: &str) -> Result<*mut sys::rd_kafka_topic_t, Fault> {
        if let Some(topic) = self.topics.get(name) {
            return Ok(topic.as_ptr());
        }
        let created = CString::new(name).ok().and_then(|name| {
            // SAFETY: the client and the name are live. `Drop` releases the handle.
            NonNull::new(unsafe {
                sys::rd_kafka_topic_new(self.client.native_ptr(), name.as_ptr(), ptr::null_mut())
            })
        });
        let topic = created.ok_or_else(|| refused(RDKafkaErrorCode::InvalidTopic, name))?;
        self.topics.insert(name.into(), topic);
        Ok(topic.as_ptr())
    }

    /// Queues a record, waiting while the queue is full. A `timestamp` of 0 means the present.
    pub(crate) fn send(
        &mut self,
        topic: &str,
        partition: Option<u32>,
        timestamp: i64,
        row: &Row<'_>,
    ) -> Result<(), Fault> {
        use sys::rd_kafka_vu_s__bindgen_ty_1 as Value;
        let rkt = self.topic(topic)?;
        // SAFETY: the key, value and headers are copied by the calls that are given them. The list
        // of headers passes to the message if it is queued, and is destroyed here if it is not.
        unsafe {
            let headers =
                if row.headers.is_empty() { ptr::null_mut() } else { sys::rd_kafka_headers_new(4) };
            for (name, value) in headers::iter(row.headers) {
                let (data, length) =
                    value.map_or((ptr::null(), 0), |value| (value.as_ptr(), value.len()));
                sys::rd_kafka_header_add(
                    headers,
                    name.as_ptr().cast(),
                    name.len() as isize,
                    data.cast(),
                    length as isize,
                );
            }
            let fields = [
                field(Field::RD_KAFKA_VTYPE_RKT, Value { rkt }),
                field(
                    Field::RD_KAFKA_VTYPE_PARTITION,
                    Value { i32_: partition.map_or(-1, |number| number as i32) },
                ),
                field(Field::RD_KAFKA_VTYPE_MSGFLAGS, Value { i: sys::RD_KAFKA_MSG_F_COPY }),
                field(Field::RD_KAFKA_VTYPE_TIMESTAMP, Value { i64_: timestamp }),
                memory(Field::RD_KAFKA_VTYPE_KEY, row.key),
                memory(Field::RD_KAFKA_VTYPE_VALUE, row.value),
                field(Field::RD_KAFKA_VTYPE_HEADERS, Value { headers }),
            ];
            loop {
                match Fault::check(sys::rd_kafka_produceva(
                    self.client.native_ptr(),
                    fields.as_ptr(),
                    fields.len(),
                )) {
                    Ok(()) => return Ok(()),
                    // Queued records time out, so this wait ends even if the broker is gone.
                    Err(fault) if fault.code == RDKafkaErrorCode::QueueFull => {
                        sys::rd_kafka_flush(self.client.native_ptr(), 1);
                    }
                    Err(fault) => {
                        if !headers.is_null() {
                            sys::rd_kafka_headers_destroy(headers);
                        }
                        sys::rd_kafka_poll(self.client.native_ptr(), 0);
                        return Err(self
                            .take_refusal()
                            .unwrap_or_else(|| refused(fault.code, topic)));
                    }
                }
            }
        }
    }

    /// Waits until the broker has acknowledged every record.
    pub(crate) fn flush(&mut self, timeout: Duration) -> Result<(), Fault> {
        let deadline = Instant::now() + timeout;
        // With no report for a success to wake it, a longer flush would look only every 10 ms.
        // SAFETY: the client is live.
        while unsafe { sys::rd_kafka_flush(self.client.native_ptr(), 1) }
            != RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR
        {
            if Instant::now() > deadline {
                let message = "Kafka has not acknowledged the records written to it".into();
                return Err(Fault {
                    code: RDKafkaErrorCode::OperationTimedOut,
                    message,
                    abortable: false,
                });
            }
        }
        self.take_refusal().map_or(Ok(()), Err)
    }

    fn take_refusal(&self) -> Option<Fault> {
        lock(&self.client.context().0).take().map(|(code, topic)| refused(code, &topic))
    }

    /// Ends whatever an earlier producer of the same transactional id left open.
    pub(crate) fn init_transactions(&mut self, timeout: Duration) -> Result<(), Fault> {
        // SAFETY: the client is live, and the returned error is ours. The same holds below.
        unsafe {
            Fault::check(sys::rd_kafka_init_transactions(self.client.native_ptr(), millis(timeout)))
        }
    }

    pub(crate) fn begin(&mut self) -> Result<(), Fault> {
        // SAFETY: as above.
        unsafe { Fault::check(sys::rd_kafka_begin_transaction(self.client.native_ptr())) }
    }

    pub(crate) fn send_offsets(
        &mut self,
        offsets: TopicPartitionList,
        generation: Generation,
        timeout: Duration,
    ) -> Result<(), Fault> {
        let client = self.client.clone();
        // After a broker's restart this call may never return, whatever its time-out.
        // SAFETY: as above; the closure owns all that the call is given.
        unless_stuck(timeout + STUCK_AFTER, move || unsafe {
            Fault::check(sys::rd_kafka_send_offsets_to_transaction(
                client.native_ptr(),
                offsets.ptr(),
                generation.ptr(),
                millis(timeout),
            ))
        })
    }

    pub(crate) fn commit(&mut self, timeout: Duration) -> Result<(), Fault> {
        // SAFETY: as above.
        unsafe {
            Fault::check(sys::rd_kafka_commit_transaction(
                self.client.native_ptr(),
                millis(timeout),
            ))
        }
    }

    pub(crate) fn abort(&mut self, timeout: Duration) -> Result<(), Fault> {
        // SAFETY: as above.
        let aborted = unsafe {
            Fault::check(sys::rd_kafka_abort_transaction(self.client.native_ptr(), millis(timeout)))
        };
        // The records that the abort purged are no refusal of the next transaction's.
        self.take_refusal();
        aborted
    }
}

/// Makes a call on a thread of its own, which is left behind with all it owns if it takes too long.
fn unless_stuck(
    patience: Duration,
    call: impl FnOnce() -> Result<(), Fault> + Send + 'static,
) -> Result<(), Fault> {
    let fatal =
        |message| Fault { code: RDKafkaErrorCode::OperationTimedOut, message, abortable: false };
    let (answer, reply) = mpsc::sync_channel(1);
    let thread = std::thread::Builder::new().name("offsets".into());
    let started = thread.spawn(move || drop(answer.send(call())));
    started.map_err(|error| fatal(format!("a thread could not be started: {error}")))?;
    let stuck = |_| Err(fatal("Kafka has not taken a transaction's offsets".into()));
    reply.recv_timeout(patience).unwrap_or_else(stuck)
}

fn refused(code: RDKafkaErrorCode, topic: &str) -> Fault {
    Fault {
        code,
        message: format!("writing to the topic {topic:?} failed: {code}"),
        abortable: false,
    }
}

impl Drop for Producer {
    fn drop(&mut self) {
        for topic in self.topics.values() {
            // SAFETY: the handle is ours, and its client is dropped after this.
            unsafe { sys::rd_kafka_topic_destroy(topic.as_ptr()) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_that_never_returns_ends_the_session_instead_of_the_worker() {
        let (_held, never) = mpsc::channel::<()>();
        let hang = move || never.recv().or(Ok(()));
        assert!(!unless_stuck(Duration::from_millis(1), hang).unwrap_err().abortable);
        assert!(unless_stuck(Duration::from_secs(60), || Ok(())).is_ok());
    }
}
