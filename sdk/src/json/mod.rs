//! Reads JSON as [`serde_json`] does, with the same values and errors, and faster in the sandbox.
//!
//! A function's typed arguments are read this way already. These are for a function that takes a
//! `&str` and reads it by itself, say to borrow from it.
//!
//! ```
//! use brooklet_sdk::json;
//! use brooklet_sdk::prelude::*;
//!
//! #[derive(Deserialize)]
//! struct Visit<'a> {
//!     path: &'a str,
//! }
//!
//! fn is_checkout(visit: &str) -> Result<bool> {
//!     Ok(json::from_str::<Visit>(visit)?.path.starts_with("/checkout"))
//! }
//!
//! assert!(is_checkout(r#"{"path": "/checkout/pay"}"#).unwrap());
//! ```

pub(crate) mod quick;
mod raw;
mod scanner;
#[cfg(test)]
mod tests;

use std::marker::PhantomData;

use serde::Deserialize;
use serde::de::DeserializeSeed;

pub use self::raw::Raw;

/// Reads one value from all of `text`.
#[inline]
pub fn from_str<'a, T: Deserialize<'a>>(text: &'a str) -> serde_json::Result<T> {
    from_seed(PhantomData, text)
}

/// The same for a reader that has data of its own. It may be run twice.
#[inline]
pub fn from_seed<'a, S>(seed: S, text: &'a str) -> serde_json::Result<S::Value>
where
    S: DeserializeSeed<'a> + Clone,
{
    quick::read(seed.clone(), text).map_or_else(|| read_thoroughly(seed, text), Ok)
}

#[cold]
fn read_thoroughly<'a, S: DeserializeSeed<'a>>(
    seed: S,
    text: &'a str,
) -> serde_json::Result<S::Value> {
    let mut reader = serde_json::Deserializer::from_str(text);
    seed.deserialize(&mut reader).and_then(|value| reader.end().map(|()| value))
}
