//! Hands records to a sink, unless its topic would refuse them.

use brooklet_record::batch::{Batch, Row, WindowStamp};

use super::{Context, Operator, Stop};

pub(super) struct Sink {
    pub(super) index: usize,
    /// A larger record would fail its transaction, and every retry of it.
    pub(super) max_bytes: usize,
}

/// The key as Kafka Streams' windowed serdes write it: a time window adds its start, and a session
/// its end and then its start.
fn windowed_key(key: &[u8], window: WindowStamp, is_session: bool) -> Vec<u8> {
    let end = window.end.0.to_be_bytes();
    [key, if is_session { &end } else { &[] }, &window.start.0.to_be_bytes()].concat()
}

impl Operator for Sink {
    fn receive(&mut self, input: &mut Batch, cx: &mut Context<'_>) -> Result<usize, Stop> {
        let sink = &cx.setup.plan.pipeline.sinks[self.index];
        let rows = input.len();
        let all_fit = input.bytes() <= self.max_bytes
            || input.rows().all(|row| row.bytes() <= self.max_bytes);
        let mut written = Batch::default();
        if all_fit && !sink.window_key {
            written = std::mem::take(input);
        }
        for (index, row) in input.rows().enumerate() {
            let window = row.stamp.window.filter(|_| sink.window_key);
            let key = window.map(|window| {
                windowed_key(row.key.unwrap_or_default(), window, row.stamp.is_session)
            });
            let row = Row { key: key.as_deref().or(row.key), ..row };
            if row.bytes() <= self.max_bytes {
                written.push(row);
                continue;
            }
            let reason = format!(
                "the record has {} bytes, and topic {:?} takes {}; raise the topic's max.message.bytes, or write less",
                row.bytes(),
                sink.topic,
                self.max_bytes
            );
            cx.fail(index, &input.row(index), reason);
        }
        cx.counters.written += written.len() as u64;
        cx.output.sinks.push((self.index, written));
        Ok(rows)
    }
}
