//! Taking messages from earlier stages: those of the repartition topic, and those handed over.
//!
//! What has been handed over, and not yet taken at a commit, is written to state.

use std::collections::VecDeque;

use brooklet_record::batch::{Batch, codec};
use brooklet_record::wire::{Malformed, Reader};

use super::{Task, TaskError};
use crate::repartition::{Inbox, Payload};
use crate::state::space::{Area, Space, StateKey};
use crate::state::{State, StateError};
use crate::{Envelope, Message};

/// Small messages are worked on together, up to about this many rows.
const ROWS_AT_ONCE: usize = 2048;

#[derive(Default)]
pub(super) struct Mailbox {
    /// Each with its count of rows.
    waiting: VecDeque<(Payload, usize)>,
    /// How many state entries the last checkpoint used.
    saved: usize,
}

fn entry(number: usize) -> StateKey {
    Space(0).area(Area::Mailbox).number(number as i64)
}

impl Mailbox {
    pub(super) fn load(saved: usize, state: &mut dyn State) -> Result<Mailbox, StateError> {
        let mut waiting = VecDeque::new();
        for number in 0..saved {
            let missing = || Malformed("messages that were waiting are missing".into());
            waiting
                .push_back((Payload::Encoded(entry(number).get(state)?.ok_or_else(missing)?), 0));
        }
        Ok(Mailbox { waiting, saved })
    }

    /// Returns how many entries the messages fill.
    pub(super) fn save(&mut self, state: &mut dyn State) -> Result<usize, StateError> {
        for (payload, mut rows) in std::mem::take(&mut self.waiting) {
            for bytes in payload.encode() {
                state.put(&entry(self.waiting.len()), &bytes)?;
                self.waiting.push_back((Payload::Encoded(bytes), std::mem::take(&mut rows)));
            }
        }
        (self.waiting.len()..self.saved).try_for_each(|number| state.delete(&entry(number)))?;
        self.saved = self.waiting.len();
        Ok(self.saved)
    }

    pub(super) fn rows(&self) -> usize {
        self.waiting.iter().map(|(_, rows)| rows).sum()
    }
}

/// The rows of some messages, by the node that they are for.
struct Arrivals {
    batches: Vec<Batch>,
    rows: u32,
}

impl Task {
    /// Takes the values of its repartition topic's records.
    pub fn receive_messages<'a>(
        &mut self,
        messages: impl IntoIterator<Item = &'a [u8]>,
    ) -> Result<(), TaskError> {
        assert!(!self.has_work(), "input must wait until the last has been handled");
        let mut arrivals = self.no_arrivals();
        for message in messages {
            self.open(message, &mut arrivals).map_err(TaskError::Message)?;
        }
        self.accept(arrivals);
        Ok(())
    }

    /// Takes a message from a task that commits together with this one, at any time.
    pub fn hand_over(&mut self, message: Message) {
        self.mailbox.waiting.push_back((message.payload, message.rows));
    }

    /// Whether messages that were handed over are still waiting.
    pub fn has_mail(&self) -> bool {
        !self.mailbox.waiting.is_empty()
    }

    pub(super) fn take_mail(&mut self) -> Result<(), Malformed> {
        let mut arrivals = self.no_arrivals();
        while let Some((payload, _)) = (self.mailbox.waiting)
            .pop_front_if(|(_, rows)| (arrivals.rows as usize) < ROWS_AT_ONCE || *rows == 0)
        {
            match payload {
                Payload::Encoded(message) => self.open(&message, &mut arrivals)?,
                Payload::Whole(envelope, mut batch, topic) => {
                    let topic = topic.map(|topic| self.topics.id(&topic)).unwrap_or_default();
                    let (index, inbox) = self.inbox_for(envelope)?;
                    inbox.admit(envelope, &mut batch.stamps);
                    for stamp in &mut batch.stamps {
                        stamp.origin.iter_mut().for_each(|origin| origin.topic = topic);
                        (stamp.order, arrivals.rows) = (arrivals.rows, arrivals.rows + 1);
                    }
                    arrivals.batches[index].append(*batch);
                }
            }
        }
        self.accept(arrivals);
        Ok(())
    }

    fn no_arrivals(&self) -> Arrivals {
        Arrivals { batches: vec![Batch::default(); self.running.len()], rows: 0 }
    }

    fn inbox_for(&mut self, envelope: Envelope) -> Result<(usize, &mut Inbox), Malformed> {
        let nodes = self.setup.plan.stages[self.stage].nodes.iter().zip(&mut self.running);
        let mut inboxes = nodes.enumerate().filter_map(|(index, (node, runner))| {
            let inbox = runner.inbox.as_mut()?;
            (Space::named(&node.name) == envelope.route.inbox).then_some((index, inbox))
        });
        inboxes.next().ok_or_else(|| Malformed("it is for a step that this revision lacks".into()))
    }

    fn open(&mut self, message: &[u8], arrivals: &mut Arrivals) -> Result<(), Malformed> {
        let mut message = Reader(message);
        let (envelope, announced) = Envelope::open(&mut message)?;
        let (index, inbox) = self.inbox_for(envelope)?;
        if let Some(tasks) = announced {
            inbox.hear(envelope.route.sender, &tasks, envelope.progress, envelope.task);
            return Ok(());
        }
        let batch = &mut arrivals.batches[index];
        let first = batch.len();
        codec::decode_rows(message, &mut self.topics, batch)?;
        let stamps = &mut batch.stamps[first..];
        self.running[index].inbox.iter_mut().for_each(|inbox| inbox.admit(envelope, stamps));
        for stamp in stamps {
            (stamp.order, arrivals.rows) = (arrivals.rows, arrivals.rows + 1);
        }
        Ok(())
    }

    fn accept(&mut self, arrivals: Arrivals) {
        for (runner, batch) in self.running.iter_mut().zip(arrivals.batches) {
            runner.backlog.accept(vec![batch]);
        }
        self.wake();
    }
}
