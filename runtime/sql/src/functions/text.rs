//! Functions of text. Positions count characters, from 1.

use std::ops::Range;

use sha2::Digest;

use super::function::{Function, MANY, function};
use crate::pattern::is_like;
use crate::scope::Budget;
use crate::value::{Outcome, Value};

pub(super) static ALL: &[Function] = &[
    function(&["LIKE"], 2..=3, |it, budget| like(it, str::to_owned, budget)),
    function(&["ILIKE"], 2..=3, |it, budget| like(it, lower, budget)),
    function(&["upper"], 1..=1, |it, _| Ok(upper(&it[0].text()).into())),
    function(&["lower"], 1..=1, |it, _| Ok(lower(&it[0].text()).into())),
    function(&["strlen"], 1..=1, |it, _| Ok(it[0].text().len().into())),
    function(&["concat"], 1..=MANY, |it, budget| join(it, "", budget)).with_nulls(),
    function(&["concat_ws"], 2..=MANY, |it, budget| match &it[0] {
        Value::Null => Ok(Value::Null),
        separator => join(&it[1..], &separator.text(), budget),
    })
    .with_nulls(),
    function(&["substring", "substr"], 2..=3, |it, _| {
        let (text, count) = (it[0].text(), it.get(2).map_or(Ok(i64::MAX), Value::whole)?);
        let start = match it[1].whole()? {
            from_end @ ..0 => length(&text).saturating_add(from_end),
            position => position - 1,
        };
        let other = start.saturating_add(count);
        Ok(letters(&text, start.min(other)..start.max(other)).into())
    }),
    function(&["left"], 2..=2, |it, _| Ok(letters(&it[0].text(), 0..kept(it)?).into())),
    function(&["right"], 2..=2, |it, _| {
        let text = it[0].text();
        Ok(letters(&text, length(&text).saturating_sub(kept(it)?)..i64::MAX).into())
    }),
    function(&["trim"], 1..=2, |it, budget| trim(it, [true, true], budget)),
    function(&["ltrim"], 1..=2, |it, budget| trim(it, [true, false], budget)),
    function(&["rtrim"], 1..=2, |it, budget| trim(it, [false, true], budget)),
    function(&["lpad"], 3..=3, |it, budget| {
        padded(it, budget).map(|(text, padding)| (padding + &text).into())
    }),
    function(&["rpad"], 3..=3, |it, budget| {
        padded(it, budget).map(|(text, padding)| (text + &padding).into())
    }),
    function(&["repeat"], 2..=2, |it, budget| {
        let (text, times) = (it[0].text(), it[1].whole()?.max(0) as usize);
        budget.spend(text.len().saturating_mul(times)).map(|()| text.repeat(times).into())
    }),
    function(&["replace"], 3..=3, |it, budget| {
        let (text, old, new) = (it[0].text(), it[1].text(), it[2].text());
        if old.is_empty() {
            return Ok((*text).into());
        }
        budget.spend(text.matches(&*old).count().saturating_mul(new.len()))?;
        Ok(text.replace(&*old, &new).into())
    }),
    function(&["reverse"], 1..=1, |it, _| Ok(String::from_iter(it[0].text().chars().rev()).into())),
    function(&["strpos", "instr"], 2..=2, |it, _| {
        let text = it[0].text();
        Ok(text.find(&*it[1].text()).map_or(0, |at| length(&text[..at]) + 1).into())
    }),
    function(&["starts_with", "prefix"], 2..=2, |it, _| {
        Ok(Value::Bool(it[0].text().starts_with(&*it[1].text())))
    }),
    function(&["ends_with", "suffix"], 2..=2, |it, _| {
        Ok(Value::Bool(it[0].text().ends_with(&*it[1].text())))
    }),
    function(&["string_split", "split"], 2..=2, |it, budget| {
        let (text, separator) = (it[0].text(), it[1].text());
        Ok(Value::List(split(&text, &separator, budget)?.into_iter().map(Value::from).collect()))
    }),
    function(&["split_part"], 3..=3, |it, budget| {
        let (text, separator) = (it[0].text(), it[1].text());
        let position = it[2].whole()?;
        // A search for one letter needs no preparing, and can stop at its part.
        if let ([letter], 1..) = (separator.as_bytes(), position) {
            let part = text.split(char::from(*letter)).nth(position as usize - 1);
            return Ok(part.unwrap_or_default().into());
        }
        let parts = split(&text, &separator, budget)?;
        Ok(index_of(position, parts.len()).map_or("", |index| parts[index]).into())
    }),
    function(&["md5"], 1..=1, |it, _| hash::<md5::Md5>(&it[0])),
    function(&["sha1"], 1..=1, |it, _| hash::<sha1::Sha1>(&it[0])),
    function(&["sha256"], 1..=1, |it, _| hash::<sha2::Sha256>(&it[0])),
];

pub(super) fn length(text: &str) -> i64 {
    text.chars().count() as i64
}

/// Where the position lies among so many items. A negative one counts from the end.
pub(super) fn index_of(position: i64, items: usize) -> Option<usize> {
    let index = if position < 0 { items as i64 + position } else { position - 1 };
    usize::try_from(index).ok().filter(|index| *index < items)
}

/// Those that it has of the characters in `range`, which counts from 0.
pub(super) fn letters(text: &str, range: Range<i64>) -> &str {
    let at =
        |index: i64| text.char_indices().nth(index.max(0) as usize).map_or(text.len(), |it| it.0);
    text.get(at(range.start)..at(range.end)).unwrap_or_default()
}

/// A negative count says how many to leave out.
fn kept(arguments: &[Value<'_>]) -> Result<i64, String> {
    let count = arguments[1].whole()?;
    Ok(if count < 0 { length(&arguments[0].text()) + count } else { count })
}

/// DuckDB makes one letter of one.
fn upper(text: &str) -> String {
    let upper = |letter: char| match (letter, letter.to_uppercase()) {
        ('ß', _) => 'ẞ',
        (_, mut upper) if upper.len() == 1 => upper.next().unwrap_or(letter),
        _ => letter,
    };
    text.chars().map(upper).collect()
}

fn lower(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    text.chars().filter_map(|letter| letter.to_lowercase().next()).collect()
}

fn like(arguments: &[Value<'_>], fold: fn(&str) -> String, budget: &Budget) -> Outcome<'static> {
    let escape = arguments.get(2).map(|escape| fold(&escape.text())).unwrap_or_default();
    if length(&escape) > 1 {
        return Err("the escape is more than one character".into());
    }
    let (text, pattern) = (fold(&arguments[0].text()), fold(&arguments[1].text()));
    is_like(&text, &pattern, escape.chars().next(), budget).map(Value::Bool)
}

/// Nulls are passed over.
pub(super) fn join(parts: &[Value<'_>], separator: &str, budget: &Budget) -> Outcome<'static> {
    budget.spend(parts.len().saturating_mul(separator.len()))?;
    let parts = Vec::from_iter(parts.iter().filter(|part| !part.is_null()).map(Value::text));
    Ok(parts.join(separator).into())
}

fn trim(arguments: &[Value<'_>], [start, end]: [bool; 2], budget: &Budget) -> Outcome<'static> {
    let (text, unwanted) = (arguments[0].text(), arguments.get(1).map(Value::text));
    budget.spend(text.len().saturating_mul(unwanted.as_ref().map_or(0, |it| it.len() / 16)))?;
    let is_unwanted = |letter: char| match &unwanted {
        Some(unwanted) => unwanted.contains(letter),
        None => letter.is_whitespace() && !letter.is_control(),
    };
    let text = if start { text.trim_start_matches(is_unwanted) } else { &text };
    Ok(if end { text.trim_end_matches(is_unwanted) } else { text }.into())
}

/// The text, cut to the width, and what fills the rest.
fn padded(arguments: &[Value<'_>], budget: &Budget) -> Result<(String, String), String> {
    let (text, width, filler) =
        (arguments[0].text(), arguments[1].whole()?.max(0), arguments[2].text());
    let lacking = (width - length(&text)).max(0) as usize;
    if lacking > 0 && filler.is_empty() {
        return Err("there is nothing to pad with".into());
    }
    budget.spend(lacking.saturating_mul(4))?;
    Ok((letters(&text, 0..width).into(), filler.chars().cycle().take(lacking).collect()))
}

fn split<'a>(text: &'a str, separator: &str, budget: &Budget) -> Result<Vec<&'a str>, String> {
    budget.spend(text.matches(separator).count() * size_of::<Value<'_>>())?;
    let is_by_letter = separator.is_empty() && !text.is_empty();
    let parts = text.split(separator).filter(|part| !is_by_letter || !part.is_empty());
    Ok(parts.take(text.len() + 1).collect())
}

fn hash<D: Digest>(value: &Value<'_>) -> Outcome<'static> {
    Ok(hex::encode(D::digest(value.text().as_bytes())).into())
}
