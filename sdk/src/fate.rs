//! Ways for a record to end that are no errors.

use std::fmt;

use crate::Result;

/// What [`Context::late`](crate::Context::late) fails with. It holds the reason.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Late(pub String);

/// What [`skip`] fails with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Skipped;

/// For an aggregate's `add` to return, before it has changed anything, when a record has nothing
/// to add. The record is counted as skipped.
///
/// ```
/// use brooklet_sdk::prelude::*;
///
/// #[derive(Deserialize)]
/// struct Ride { tip: Option<u64> }
///
/// #[derive(Default, Serialize, Deserialize)]
/// struct Tips { cents: u64 }
///
/// impl Aggregate for Tips {
///     type Input = Ride;
///     type Output = Self;
///
///     fn add(&mut self, ride: Ride) -> Result<()> {
///         let Some(tip) = ride.tip else { return brooklet_sdk::skip() };
///         self.cents += tip;
///         Ok(())
///     }
///
///     fn finish(self, _: &Group) -> Result<Self> {
///         Ok(self)
///     }
/// }
///
/// assert!(Tips::default().add(Ride { tip: None }).unwrap_err().is::<brooklet_sdk::Skipped>());
/// ```
///
/// # Errors
/// Always, with [`Skipped`].
pub fn skip() -> Result<()> {
    Err(Skipped.into())
}

impl fmt::Display for Late {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the record was skipped, which only an aggregate may do")
    }
}

impl std::error::Error for Late {}

impl std::error::Error for Skipped {}
