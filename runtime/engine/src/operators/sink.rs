//! Hands records to a sink in a form that its topic will take and keep, or fails them.

use std::borrow::Cow;

use brooklet_formats::Encoder;
use brooklet_plan::definition;
use brooklet_record::batch::{Batch, Row, WindowStamp, event_time, sink_partition};
use brooklet_record::fields::Spelling;
use brooklet_record::partitioner::Partitioner;
use brooklet_record::time::Time;

use super::{Context, Operator, Stop};
use crate::SinkRules;

pub(super) struct Sink {
    pub(super) index: usize,
}

/// The key as Kafka Streams' windowed serdes write it: a time window adds its start, and a session
/// its end and then its start.
fn windowed_key(key: &[u8], window: WindowStamp, is_session: bool) -> Vec<u8> {
    let end = window.end.0.to_be_bytes();
    [key, if is_session { &end } else { &[] }, &window.start.0.to_be_bytes()].concat()
}

/// The producer itself hashes a key as Java's does.
fn chooses_partitions(sink: &definition::Sink) -> bool {
    sink.partition_by.is_some() || sink.partitioner != Partitioner::Murmur2
}

impl SinkRules {
    /// The partition that the sink chooses for a record that is written with `key`. None where a
    /// function has chosen, or the producer will.
    fn partition_for(
        &self,
        sink: &definition::Sink,
        row: &Row<'_>,
        key: Option<&[u8]>,
    ) -> Result<Option<u32>, String> {
        if let Some(given) = sink_partition::read(row.headers)? {
            return match self.partitions.filter(|count| given >= *count) {
                None => Ok(None),
                Some(count) => Err(format!(
                    "it is for partition {given}, and topic {:?} has the partitions 0 to {}",
                    sink.topic,
                    count - 1
                )),
            };
        }
        let hashed = match sink.partition_by.as_ref().map(|it| it.key(row, Spelling::Canonical)) {
            Some(Ok(text)) => Some(text),
            Some(Err(_)) if row.value.is_none() => {
                return Err("it has no value, and its key lacks the field of \"partition_by\", \
                            so the partition of the row that it deletes is unknown; partition by the key"
                    .into());
            }
            Some(Err(lack)) if !lack.is_null() => return Err(format!("the partition_by {lack}")),
            _ => key.filter(|_| chooses_partitions(sink)).map(Cow::Borrowed),
        };
        Ok(hashed.zip(self.partitions).map(|(it, count)| sink.partitioner.partition_of(&it, count)))
    }

    fn take_all_of(&self, batch: &Batch) -> bool {
        self.refused.is_empty()
            && !(self.needs_key && batch.keys.iter().any(|key| key.is_none()))
            && (batch.bytes() <= self.record_bytes
                || batch.rows().all(|row| row.bytes() <= self.record_bytes))
    }

    fn refusal(&self, row: &Row<'_>, topic: &str) -> Option<String> {
        if row.bytes() > self.record_bytes {
            return Some(format!(
                "the record has {} bytes, and topic {topic:?} takes {}; raise the topic's max.message.bytes, or write less",
                row.bytes(),
                self.record_bytes
            ));
        }
        if self.needs_key && row.key.is_none() {
            return Some(format!(
                "the record has no key, and topic {topic:?} is compacted; give such records a key, or filter them out. This one can be redriven only if the topic stops being compacted"
            ));
        }
        let reason = (!self.refused.is_empty()).then(|| self.refused.get(&row.fingerprint()))??;
        Some(format!("Kafka refused the record for topic {topic:?}: {reason}"))
    }
}

impl Operator for Sink {
    fn receive(&mut self, input: &mut Batch, cx: &mut Context<'_>) -> Result<usize, Stop> {
        let (sink, rules) =
            (&cx.setup.plan.pipeline.sinks[self.index], &cx.setup.sinks[self.index]);
        let oldest = rules.oldest_timestamp.map_or(Time::NONE, |age| cx.now - age);
        let (rows, mut written, mut headers) = (input.len(), Batch::default(), Vec::new());
        let are_recent = input.stamps.iter().all(|stamp| stamp.time >= oldest);
        let mut encoder = (!sink.formats.is_plain()).then(|| Encoder::new(&sink.formats));
        let keeps_rows = encoder.is_none()
            && !sink.window_key
            && !chooses_partitions(sink)
            && !sink_partition::is_in(input);
        if are_recent && keeps_rows && rules.take_all_of(input) {
            written = std::mem::take(input);
        }
        for (index, as_json) in input.rows().enumerate() {
            let row = match encoder.as_mut().map(|encoder| encoder.write(as_json)) {
                Some(Ok(encoded)) if rules.is_encoded => encoded,
                Some(Err(reason)) => {
                    cx.fail(index, &as_json, reason);
                    continue;
                }
                _ => as_json,
            };
            let window = row.stamp.window.filter(|_| sink.window_key);
            let key = window.map(|window| {
                windowed_key(row.key.unwrap_or_default(), window, row.stamp.is_session)
            });
            let key = key.as_deref().or(row.key);
            let partition = rules.partition_for(sink, &as_json, key);
            let mut row = Row { key, ..row };
            let partition = match rules.refusal(&row, &sink.topic).map_or(partition, Err) {
                Ok(partition) => partition,
                Err(reason) => {
                    cx.fail(index, &as_json, reason);
                    continue;
                }
            };
            if row.stamp.time < oldest || partition.is_some() {
                row.headers.clone_into(&mut headers);
                partition.into_iter().for_each(|it| sink_partition::push(&mut headers, it));
                if row.stamp.time < oldest {
                    event_time::push(&mut headers, row.stamp.time);
                    row.stamp.time = oldest;
                    cx.step.raised_timestamps += 1;
                }
                row.headers = &headers;
            }
            written.push(row);
        }
        cx.counters.written += written.len() as u64;
        cx.output.sinks.push((self.index, written));
        Ok(rows)
    }
}
