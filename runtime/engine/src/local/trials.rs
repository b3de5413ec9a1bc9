//! What previews and replays need of a local engine.

use super::{Emit, Local, slot_index};
use crate::{Output, Rejected, TaskError};

impl Local {
    /// From now on it halts as soon as `obstacle`, which is asked between pieces of work, names one.
    pub(crate) fn halt_when(&mut self, obstacle: Box<dyn Fn() -> Option<String>>) {
        self.obstacle = obstacle;
    }

    /// Puts a dead letter in where it failed, in the first task of that stage.
    pub(crate) fn redrive(&mut self, letter: &Rejected, emit: Emit<'_>) -> Result<(), TaskError> {
        self.settle(false, emit)?;
        let node = letter.place.as_ref().map(|place| &place.node);
        let stage = (self.setup.plan.stages.iter())
            .position(|stage| stage.nodes.iter().any(|it| Some(&it.name) == node));
        let mut output = Output::default();
        let slot = slot_index(&self.setup, stage.unwrap_or(0), 0);
        let slot = &mut self.local_tasks[slot];
        slot.task.redrive(std::slice::from_ref(letter), &mut slot.state, &mut output)?;
        emit(output);
        self.settle(false, emit)
    }
}
