//! Taking messages from earlier stages: those of the repartition topic, and those handed over.

use brooklet_record::batch::{Batch, codec};
use brooklet_record::wire::{Malformed, Reader};

use super::{Task, TaskError};
use crate::repartition::{Inbox, Payload};
use crate::state::space::Space;
use crate::{Envelope, Message};

/// Small messages are worked on together, up to about this many rows.
const ROWS_AT_ONCE: usize = 2048;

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
                    inbox.admit(envelope, &mut batch.stamps, |stamp| {
                        stamp.origin.iter_mut().for_each(|origin| origin.topic = topic);
                        (stamp.order, arrivals.rows) = (arrivals.rows, arrivals.rows + 1);
                    });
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
            inbox.hear(envelope.route.sender, &tasks, envelope.progress);
            return Ok(());
        }
        let batch = &mut arrivals.batches[index];
        let first = batch.len();
        codec::decode_rows(message, &mut self.topics, batch)?;
        let (_, inbox) = self.inbox_for(envelope)?;
        inbox.admit(envelope, &mut batch.stamps[first..], |stamp| {
            (stamp.order, arrivals.rows) = (arrivals.rows, arrivals.rows + 1);
        });
        Ok(())
    }

    fn accept(&mut self, arrivals: Arrivals) {
        for (runner, batch) in self.running.iter_mut().zip(arrivals.batches) {
            runner.backlog.accept(vec![batch]);
        }
        self.wake();
    }
}
