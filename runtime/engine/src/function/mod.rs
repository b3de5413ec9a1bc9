//! What the engine needs from a user's function.
//!
//! Every call takes a batch, and any state that it touches, and returns the new state. A call has
//! no side effect, so one that crashed can be run again on fewer records.

mod calls;
mod replies;
mod sql;

pub use self::calls::{
    Accumulators, Crash, DistinctValues, Event, Failure, Function, Groups, Outputs, Processed,
    Records, TimerChange, TimerKind,
};
pub use self::sql::Sql;
