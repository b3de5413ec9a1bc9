//! Messages between stages.
//!
//! A message is a version byte, the inbox that it is for, the stage and task that sent it, a
//! watermark and a byte of flags. Then come rows, after which the sender has that watermark; or, in
//! an *announcement*, the set of tasks that have all come so far. Within a worker, many rows for
//! one task are handed over as a batch.

mod announcer;
mod inbox;
mod task_set;

use std::sync::Arc;

use brooklet_record::batch::codec::Cursor;
use brooklet_record::batch::{Batch, Topics};
use brooklet_record::time::Time;
use brooklet_record::wire::{Malformed, Reader, Write};

use crate::Progress;
use crate::state::space::Space;

pub use announcer::Announcer;
pub(crate) use inbox::Inbox;
pub(crate) use task_set::TaskSet;

/// The version of the repartition format. In format 1 no row has rare flags, and a message with no
/// rows announces its own sender's watermark.
pub const MESSAGE_FORMAT: u8 = 2;

/// A message is closed once it has this much, so it holds at most one more record than that.
pub(crate) const MESSAGE_BYTES: usize = 256 << 10;

const IS_IDLE: u8 = 1;
const IS_ANNOUNCEMENT: u8 = 2;

/// Records or a watermark for one task of a later stage. Order among them must be kept.
#[derive(Debug)]
pub struct Message {
    pub stage: usize,
    pub task: u32,
    /// Zero in an announcement.
    pub rows: usize,
    pub(crate) route: Route,
    pub(crate) payload: Payload,
}

#[derive(Debug)]
pub(crate) enum Payload {
    Encoded(Vec<u8>),
    /// All of its rows that have an origin are of this topic.
    Whole(Envelope, Box<Batch>, Option<Arc<str>>),
}

/// From a stage, by its id, to an inbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Route {
    pub(crate) inbox: Space,
    pub(crate) sender: u32,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Envelope {
    pub(crate) route: Route,
    /// In an announcement, the one that is furthest behind.
    pub(crate) task: u32,
    pub(crate) progress: Progress,
}

impl Message {
    /// In bytes.
    pub fn size(&self) -> usize {
        match &self.payload {
            Payload::Encoded(bytes) => bytes.len(),
            Payload::Whole(_, batch, _) => batch.bytes(),
        }
    }

    /// As the values of Kafka records.
    pub fn encode(self) -> Vec<Vec<u8>> {
        self.payload.encode()
    }
}

impl Payload {
    pub(crate) fn encode(self) -> Vec<Vec<u8>> {
        let (mut envelope, batch, topic) = match self {
            Payload::Encoded(bytes) => return vec![bytes],
            Payload::Whole(envelope, batch, topic) => (envelope, batch, topic),
        };
        let mut topics = Topics::default();
        let topic = topics.id(topic.as_deref().unwrap_or_default());
        let (mut messages, mut rows) = (Vec::new(), batch.rows().peekable());
        while rows.peek().is_some() {
            let (mut bytes, mut cursor) = (Vec::new(), Cursor::at_start());
            while let Some(mut row) = rows.next_if(|_| bytes.len() < MESSAGE_BYTES) {
                row.stamp.origin.iter_mut().for_each(|origin| origin.topic = topic);
                (row.stamp.order, envelope.progress.watermark) = (0, row.stamp.watermark);
                cursor.write(&mut bytes, &row, &topics);
            }
            messages.push(envelope.seal(&bytes));
        }
        messages
    }
}

impl Envelope {
    pub(crate) fn seal(self, rows: &[u8]) -> Vec<u8> {
        self.with_body(0, rows)
    }

    fn announce(self, tasks: &TaskSet) -> Vec<u8> {
        self.with_body(IS_ANNOUNCEMENT, tasks.as_bytes())
    }

    fn with_body(self, flags: u8, body: &[u8]) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(body.len() + 32);
        bytes.push(MESSAGE_FORMAT);
        let ids = [self.route.inbox.0, self.route.sender, self.task];
        ids.into_iter().for_each(|id| bytes.unsigned(id.into()));
        bytes.signed(self.progress.watermark.0);
        bytes.push(flags | (IS_IDLE * u8::from(self.progress.idle)));
        bytes.extend_from_slice(body);
        bytes
    }

    /// With the tasks that it announces, unless rows follow.
    pub(crate) fn open(message: &mut Reader<'_>) -> Result<(Envelope, Option<TaskSet>), Malformed> {
        let version = message.byte()?;
        if !(1..=MESSAGE_FORMAT).contains(&version) {
            return Err(Malformed(format!(
                "it has format {version}, and this release reads up to format {MESSAGE_FORMAT}; upgrade this node"
            )));
        }
        let route = Route { inbox: Space(message.number()?), sender: message.number()? };
        let (task, watermark, flags) =
            (message.number()?, Time(message.signed()?), message.byte()?);
        let announced = match flags & IS_ANNOUNCEMENT {
            0 => message.0.is_empty().then(|| TaskSet::of(task)),
            _ => Some(TaskSet::from_bytes(message.0)),
        };
        let progress = Progress { watermark, idle: flags & IS_IDLE != 0 };
        Ok((Envelope { route, task, progress }, announced))
    }
}
