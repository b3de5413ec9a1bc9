//! Hands records to a sink in a form that its topic will take and keep, or fails them.

use brooklet_record::batch::{Batch, Row, WindowStamp, event_time};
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

impl SinkRules {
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
                "the record has no key, and topic {topic:?} is compacted; give it a key, or filter it out"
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
        if are_recent && !sink.window_key && rules.take_all_of(input) {
            written = std::mem::take(input);
        }
        for (index, row) in input.rows().enumerate() {
            let window = row.stamp.window.filter(|_| sink.window_key);
            let key = window.map(|window| {
                windowed_key(row.key.unwrap_or_default(), window, row.stamp.is_session)
            });
            let mut row = Row { key: key.as_deref().or(row.key), ..row };
            if let Some(reason) = rules.refusal(&row, &sink.topic) {
                cx.fail(index, &input.row(index), reason);
                continue;
            }
            if row.stamp.time < oldest {
                row.headers.clone_into(&mut headers);
                event_time::push(&mut headers, row.stamp.time);
                (row.headers, row.stamp.time) = (&headers, oldest);
                cx.step.raised_timestamps += 1;
            }
            written.push(row);
        }
        cx.counters.written += written.len() as u64;
        cx.output.sinks.push((self.index, written));
        Ok(rows)
    }
}
