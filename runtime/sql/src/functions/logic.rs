//! Functions of truth, nulls and order.

use std::cmp::Ordering;

use super::function::{Function, MANY, function};
use crate::value::{Outcome, Value};

pub(super) static ALL: &[Function] = &[
    function(&["NOT"], 1..=1, |it, _| Ok(Value::Bool(!it[0].boolean()?))),
    function(&["IS"], 2..=2, |it, _| is_same(&it[0], &it[1]).map(Value::Bool)).with_nulls(),
    function(&["nullif"], 2..=2, |it, _| {
        Ok(if is_same(&it[0], &it[1])? { Value::Null } else { it[0].clone().into_owned() })
    })
    .with_nulls(),
    function(&["greatest"], 1..=MANY, |it, _| extreme(it, Ordering::Greater)).with_nulls(),
    function(&["least"], 1..=MANY, |it, _| extreme(it, Ordering::Less)).with_nulls(),
];

pub(super) fn is_same(one: &Value<'_>, other: &Value<'_>) -> Result<bool, String> {
    match (one.is_null(), other.is_null()) {
        (false, false) => one.compare(other).map(Ordering::is_eq),
        (one, other) => Ok(one == other),
    }
}

/// Nulls are passed over.
pub(super) fn extreme(values: &[Value<'_>], wanted: Ordering) -> Outcome<'static> {
    let mut best = &Value::Null;
    for value in values.iter().filter(|value| !value.is_null()) {
        if best.is_null() || value.compare(best)? == wanted {
            best = value;
        }
    }
    Ok(best.clone().into_owned())
}
