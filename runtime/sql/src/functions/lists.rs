//! Functions of lists and objects, and those that take a list as well as a text.

use std::cmp::Ordering;

use super::function::{Function, MANY, function};
use super::logic::{extreme, is_same};
use super::text::{index_of, join, length, letters};
use crate::arithmetic::Operator;
use crate::value::{Outcome, Value, member};

pub(super) static ALL: &[Function] = &[
    function(&["list_value"], 0..=MANY, |it, _| Ok(list_of(it))).with_nulls(),
    function(&["||"], 2..=2, |it, budget| match it {
        [Value::List(one), Value::List(other)] => Ok(list_of(one.iter().chain(other))),
        _ => join(it, "", budget),
    }),
    function(&["[]"], 2..=2, |it, _| element(&it[0], &it[1])),
    function(&["[:]"], 3..=3, |it, _| slice(&it[0], it[1].whole()?, it[2].whole()?)),
    function(&["length", "len"], 1..=1, |it, _| match &it[0] {
        Value::List(items) => Ok(items.len().into()),
        other => Ok(length(&other.text()).into()),
    }),
    function(&["contains", "list_contains"], 2..=2, |it, _| match it {
        [Value::List(items), _] if items.is_empty() => Ok(Value::Bool(false)),
        [Value::Null, _] | [_, Value::Null] => Ok(Value::Null),
        [Value::List(items), wanted] => Ok(Value::Bool(position(items, wanted)?.is_some())),
        _ => Ok(Value::Bool(it[0].text().contains(&*it[1].text()))),
    })
    .with_nulls(),
    function(&["list_position"], 2..=2, |it, _| match &it[0] {
        Value::Null => Ok(Value::Null),
        list => Ok(position(list.list()?, &it[1])?.map_or(Value::Null, |index| (index + 1).into())),
    })
    .with_nulls(),
    function(&["list_min"], 1..=1, |it, _| extreme(it[0].list()?, Ordering::Less)),
    function(&["list_max"], 1..=1, |it, _| extreme(it[0].list()?, Ordering::Greater)),
    function(&["list_sum"], 1..=1, |it, _| {
        let mut items = it[0].list()?.iter().filter(|item| !item.is_null());
        let Some(first) = items.next() else { return Ok(Value::Null) };
        items.try_fold(first.number()?, |sum, item| Operator::Add.apply(&sum, item))
    }),
    function(&["list_sort"], 1..=1, |it, _| {
        let mut items = Vec::from_iter(it[0].list()?);
        items.sort_by(|one, other| one.order(other));
        Ok(list_of(items))
    }),
    function(&["array_to_string"], 2..=2, |it, budget| match it[0].list()? {
        items @ [_, ..] if items.iter().all(Value::is_null) => Ok(Value::Null),
        items => join(items, &it[1].text(), budget),
    }),
];

fn list_of<'a>(items: impl IntoIterator<Item = &'a Value<'a>>) -> Value<'static> {
    Value::List(items.into_iter().map(|item| item.clone().into_owned()).collect())
}

fn position(items: &[Value<'_>], wanted: &Value<'_>) -> Result<Option<usize>, String> {
    for (index, item) in items.iter().enumerate() {
        if is_same(item, wanted)? {
            return Ok(Some(index));
        }
    }
    Ok(None)
}

fn element(whole: &Value<'_>, which: &Value<'_>) -> Outcome<'static> {
    let found = match (whole, which) {
        (Value::Struct(fields), name) => {
            member(fields.iter().map(|(name, field)| (name.as_bytes(), field)), &name.text())
        }
        (_, Value::Text(_)) => None,
        (Value::Text(_), position) => return slice(whole, position.whole()?, position.whole()?),
        (_, position) => {
            let items = whole.list()?;
            index_of(position.whole()?, items.len()).map(|index| &items[index])
        }
    };
    Ok(found.cloned().unwrap_or_default().into_owned())
}

/// Both ends are part of it.
fn slice(whole: &Value<'_>, first: i64, last: i64) -> Outcome<'static> {
    let range = |length: i64| {
        let from_start =
            |position: i64| if position < 0 { length + position + 1 } else { position };
        let start = (from_start(first) - 1).clamp(0, length);
        start..from_start(last).clamp(start, length)
    };
    if let Value::Text(text) = whole {
        return Ok(letters(text, range(length(text))).into());
    }
    let items = whole.list()?;
    let range = range(items.len() as i64);
    Ok(list_of(&items[range.start as usize..range.end as usize]))
}
