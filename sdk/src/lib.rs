//! Write Brooklet stream functions as ordinary Rust.
//!
//! ```
//! use brooklet_sdk::prelude::*;
//!
//! #[derive(Deserialize)]
//! struct Ride { meters: u64, cents: u64 }
//!
//! #[derive(Deserialize)]
//! struct Minimum { meters: u64 }
//!
//! fn is_long(ride: &Ride, minimum: Params<Minimum>) -> bool {
//!     ride.meters >= minimum.meters
//! }
//!
//! #[derive(Default, Serialize, Deserialize)]
//! struct Takings { rides: u64, cents: u64 }
//!
//! impl Aggregate for Takings {
//!     type Input = Ride;
//!     type Output = Self;
//!
//!     fn add(&mut self, ride: Ride) -> Result<()> {
//!         self.rides += 1;
//!         self.cents += ride.cents;
//!         Ok(())
//!     }
//!
//!     fn finish(self, _: &Group) -> Result<Self> {
//!         Ok(self)
//!     }
//! }
//!
//! export! { filter is_long, aggregate takings = Takings }
//! ```
//!
//! [`export!`] describes each kind of function, and what it may take and return. [`Sample`] makes
//! the arguments for calling one in a test.

#![deny(missing_docs)]

mod aggregate;
mod export;
mod fate;
#[doc(hidden)]
pub mod glue;
pub mod json;
mod log;
mod meta;
mod params;
mod process;
mod record;
mod sample;
mod span;

pub use aggregate::{Aggregate, Group, Merge, Retract};
pub use fate::{Late, Skipped, skip};
pub use meta::{Meta, Origin, Window};
pub use params::Params;
pub use process::{Context, Process, Timer, TimerChange};
pub use record::{NewKey, Record, SameKey};
pub use sample::Sample;
pub use serde_json;
pub use span::Span;

/// Why a record failed. `?` makes one from any error, and from text.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// What a function that may fail returns. An error fails one record, not the pipeline.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Returns an [`Error`] with a formatted message.
///
/// ```
/// use brooklet_sdk::prelude::*;
///
/// fn percent(line: String) -> Result<u8> {
///     let percent: u8 = line.trim().parse()?;
///     if percent > 100 {
///         bail!("{percent} is over 100");
///     }
///     Ok(percent)
/// }
///
/// assert_eq!(percent("140".into()).unwrap_err().to_string(), "140 is over 100");
/// ```
#[macro_export]
macro_rules! bail {
    ($($message:tt)+) => {
        return ::std::result::Result::Err(::std::format!($($message)+).into())
    };
}

/// Everything that a module usually needs.
pub mod prelude {
    pub use serde::de::IgnoredAny;
    pub use serde::{Deserialize, Serialize};
    pub use serde_json::{Value, json};

    pub use crate::{
        Aggregate, Context, Error, Group, Merge, Meta, NewKey, Origin, Params, Process, Record,
        Result, Retract, Sample, Span, Timer, TimerChange, Window, bail, debug, error, export,
        info, warn,
    };
}
