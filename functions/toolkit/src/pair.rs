//! `pair`: both sides of a join, as they are.

use brooklet_sdk::prelude::*;
use serde_json::value::RawValue;

type Side = Option<Box<RawValue>>;

#[derive(Serialize)]
pub(crate) struct Pair {
    left: Side,
    right: Side,
}

pub(crate) fn pair(left: Side, right: Side) -> Pair {
    Pair { left, right }
}
