//! Sends records, and this task's watermark, to the tasks of a later stage.

use brooklet_record::batch::Batch;
use brooklet_record::batch::codec::Cursor;

use super::{Context, Operator, Stop};
use crate::state::space::Space;
use crate::{Envelope, Message, Output, Progress};

/// A message is closed once it has this much, so it holds at most one more record than that.
const MESSAGE_BYTES: usize = 256 << 10;

/// A task that gets no records still hears of the watermark after this many rows for each task.
/// Were it told only at commits, it would keep the state of a whole commit's worth of backlog.
const ROWS_BETWEEN_WATERMARKS: usize = 256;

pub(super) struct Send {
    /// Its progress is what every task has been told.
    envelope: Envelope,
    stage: usize,
    tasks: u32,
    broadcast: bool,
    rows_since_all_heard: usize,
}

impl Send {
    pub(super) fn new(
        (sender, task): (u32, u32),
        (stage, inbox): (usize, Space),
        tasks: u32,
        broadcast: bool,
    ) -> Send {
        Send {
            envelope: Envelope { inbox, sender, task, progress: Progress::default() },
            stage,
            tasks,
            broadcast,
            rows_since_all_heard: 0,
        }
    }

    /// Sends to one task, or to all.
    fn post(&self, to: Option<u32>, progress: Progress, rows: &[u8], output: &mut Output) {
        for task in to.map_or(0..self.tasks, |task| task..task + 1) {
            output.messages.push(Message {
                stage: self.stage,
                task,
                bytes: Envelope { progress, ..self.envelope }.seal(rows),
            });
        }
    }
}

impl Operator for Send {
    fn receive(&mut self, input: &mut Batch, cx: &mut Context<'_>) -> Result<usize, Stop> {
        let shares = if self.broadcast { 1 } else { self.tasks };
        let room = (input.bytes() + 24 * input.len()) / shares as usize;
        let begin =
            || (Vec::with_capacity((room + room / 4).min(MESSAGE_BYTES)), Cursor::at_start());
        let mut open: Vec<_> = std::iter::repeat_with(begin).take(shares as usize).collect();
        let (mut progress, receiver) = (Progress::default(), &cx.setup.plan.stages[self.stage]);
        for mut row in input.rows() {
            let share = receiver.task_of(row.key.unwrap_or_default(), shares);
            let (bytes, cursor) = &mut open[share as usize];
            (row.stamp.order, progress.watermark) = (0, row.stamp.watermark);
            // Beyond here a table ranks its rows by their offsets.
            row.stamp.is_superseded = false;
            cursor.write(bytes, &row, cx.topics);
            if bytes.len() >= MESSAGE_BYTES {
                self.post((!self.broadcast).then_some(share), progress, bytes, cx.output);
                open[share as usize] = begin();
            }
        }
        self.rows_since_all_heard += input.len();
        let tells_all = self.rows_since_all_heard >= ROWS_BETWEEN_WATERMARKS * self.tasks as usize;
        if tells_all {
            self.rows_since_all_heard = 0;
        }
        for (share, (bytes, _)) in
            (0..).zip(&open).filter(|(_, (bytes, _))| tells_all || !bytes.is_empty())
        {
            self.post((!self.broadcast).then_some(share), progress, bytes, cx.output);
        }
        // Those tasks now take this one for busy, whatever all were told before.
        self.envelope.progress.idle = false;
        Ok(input.len())
    }

    fn before_commit(&mut self, outgoing: Progress, output: &mut Output) {
        if outgoing != self.envelope.progress {
            self.envelope.progress = outgoing;
            self.post(None, outgoing, &[], output);
        }
    }
}
