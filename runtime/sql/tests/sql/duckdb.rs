//! Random expressions and groups, against what DuckDB makes of them.

use std::process::Command;

use brooklet_json::Decimal;
use brooklet_record::batch::{Row, Stamp};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::harness::{compile, finish, fold, merge, project, row};

#[derive(Deserialize)]
struct Case {
    sql: String,
    rows: Vec<String>,
    /// As JSON, for each row or for the group. None where DuckDB fails.
    results: Vec<Option<String>>,
}

fn cases(kind: &str, count: &str) -> Vec<Case> {
    let here = env!("CARGO_MANIFEST_DIR");
    let seed = std::env::var("BROOKLET_SEED").unwrap_or("1".into());
    let mut python = Command::new(format!("{here}/../../target/tools/duckdb/bin/python"));
    let output = python.args([&format!("{here}/tests/sql/oracle.py"), kind, count, &seed]).output();
    let output = output.expect("scripts/test installs DuckDB");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

/// Only a double, which DuckDB's side writes with an exponent, may differ in its last digits.
fn is_same(ours: &str, theirs: &str) -> bool {
    let items = |list| serde_json::from_str::<Vec<&RawValue>>(list).ok();
    if let Some((ours, theirs)) = items(ours).zip(items(theirs)) {
        return ours.len() == theirs.len()
            && ours.iter().zip(theirs).all(|(a, b)| is_same(a.get(), b.get()));
    }
    match (ours.parse::<f64>(), theirs.parse::<f64>()) {
        (Ok(a), Ok(b)) if theirs.contains('e') => (a - b).abs() <= 1e-9 * a.abs().max(1.0),
        (Ok(_), Ok(_)) => Decimal::parse(ours) == Decimal::parse(theirs),
        _ => ours == theirs,
    }
}

/// None if they agree.
fn difference(ours: Result<String, String>, theirs: &Option<String>) -> Option<String> {
    let ours = ours.map(|object| object[r#"{"x":"#.len()..object.len() - 1].to_owned());
    match (&ours, theirs) {
        (Ok(ours), Some(theirs)) if is_same(ours, theirs) => None,
        (Err(_), None) => None,
        _ => Some(format!("ours {ours:?}, DuckDB's {theirs:?}")),
    }
}

#[track_caller]
fn expect_none(mut differences: Vec<String>) {
    differences.sort_by_key(String::len);
    let shortest = differences[..differences.len().min(25)].join("\n");
    assert!(differences.is_empty(), "{} differ:\n{shortest}", differences.len());
}

#[test]
fn expressions_give_duckdbs_values_and_fail_where_it_does() {
    let (cases, mut differences) = (cases("expressions", "4000"), Vec::new());
    let results = Vec::from_iter(cases.iter().flat_map(|case| &case.results));
    let values = results.iter().filter(|it| it.as_ref().is_some_and(|it| it != "null")).count();
    assert!(cases.len() == 4000 && values > results.len() / 2 && results.contains(&&None));
    for Case { sql, rows, results } in &cases {
        let query = compile(&format!("{sql} AS x"), false).map_err(|mistake| mistake.message);
        differences.extend(rows.iter().zip(results).find_map(|(json, theirs)| {
            let ours = query.as_ref().map_err(Clone::clone).and_then(|it| project(it, row(json)));
            difference(ours, theirs).map(|difference| format!("{sql}\n  {difference}\n  on {json}"))
        }));
    }
    expect_none(differences);
}

/// Each group is folded whole, merged from two parts, and left over after others are retracted.
#[test]
fn aggregates_give_duckdbs_values_however_their_state_came_about() {
    let (cases, mut differences) = (cases("groups", "2000"), Vec::new());
    for (Case { sql, rows, results }, other) in cases.iter().zip(cases.iter().cycle().skip(1)) {
        let [of_stream, of_table] =
            [false, true].map(|it| compile(&format!("{sql} AS x"), it).unwrap());
        let [rows, others] =
            [rows, &other.rows].map(|rows| Vec::from_iter(rows.iter().map(|it| row(it))));
        let stamp = Stamp { retracted: true, ..Stamp::default() };
        let retracted = others.iter().map(|it| Row { stamp, ..*it });
        let history = [&others[..], &rows, &Vec::from_iter(retracted)].concat();
        let (first, rest) = rows.split_at(rows.len() / 2);
        let merged =
            || merge(&of_stream, [&fold(&of_stream, None, first)?, &fold(&of_stream, None, rest)?]);
        let outcomes = [
            (&of_stream, fold(&of_stream, None, &rows)),
            (&of_stream, merged()),
            (&of_table, fold(&of_table, None, &history)),
        ];
        differences.extend(outcomes.into_iter().find_map(|(query, stored)| {
            let ours = stored.and_then(|stored| finish(query, &stored));
            difference(ours, &results[0]).map(|difference| format!("{sql}\n  {difference}"))
        }));
    }
    assert_eq!(cases.len(), 2000);
    expect_none(differences);
}
