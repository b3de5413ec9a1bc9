//! What DuckDB has no say in: JSON as it comes, a record's other parts, and mistakes.

use brooklet_record::batch::{Row, Stamp, headers};
use brooklet_record::time::Time;

use crate::harness::{compile, project, row};

#[track_caller]
fn select(columns: &str, json: &str) -> Result<String, String> {
    project(&compile(columns, false).unwrap(), row(json))
}

#[test]
fn untidy_records_give_what_users_expect() {
    let tidy =
        r#"{"a": 1.50, "b": {"c": [1e2, "x"]}, "big": 123456789012345678901234567890123456789012}"#;
    for (columns, json, result) in [
        (
            "*",
            tidy,
            r#"{"a":1.50,"b":{"c": [1e2, "x"]},"big":123456789012345678901234567890123456789012}"#,
        ),
        (
            "big, * EXCLUDE (B), a * 2 AS a",
            tidy,
            r#"{"big":123456789012345678901234567890123456789012,"a":3.00}"#,
        ),
        (
            "b.c[1], b.c.d, none.x AS n, input.a, a + 1",
            tidy,
            r#"{"b.c[1]":100.0,"d":null,"n":null,"a":1.50,"a + 1":2.50}"#,
        ),
        (
            "a + 1 AS b, b * 2 AS c, {'k': c} AS d, d.k",
            r#"{"a": 1}"#,
            r#"{"b":2,"c":4,"d":{"k":4},"k":4}"#,
        ),
        ("id AS x, Id AS y, ID AS z", r#"{"Id": 1, "id": 2}"#, r#"{"x":2,"y":1,"z":1}"#),
        (
            "interval AS day, interval - 1 AS b, abs(interval) AS c, INTERVAL -1 DAY AS d",
            r#"{"interval": 5}"#,
            r#"{"day":5,"b":4,"c":5,"d":"-1 day"}"#,
        ),
        ("n + 1 AS m, n > 9 AS more", r#"{"n": " 10 "}"#, r#"{"m":11,"more":true}"#),
        ("a * a * a > 0 AS x", r#"{"a": 0.12345678901234567}"#, r#"{"x":true}"#),
        (
            "hour(t) AS h, t + INTERVAL 1 DAY AS u",
            r#"{"t": "2024-03-14T01:05:00+02:00"}"#,
            r#"{"h":23,"u":"2024-03-14T23:05:00Z"}"#,
        ),
        (
            "year(t) AS y, epoch(b - a) AS s",
            r#"{"t": 1710407100000, "a": "2024-03-14 09:00", "b": "2024-03-14 09:01"}"#,
            r#"{"y":2024,"s":60.0}"#,
        ),
        (
            "d + 0 AS d, (t::JSON).a AS a, \"a b\" AS \"c\"\"\"",
            r#"{"d": "9999-12-31", "t": "{\"a\": 1}", "a\u0020b": 2}"#,
            r#"{"d":"9999-12-31","a":1,"c\"":2}"#,
        ),
    ] {
        assert_eq!(select(columns, json).as_deref(), Ok(result), "{columns}");
    }
}

#[test]
fn a_record_fails_with_its_column_and_the_cause() {
    for (columns, json, words) in [
        ("n + 1 AS m", r#"{"n": "N/A"}"#, r#"the column "m": the text "N/A" is not a number"#),
        ("n * n", r#"{"n": 100000000000000000000}"#, "overflows"),
        ("n * 100", r#"{"n": 9999999999999999999999999999999999.999}"#, "overflows"),
        ("hour(t)", r#"{"t": "03/04/2024"}"#, "is not a time"),
        ("n", r#"{"n": [tru]}"#, "not valid JSON"),
        ("*", r#"{"n": 1} x"#, "not valid JSON"),
        ("year(t)", r#"{"t": 1711841400}"#, "looks like epoch seconds"),
        ("repeat('x', n)", r#"{"n": 20000000}"#, "--limit record-size"),
        ("n", "[1]", "not a JSON object"),
        ("repeat('x', n)", r#"{"n": 9000000000000}"#, "--limit sql-cost"),
    ] {
        let problem = select(columns, json).unwrap_err();
        assert!(problem.contains(words), "{problem}");
    }
}

#[test]
fn the_key_the_time_and_headers_can_be_named() {
    let mut packed = Vec::new();
    headers::push(&mut packed, b"trace-id", Some(b"t1"));
    let stamp = Stamp { time: Time(1500), ..Stamp::default() };
    let record = Row { key: Some(br#"{"id": 7}"#), headers: &packed, stamp, ..row("plain text") };
    let columns = r#"$key.id, $key[1] AS k, $time AS t, $headers."trace-id", $headers['x'] AS x, $value AS v"#;
    assert_eq!(
        project(&compile(columns, false).unwrap(), record).unwrap(),
        r#"{"id":7,"k":"{","t":"1970-01-01T00:00:01.5Z","trace-id":"t1","x":null,"v":"plain text"}"#
    );
}

#[test]
fn a_mistake_has_its_place_and_the_nearest_name() {
    for (columns, place, words) in [
        ("a,\n  summ(b)", (2, 3), r#"did you mean "sum"?"#),
        ("a +", (1, 4), "found the end"),
        ("a, 'open", (1, 4), "Unterminated"),
        ("a FROM b", (1, 3), "the step's \"from\""),
        ("SELECT a", (1, 1), "without SELECT"),
        ("DISTINCT a", (1, 1), "without DISTINCT"),
        ("a, b.a", (1, 4), "two columns"),
        ("a::VARCHR", (1, 1), r#"did you mean "VARCHAR"?"#),
        ("kk, sum(a)", (1, 1), r#"did you mean "k"?"#),
        ("sum(max(a))", (1, 5), "inside another"),
        ("*, count(*)", (1, 1), "no *"),
        ("window_start, count(*)", (1, 1), "needs a \"window\""),
        ("approx_quantile(a, 95)", (1, 20), "from 0 to 1"),
        ("sum(a) OVER ()", (1, 1), "no OVER"),
        ("left(a)", (1, 1), "takes 2 arguments"),
        ("date_trunc('dya', a)", (1, 12), r#"did you mean "day"?"#),
        ("a AT TIME ZONE 'Berlin'", (1, 16), "not a time zone"),
        ("regexp_matches(a, '(')", (1, 19), "unclosed group"),
        ("regexp_matches(a, b)", (1, 19), "text in quotes"),
        ("$tiem", (1, 1), r#"did you mean "$time"?"#),
        ("now()", (1, 1), "$time"),
        ("a IN (SELECT 1)", (1, 1), "not something that a step can evaluate"),
    ] {
        let mistake = compile(columns, false).unwrap_err();
        assert!(
            mistake.message.contains(words) && (mistake.line, mistake.column) == place,
            "{columns}: {mistake:?}"
        );
    }
    for columns in ["approx_count_distinct(a)", "approx_quantile(a, 0.5)", "max($time)"] {
        assert!(compile(columns, true).unwrap_err().message.contains("table's"));
    }
}
