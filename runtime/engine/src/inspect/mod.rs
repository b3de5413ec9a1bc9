//! Looking into a pipeline without changing it: its state, and what a plan would give.

mod compare;
mod entry;
mod keeper;
mod keys;
mod sample;
mod trial;

pub use compare::{Comparison, compare};
pub use entry::{Entry, EntryKind};
pub use keeper::{Keeper, Listing, stateful_steps};
pub use keys::KeyAudit;
pub(crate) use keys::keys_held;
pub use sample::Sample;
pub use trial::{Outcome, Recent, StateCopy, Trial, Written};
