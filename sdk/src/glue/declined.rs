//! How a probe or a quick reader says no. It carries no message, so it allocates nothing.

use std::fmt;

use serde::{de, ser};

#[derive(Debug)]
pub(super) struct Declined;

impl fmt::Display for Declined {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("not the shape that was looked for")
    }
}

impl std::error::Error for Declined {}

impl de::Error for Declined {
    fn custom<T>(_: T) -> Self {
        Declined
    }
}

impl ser::Error for Declined {
    fn custom<T>(_: T) -> Self {
        Declined
    }
}
