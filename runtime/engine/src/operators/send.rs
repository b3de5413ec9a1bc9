//! Sends records to the tasks of a later stage.

use std::sync::Arc;

use brooklet_formats::debezium::Change;
use brooklet_record::batch::codec::Cursor;
use brooklet_record::batch::{Batch, Row};
use brooklet_record::time::Time;

use super::{Context, Operator, Stop};
use crate::repartition::{MESSAGE_BYTES, Payload, Route};
use crate::{Envelope, Message, Output, Progress};

pub(super) struct Send {
    pub(super) route: Route,
    /// The number of its own task.
    pub(super) task: u32,
    pub(super) stage: usize,
    pub(super) broadcast: bool,
    /// Its records are a table's change events, and every task has rows that a truncate deletes.
    pub(super) has_truncates: bool,
}

/// The rows for one task so far.
struct Share {
    bytes: Vec<u8>,
    cursor: Cursor,
    rows: usize,
}

impl Send {
    fn envelope(&self, watermark: Time) -> Envelope {
        Envelope {
            route: self.route,
            task: self.task,
            progress: Progress { watermark, idle: false },
        }
    }

    #[inline(always)]
    fn is_truncate(&self, row: &Row<'_>) -> bool {
        self.has_truncates
            && row.key.is_none()
            && matches!(row.value.map(Change::of), Some(Ok(Change::Truncate)))
    }

    fn post(&self, task: u32, rows: usize, payload: Payload, output: &mut Output) {
        output.messages.push(Message { stage: self.stage, task, rows, route: self.route, payload });
    }

    /// The one topic that the rows are of, or none if none has an origin. None at all for several.
    fn only_topic(input: &mut Batch, cx: &Context<'_>) -> Option<Option<Arc<str>>> {
        let mut topic = None;
        for stamp in &mut input.stamps {
            stamp.is_superseded = false;
            if stamp.origin.is_some_and(|it| *topic.get_or_insert(it.topic) != it.topic) {
                return None;
            }
        }
        Some(topic.map(|topic| cx.topics.name(topic).clone()))
    }

    /// Encodes each row for the task that `share_of` gives, or for all.
    fn divide(&self, input: &Batch, share_of: impl Fn(Option<&[u8]>) -> u32, cx: &mut Context<'_>) {
        let tasks = cx.setup.placements[self.stage].tasks;
        let shares = if self.broadcast { 1 } else { tasks };
        let room = (input.bytes() + 24 * input.len()) / input.len().min(shares as usize);
        let post = |number: u32, share: Share, watermark: Time, output: &mut Output| {
            for task in if self.broadcast { 0..tasks } else { number..number + 1 } {
                let bytes = self.envelope(watermark).seal(&share.bytes);
                self.post(task, share.rows, Payload::Encoded(bytes), output);
            }
        };
        // A few rows must not cost as much as there are tasks.
        let (mut places, mut open) = (vec![0_u32; shares as usize], Vec::new());
        let begin = || Share {
            bytes: Vec::with_capacity((room + room / 4).min(MESSAGE_BYTES)),
            cursor: Cursor::at_start(),
            rows: 0,
        };
        let mut watermark = Time::NONE;
        for mut row in input.rows() {
            (row.stamp.order, watermark) = (0, row.stamp.watermark);
            // Beyond here a table ranks its rows by their offsets.
            row.stamp.is_superseded = false;
            let own = if shares == 1 { 0 } else { share_of(row.key) };
            for number in if self.is_truncate(&row) { 0..shares } else { own..own + 1 } {
                let place = &mut places[number as usize];
                if *place == 0 {
                    open.push((number, begin()));
                    *place = open.len() as u32;
                }
                let (_, share) = &mut open[*place as usize - 1];
                share.cursor.write(&mut share.bytes, &row, cx.topics);
                share.rows += 1;
                if share.bytes.len() >= MESSAGE_BYTES {
                    post(number, std::mem::replace(share, begin()), watermark, cx.output);
                }
            }
        }
        for (number, share) in open.into_iter().filter(|(_, share)| share.rows > 0) {
            post(number, share, watermark, cx.output);
        }
    }
}

impl Operator for Send {
    fn receive(&mut self, input: &mut Batch, cx: &mut Context<'_>) -> Result<usize, Stop> {
        let (receiver, placement) =
            (&cx.setup.plan.stages[self.stage], cx.setup.placements[self.stage]);
        let (own, rows) = (self.task % placement.tasks, input.len());
        let share_of = |key: Option<&[u8]>| key.map_or(own, |key| receiver.task_of(key, placement));
        let stays = placement.tasks == 1
            || (!self.broadcast
                && input.keys.iter().all(|key| share_of(key) == own)
                && !(self.has_truncates && input.rows().any(|row| self.is_truncate(&row))));
        match stays.then(|| Send::only_topic(input, cx)).flatten() {
            Some(topic) => {
                let envelope = self.envelope(input.stamps[rows - 1].watermark);
                let whole = Payload::Whole(envelope, Box::new(std::mem::take(input)), topic);
                self.post(own, rows, whole, cx.output);
            }
            None => self.divide(input, share_of, cx),
        }
        Ok(rows)
    }
}
