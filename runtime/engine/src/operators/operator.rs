//! What every operator can do.

use brooklet_formats::Wanted;
use brooklet_record::batch::Batch;
use brooklet_record::time::Time;
use brooklet_record::wire::Malformed;

use super::Context;
use crate::Progress;
use crate::function::Crash;
use crate::state::StateError;

/// Why a piece of work ended early.
#[derive(Debug)]
pub(crate) enum Stop {
    /// The operator will be asked again, for one record at a time. It must therefore have changed
    /// and given nothing for the records of the call that crashed.
    Crash(Crash),
    State(StateError),
    /// Going on would give wrong results.
    Halt(String),
    /// The first record needs this schema. The operator will be asked again once that has come.
    Wait(Wanted),
}

impl From<StateError> for Stop {
    fn from(error: StateError) -> Stop {
        Stop::State(error)
    }
}

impl From<Malformed> for Stop {
    fn from(error: Malformed) -> Stop {
        Stop::State(error.into())
    }
}

/// An operator keeps what it must remember in the context's state, and puts its records in
/// [`Context::given`]. It is advanced to a record's watermark before it receives that record.
pub(crate) trait Operator: Send {
    /// Handles the first records of `input`, at least one, and returns how many. It stops before a
    /// record that must wait for due work. If it handles all, it may take the batch.
    fn receive(&mut self, input: &mut Batch, cx: &mut Context<'_>) -> Result<usize, Stop>;

    /// Does about [`Context::limit`] items of the work that is due, and returns how many it did.
    fn advance(&mut self, _: Progress, _: &mut Context<'_>) -> Result<usize, Stop> {
        Ok(0)
    }

    /// How far its output has come, when nothing is due.
    fn outgoing(&self, incoming: Progress, _: &Context<'_>) -> Progress {
        incoming
    }

    /// Takes a step towards having nothing of `key`, and returns whether it is there.
    fn forget(&mut self, _key: &[u8], _watermark: Time, _: &mut Context<'_>) -> Result<bool, Stop> {
        Ok(true)
    }

    /// When, by the wall clock, it next has work.
    fn deadline(&self) -> Option<Time> {
        None
    }
}
