//! Accumulators: their stored form, their sketches, and columns that come and go.

use brooklet_record::batch::{Row, Stamp};
use serde_json::{Value, json};

use crate::harness::{compile, finish, fold, merge, row};

const ROW: &str = r#"{"k": 7, "n": 12.30, "t": "2024-03-14"}"#;

#[test]
fn an_accumulator_is_stored_by_its_aggregates_own_words() {
    let query = compile(
        "k, COUNT( * ), Sum(n*1), max(t::DATE), count(DISTINCT n) FILTER (WHERE k>1)",
        false,
    )
    .unwrap();
    let stored = fold(&query, None, &[row(ROW)]).unwrap();
    assert_eq!(
        rmpv::decode::read_value(&mut &stored[..]).unwrap().to_string(),
        concat!(
            r#"{"key k": 7, "count(*)": 1, "sum(n * 1)": [1, {"e-2": 1230}], "#,
            r#""max(t::DATE)": {"date": 1710374400000000}, "#,
            r#""count(DISTINCT n) FILTER (k > 1)": [[{"e-2": 1230}, 1]]}"#
        )
    );
    for end in 0..stored.len() {
        assert!(finish(&query, &stored[..end]).is_err());
    }
}

#[test]
fn a_new_column_is_null_where_it_missed_records() {
    let earlier = fold(&compile("max(n), sum(n)", false).unwrap(), None, &[row(ROW)]).unwrap();
    let query = compile("k, count(*) AS n, sum(n) AS total", false).unwrap();
    let (fresh, continued) =
        (fold(&query, None, &[row(ROW)]), fold(&query, Some(&earlier), &[row(ROW)]));
    for stored in [merge(&query, [&fresh.unwrap(), &earlier]), continued] {
        assert_eq!(finish(&query, &stored.unwrap()).unwrap(), r#"{"k":7,"n":null,"total":24.60}"#);
    }
}

#[test]
fn a_retracted_double_leaves_no_trace() {
    let query = compile("sum(n) AS s, stddev_samp(n) AS d", true).unwrap();
    let [huge, a, b, c] = [
        r#"{"n": 1e30}"#,
        r#"{"n": 1000000001}"#,
        r#"{"n": 1000000002e0}"#,
        r#"{"n": 1000000003}"#,
    ]
    .map(row);
    let retracted = Row { stamp: Stamp { retracted: true, ..Stamp::default() }, ..huge };
    let stored = fold(&query, None, &[a, huge, b, c, retracted]).unwrap();
    assert_eq!(finish(&query, &stored).unwrap(), r#"{"s":3000000006.0,"d":1.0}"#);
}

#[test]
fn sketches_keep_their_stated_errors_through_storing_and_merging() {
    let query = compile(
        "[approx_count_distinct(n), approx_quantile(n, 0.5), approx_quantile(n, 0.99)] AS x",
        false,
    )
    .unwrap();
    for count in [1, 101, 100_001] {
        let texts = Vec::from_iter((1..=count).map(|n| json!({ "n": n }).to_string()));
        let rows = Vec::from_iter(texts.iter().map(|it| row(it)));
        let [one, other] =
            [&rows[..count / 2], &rows[count / 2..]].map(|it| fold(&query, None, it).unwrap());
        let result = finish(&query, &merge(&query, [&one, &other]).unwrap()).unwrap();
        let result: Value = serde_json::from_str(&result).unwrap();
        for (index, (share, error)) in
            [(1.0, 0.05), (0.5, 0.01), (0.99, 0.01)].into_iter().enumerate()
        {
            let truth = 1.0 + share * (count - 1) as f64;
            assert!(
                (result["x"][index].as_f64().unwrap() / truth - 1.0).abs() <= error,
                "{count}: {result}"
            );
        }
    }
}

#[test]
fn an_extreme_of_numbers_and_texts_is_the_same_in_any_order() {
    let query =
        compile("[min(v), max(v), arg_min(i, v), approx_count_distinct(v)] AS x", false).unwrap();
    for (values, expected) in [
        (json!(["NA", "10", "9", 100, "100"]), r#"{"x":[9,100,2,5]}"#),
        (json!(["NA", "10", "9"]), r#"{"x":["10","NA",1,3]}"#),
    ] {
        let values = values.as_array().unwrap().iter().enumerate();
        let (mut texts, mut random) = (
            Vec::from_iter(values.map(|(i, v)| json!({ "i": i, "v": v }).to_string())),
            fastrand::Rng::with_seed(1),
        );
        for _ in 0..50 {
            random.shuffle(&mut texts);
            let rows = Vec::from_iter(texts.iter().map(|it| row(it)));
            let [one, other] = [&rows[..2], &rows[2..]].map(|it| fold(&query, None, it).unwrap());
            assert_eq!(finish(&query, &merge(&query, [&one, &other]).unwrap()).unwrap(), expected);
        }
    }
}
