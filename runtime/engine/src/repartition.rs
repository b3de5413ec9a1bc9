//! Messages between stages, and the watermark that a task makes of them.
//!
//! A message is a version byte, the inbox that it is for, the stage and task that sent it, that
//! task's progress after the message, and any number of rows. The receiver's watermark is the
//! lowest among its senders: one that is silent holds it back, for silence proves nothing.

use std::collections::BTreeMap;

use brooklet_plan::Sender;
use brooklet_record::batch::{Batch, Topics, codec};
use brooklet_record::time::Time;
use brooklet_record::wire::{Malformed, Reader, Write};

use crate::Progress;
use crate::state::space::Space;

/// The version of the repartition format. Format 1 differs only in that no row has rare flags.
pub const MESSAGE_FORMAT: u8 = 2;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Envelope {
    pub(crate) inbox: Space,
    pub(crate) sender: u32,
    pub(crate) task: u32,
    pub(crate) progress: Progress,
}

impl Envelope {
    pub(crate) fn seal(self, rows: &[u8]) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(rows.len() + 32);
        bytes.push(MESSAGE_FORMAT);
        [self.inbox.0, self.sender, self.task].into_iter().for_each(|id| bytes.unsigned(id.into()));
        bytes.signed(self.progress.watermark.0);
        bytes.push(self.progress.idle.into());
        bytes.extend_from_slice(rows);
        bytes
    }

    pub(crate) fn open(message: &mut Reader<'_>) -> Result<Envelope, Malformed> {
        let version = message.byte()?;
        if !(1..=MESSAGE_FORMAT).contains(&version) {
            return Err(Malformed(format!(
                "it has format {version}, and this release reads up to format {MESSAGE_FORMAT}; upgrade this node"
            )));
        }
        Ok(Envelope {
            inbox: Space(message.number()?),
            sender: message.number()?,
            task: message.number()?,
            progress: Progress { watermark: Time(message.signed()?), idle: message.byte()? != 0 },
        })
    }
}

/// How far each sending task has come, by its stage's id and its number.
#[derive(Debug)]
pub(crate) struct Inbox {
    pub(crate) senders: BTreeMap<(u32, u32), Progress>,
}

impl Inbox {
    pub(crate) fn new(senders: &[Sender], task_counts: &[u32]) -> Inbox {
        let holding = senders.iter().filter(|sender| sender.holds_watermark);
        let tasks =
            holding.flat_map(|sender| (0..task_counts[sender.stage]).map(|task| (sender.id, task)));
        Inbox { senders: tasks.map(|sender| (sender, Progress::default())).collect() }
    }

    pub(crate) fn progress(&self) -> Progress {
        Progress::lowest(self.senders.values().copied())
    }

    /// Appends a message's rows to `batch`, each with the watermark that it finds here.
    pub(crate) fn receive(
        &mut self,
        envelope: Envelope,
        rows: Reader<'_>,
        topics: &mut Topics,
        batch: &mut Batch,
    ) -> Result<(), Malformed> {
        let first = batch.len();
        codec::decode_rows(rows, topics, batch)?;
        let id = (envelope.sender, envelope.task);
        let before = self.progress().watermark;
        let ceiling = if self.senders.contains_key(&id) {
            let others = self.senders.iter().filter(|(other, _)| **other != id);
            others.map(|(_, progress)| progress.watermark).min().unwrap_or(Time::END)
        } else {
            before
        };
        for stamp in &mut batch.stamps[first..] {
            stamp.watermark = stamp.watermark.min(ceiling).max(before);
        }
        if let Some(progress) = self.senders.get_mut(&id) {
            *progress = Progress {
                watermark: progress.watermark.max(envelope.progress.watermark),
                ..envelope.progress
            };
        }
        Ok(())
    }
}
