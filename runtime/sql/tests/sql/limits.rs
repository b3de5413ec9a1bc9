//! No clause and no record overflows the stack, panics, or works without end.

use crate::harness::{compile, finish, fold, project, row};

#[test]
fn the_longest_chains_fit_a_threads_stack_and_longer_ones_are_refused() {
    for (before, after) in [
        ("", " + a"),
        ("", "::INT"),
        ("", " IS NULL"),
        ("", "[1]"),
        ("", " IN (a)"),
        ("- ", ""),
        ("abs(", ")"),
        ("(", " || a || a || a)"),
        ("CASE WHEN a THEN ", " END"),
        ("[", "]"),
    ] {
        let chain = |links: usize| format!("{}a{}", before.repeat(links), after.repeat(links));
        let longest =
            (1..600).rev().step_by(7).find_map(|links| compile(&chain(links), false).ok());
        assert!(project(&longest.unwrap(), row(r#"{"a": null}"#)).is_ok());
        assert!(compile(&chain(1000), false).is_err(), "{before}{after}");
    }
    let values = Vec::from_iter((0..4000).map(|it| it.to_string())).join(", ");
    assert!(compile(&format!("a IN ({values})"), false).is_ok());
    assert!(compile(&"a, ".repeat(20_000), false).unwrap_err().message.contains("sql-size"));
}

#[test]
fn patterns_and_growth_are_bounded() {
    let large = compile(r"regexp_matches(a, '(\pL{100}){100}')", false);
    assert!(large.unwrap_err().message.contains("sql-pattern-states"));
    let doubling = (0..60).map(|it| format!("[c{it}, c{it}] AS c{}", it + 1));
    let text = format!(r#"{{"c0": "{}"}}"#, "a".repeat(1 << 20));
    for columns in [
        &Vec::from_iter(doubling).join(", "),
        "c0 LIKE c0",
        "replace(c0, 'a', c0)",
        "regexp_matches(c0, 'a{500}b')",
    ] {
        let problem = project(&compile(columns, false).unwrap(), row(&text)).unwrap_err();
        assert!(problem.contains("--limit"), "{problem}");
    }
}

#[test]
fn no_function_panics_on_any_values() {
    const VALUES: [&str; 19] = [
        "null",
        "true",
        "0",
        "-1",
        "9223372036854775807",
        "-9223372036854775808",
        "-170141183460469231731687303715884105728",
        "0.00000000000000000000000000000000000001",
        "99999999999999999999999999999999999.999",
        "1e308",
        r#""nan""#,
        r#""é%""#,
        r#""""#,
        r#""9999-12-31T23:59:59Z""#,
        r#""0001-01-01""#,
        r#""2147483647 months""#,
        r#""week""#,
        "[1, [], \"a\", null]",
        r#"{"a": 1}"#,
    ];
    let calls = "a + b; a - b; a * b; a // b; a % b; -a; a < b; a[b]; a[b:c]; a || b; abs(a); round(a, b); trunc(a, b);
        ceil(a); substring(a, b, c); left(a, b); right(a, b); lpad(a, b, c); repeat(a, b); split_part(a, b, c);
        a LIKE b ESCAPE c; trim(a, b); list_sum(a); list_sort([a, b, c]); date_trunc(a, b); date_diff(a, b, c);
        time_bucket(a, b); a + b::INTERVAL; a::INTERVAL * b; (a::INTERVAL * b)::TEXT; epoch_ms(a); to_timestamp(a); make_date(a, b, c);
        strftime(a, b); strptime(a, b); timezone('Asia/Tokyo', a); week(a); a::DECIMAL(38, 38); a::UBIGINT; a::JSON;
        regexp_extract(a, '(.)', b); regexp_replace(a, '', b, 'g'); sum(a); avg(DISTINCT a); stddev(a); max(a);
        arg_min(a, b); approx_quantile(a, 1); approx_count_distinct(a)";
    let mut random = fastrand::Rng::with_seed(1);
    for call in calls.split(';') {
        let (query, mut stored, mut results) = (compile(call, false).unwrap(), None::<Vec<u8>>, 0);
        for _ in 0..2000 {
            let [a, b, c] = [(); 3].map(|()| random.choice(VALUES).unwrap());
            let json = format!(r#"{{"a": {a}, "b": {b}, "c": {c}}}"#);
            let result = match query.aggregates().next() {
                None => project(&query, row(&json)),
                Some(_) => fold(&query, stored.as_deref(), &[row(&json)])
                    .and_then(|it| finish(&query, stored.insert(it))),
            };
            results += result
                .iter()
                .inspect(|it| _ = serde_json::from_str::<serde::de::IgnoredAny>(it).unwrap())
                .count();
        }
        assert!(results > 0, "{call}");
    }
}
