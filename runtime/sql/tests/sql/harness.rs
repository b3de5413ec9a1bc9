//! Runs a `select` on records' texts.

use brooklet_record::batch::{Row, Topics};
use brooklet_sql::{Clause, Grouping, Mistake, Query, Scope, Setting, has_aggregate};

/// Its input is `input`. A group is keyed by `k`.
pub(crate) fn compile(select: &str, over_table: bool) -> Result<Query, Mistake> {
    let grouping = has_aggregate(select).then(|| Grouping {
        key_fields: vec!["k".into()],
        over_table,
        can_keep_values_apart: false,
    });
    let setting = Setting { sides: vec![vec!["input".into()]], has_window: false, grouping };
    Clause { text: select.into(), is_condition: false, setting }.compile()
}

pub(crate) fn row(json: &str) -> Row<'_> {
    Row { value: Some(json.as_bytes()), ..Row::default() }
}

pub(crate) fn project(query: &Query, row: Row<'_>) -> Result<String, String> {
    let (topics, mut out) = (Topics::default(), Vec::new());
    query.project(row, &mut Scope::new(&topics), &mut out)?;
    Ok(String::from_utf8(out).unwrap())
}

pub(crate) fn fold(
    query: &Query,
    stored: Option<&[u8]>,
    rows: &[Row<'_>],
) -> Result<Vec<u8>, String> {
    let (topics, mut out) = (Topics::default(), Vec::new());
    let (mut accumulator, mut scope) = (query.accumulator(), Scope::new(&topics));
    accumulator.load(stored)?;
    rows.iter()
        .try_for_each(|row| accumulator.add(*row, &mut scope, &mut |_, _, _| unreachable!()))?;
    accumulator.store(&mut out).map(|()| out)
}

pub(crate) fn merge(query: &Query, parts: [&[u8]; 2]) -> Result<Vec<u8>, String> {
    let (mut whole, mut part, mut out) = (query.accumulator(), query.accumulator(), Vec::new());
    whole.load(Some(parts[0])).and(part.load(Some(parts[1])))?;
    whole.merge(&mut part)?;
    whole.store(&mut out).map(|()| out)
}

pub(crate) fn finish(query: &Query, stored: &[u8]) -> Result<String, String> {
    let (topics, mut out) = (Topics::default(), Vec::new());
    let row = Row { value: Some(stored), ..Row::default() };
    query.finish(row, (&mut query.accumulator(), &mut Scope::new(&topics)), &mut out)?;
    Ok(String::from_utf8(out).unwrap())
}
