//! Looking into a pipeline without changing it: its state, and what a plan would give.

mod compare;
mod keys;
mod sample;
mod step_state;
mod trial;

pub use crate::state::entry::{Entry, EntryKind};
pub use compare::{Comparison, compare};
pub use keys::KeyAudit;
pub use sample::Sample;
pub use step_state::{Listing, StateOwner, stateful_steps};
pub use trial::{Inherited, Outcome, Recent, StateCopy, Trial, Written};
