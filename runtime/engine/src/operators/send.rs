//! Sends records to the tasks of a later stage.

use std::sync::Arc;

use brooklet_formats::debezium::Change;
use brooklet_record::batch::codec::Cursor;
use brooklet_record::batch::{Batch, Row};
use brooklet_record::time::Time;

use super::prefold::Prefold;
use super::{Context, Operator, Stop};
use crate::function::Groups;
use crate::repartition::{MESSAGE_BYTES, Payload, Route};
use crate::{Envelope, Message, Output, Progress};

/// With fewer rows for each task, columns would cost more to set up than encoding does.
const ROWS_FOR_COLUMNS: usize = 64;

pub(super) struct Send {
    pub(super) route: Route,
    /// The number of its own task.
    pub(super) task: u32,
    pub(super) stage: usize,
    pub(super) broadcast: bool,
    /// Its records are a table's change events, and every task has rows that a truncate deletes.
    pub(super) has_truncates: bool,
    pub(super) prefold: Option<Prefold>,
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

    /// The task that owns each row's key. A row without one stays, and so does a broadcast's.
    fn owners(&self, input: &Batch, cx: &Context<'_>) -> Vec<u32> {
        let (receiver, placement) =
            (&cx.setup.plan.stages[self.stage], cx.setup.placements[self.stage]);
        if self.broadcast || placement.tasks == 1 {
            return vec![0; input.len()];
        }
        let own = self.task % placement.tasks;
        input
            .keys
            .iter()
            .map(|key| key.map_or(own, |key| receiver.task_of(key, placement)))
            .collect()
    }

    /// Gives each task a batch of its rows.
    fn split(&self, input: Batch, owners: &[u32], topic: Option<Arc<str>>, cx: &mut Context<'_>) {
        let envelope = self.envelope(input.stamps[input.len() - 1].watermark);
        let mut post = |task, batch: Batch| {
            let (rows, whole) =
                (batch.len(), Payload::Whole(envelope, batch.into(), topic.clone()));
            self.post(task, rows, whole, cx.output);
        };
        if owners.iter().all(|owner| *owner == owners[0]) {
            return post(owners[0], input);
        }
        let tasks = cx.setup.placements[self.stage].tasks as usize;
        let shares = Groups::of(tasks, owners.iter().copied().zip(0..));
        for (task, rows) in (0..).zip(shares.iter()).filter(|(_, rows)| !rows.is_empty()) {
            post(task, input.select(rows));
        }
    }

    /// Encodes each row for its owner, or for all.
    fn divide(&self, input: &Batch, owners: &[u32], cx: &mut Context<'_>) {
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
        for (mut row, &own) in input.rows().zip(owners) {
            (row.stamp.order, watermark) = (0, row.stamp.watermark);
            // Beyond here a table ranks its rows by their offsets.
            row.stamp.is_superseded = false;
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
        let (rows, tasks) = (input.len(), cx.setup.placements[self.stage].tasks);
        // Folding saves nothing where the rows stay as they are, in this task's own slot.
        let is_own = |key: Option<&[u8]>| {
            let (receiver, placement) =
                (&cx.setup.plan.stages[self.stage], cx.setup.placements[self.stage]);
            key.is_none_or(|key| receiver.task_of(key, placement) == self.task)
        };
        let prefold = self.prefold.as_mut().filter(|_| !input.keys.iter().all(is_own));
        let folded = prefold.and_then(|prefold| prefold.fold(input, cx));
        let mut input = folded.unwrap_or_else(|| std::mem::take(input));
        let owners = self.owners(&input, cx);
        let is_for_all = tasks > 1
            && (self.broadcast
                || (self.has_truncates && input.rows().any(|it| self.is_truncate(&it))));
        let suits_columns = input.len() >= ROWS_FOR_COLUMNS * tasks as usize
            || owners.iter().all(|owner| *owner == owners[0]);
        match (suits_columns && !is_for_all).then(|| Send::only_topic(&mut input, cx)).flatten() {
            Some(topic) => self.split(input, &owners, topic, cx),
            None => self.divide(&input, &owners, cx),
        }
        Ok(rows)
    }
}
