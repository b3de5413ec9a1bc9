//! Putting dead letters back in where they failed.

use super::{Output, Rejected, Task};
use crate::batch::{Batch, Origin, Stamp};
use crate::plan::{Call, Operation};
use crate::time::Time;

/// Stands for the clock of a redriven record until its source gives it the watermark.
pub(crate) const REDRIVEN: Time = Time::END;

impl Task {
    /// Takes the first of `letters` and those after it that go the same way, and returns how many.
    /// They get their node's watermark as their clock. One that has no node to go to is a dead
    /// letter again.
    pub fn redrive(&mut self, letters: &[Rejected], output: &mut Output) -> usize {
        assert!(!self.has_work(), "input must wait until the last has been handled");
        let Some(first) = letters.first() else { return 0 };
        let setup = self.setup.clone();
        let nodes = &setup.plan.stages[self.stage].nodes;
        let wanted = first.place.as_ref().map(|place| &place.node);
        let index = nodes.iter().position(|node| Some(&node.name) == wanted);
        let is_source = |index: usize| {
            matches!(
                nodes[index].operation,
                Operation::Source { .. } | Operation::Call { call: Call::Decode, .. }
            )
        };
        let Some(index) = index.filter(|index| first.origin.is_some() || !is_source(*index)) else {
            let reason = format!(
                "it cannot be redriven, for this revision lacks the part of step {:?} where it \
                 failed. Then, {}",
                first.step, first.reason
            );
            self.counters.failed += 1;
            output.failed.push(Rejected { reason, ..first.clone() });
            return 1;
        };
        // A source takes the records of one partition at a time.
        let partition =
            |letter: &Rejected| letter.origin.as_ref().map(|at| (at.topic.clone(), at.partition));
        let goes_along = |letter: &&Rejected| {
            letter.place.as_ref().map(|place| &place.node) == wanted
                && (!is_source(index) || partition(letter) == partition(first))
        };
        let watermark = self.runners[index].watermark;
        let clock = if is_source(index) { REDRIVEN } else { watermark };
        let mut batch = Batch::default();
        for (order, letter) in (0..).zip(letters.iter().take_while(goes_along)) {
            let mut row = letter.record.row();
            row.partner = letter.partner.as_deref();
            row.stamp = Stamp { clock, watermark, order, ..self.stamp_of(letter) };
            batch.push(row);
        }
        let taken = batch.len();
        self.runners[index].backlog.accept(vec![batch]);
        self.wake();
        taken
    }

    fn stamp_of(&mut self, letter: &Rejected) -> Stamp {
        let plan = &self.setup.plan;
        let origin = letter.origin.as_ref().map(|at| {
            let mut sources = plan.pipeline.sources.iter();
            let source = (plan.stages[self.stage].source)
                .or_else(|| sources.position(|source| source.subscription.matches(&at.topic)));
            Origin {
                source: source.unwrap_or_default() as u16,
                topic: self.topics.id(&at.topic),
                partition: at.partition,
                offset: at.offset,
            }
        });
        let place = letter.place.clone().unwrap_or_default();
        Stamp {
            time: letter.record.time,
            origin,
            window: place.window,
            is_session: place.is_session,
            side: place.side,
            retracted: place.retracted,
            ..Stamp::default()
        }
    }
}
