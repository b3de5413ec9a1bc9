//! Putting dead letters back in where they failed.

use brooklet_plan::{Call, Operation, RowGuard};
use brooklet_record::batch::{Batch, Origin, Stamp};

use super::{Task, TaskError};
use crate::operators::is_latest_row;
use crate::state::State;
use crate::state::space::Space;
use crate::{Output, Rejected, Skip, StepCounters};

impl Task {
    /// Takes the first of `letters` and those after it that go the same way, and returns how many.
    /// They get their node's watermark as their clock. One that has no node to go to is a dead
    /// letter again.
    pub fn redrive(
        &mut self,
        letters: &[Rejected],
        state: &mut dyn State,
        output: &mut Output,
    ) -> Result<usize, TaskError> {
        assert!(!self.has_work(), "input must wait until the last has been handled");
        let Some(first) = letters.first() else { return Ok(0) };
        let setup = self.setup.clone();
        let nodes = &setup.plan.stages[self.stage].nodes;
        let wanted = first.place.as_ref().map(|place| &place.node);
        // A source's format may have taken the place of its `decode`.
        let is_undecoded = wanted.is_some_and(|name| *name == format!("{}/decode", first.step));
        let index = nodes.iter().position(|node| Some(&node.name) == wanted);
        let index = index.or((is_undecoded && nodes[0].step == first.step).then_some(0));
        let is_source = |index: usize| {
            matches!(
                nodes[index].operation,
                Operation::Source { .. } | Operation::Call { call: Call::Decode, .. }
            )
        };
        let Some(index) = index.filter(|index| first.origin.is_some() || !is_source(*index)) else {
            let why =
                format!("this revision lacks the part of step {:?} where it failed", first.step);
            self.return_letter(first.clone(), &why, output);
            return Ok(1);
        };
        // A source takes the records of one partition at a time.
        let partition =
            |letter: &Rejected| letter.origin.as_ref().map(|at| (at.topic.clone(), at.partition));
        let goes_along = |letter: &&Rejected| {
            letter.place.as_ref().map(|place| &place.node) == wanted
                && (!is_source(index) || partition(letter) == partition(first))
        };
        let (node, watermark) = (&nodes[index], self.running[index].watermark);
        let (mut batch, mut taken) = (Batch::default(), 0);
        for letter in letters.iter().take_while(goes_along) {
            let mut row = letter.record.row();
            row.partner = letter.partner.as_deref();
            row.stamp =
                Stamp { clock: watermark, watermark, order: taken, ..self.stamp_of(letter) };
            taken += 1;
            let guard = node.row_guard.as_ref();
            let is_latest =
                guard.map(|it| is_latest_row(it, Space::named(&node.name), &row, state));
            row.stamp.is_superseded = is_latest.transpose()?.flatten() == Some(false);
            if !row.stamp.is_superseded || guard == Some(&RowGuard::Marks) {
                batch.push(row);
            } else if letter.place.as_ref().is_some_and(|place| place.is_guarded) {
                let mut counted = StepCounters::default();
                counted.skipped.add(Skip::OlderRow, 1);
                self.counters.skipped += 1;
                self.count(&node.step, counted);
            } else {
                let why = "it is not known whether its table has had a newer row since";
                self.return_letter(Rejected { place: None, ..letter.clone() }, why, output);
            }
        }
        self.running[index].backlog.accept(vec![batch]);
        self.wake();
        Ok(taken as usize)
    }

    fn return_letter(&mut self, letter: Rejected, why: &str, output: &mut Output) {
        let reason = format!("it cannot be redriven, for {why}. Then, {}", letter.reason);
        self.counters.failed += 1;
        output.failed.push(Rejected { reason, ..letter });
    }

    fn stamp_of(&mut self, letter: &Rejected) -> Stamp {
        let plan = &self.setup.plan;
        let origin = letter.origin.as_ref().map(|at| {
            let mut sources = plan.pipeline.sources.iter();
            let source = (plan.stages[self.stage].source)
                .or_else(|| sources.position(|source| source.subscription.matches(&at.topic)));
            let (source, topic) = (source.unwrap_or_default() as u16, self.topics.id(&at.topic));
            Origin { is_redriven: true, ..Origin::at(source, topic, at.partition, at.offset) }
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
