//! Small ordinary inputs that are easy to get wrong. Each has a folder in `tests/ordinary`.

use serde_json::{Value, json};

use crate::binary::{Folder, Ran, example, repository};

/// Runs `brooklet` in the case's folder. No argument has a space.
fn in_case(case: &str, args: &str) -> Ran {
    let folder = repository().join("runtime/cli/tests/ordinary").join(case);
    let args: Vec<_> = args.split(' ').collect();
    Folder::with(&[]).command(&args).current_dir(folder).output().unwrap().into()
}

fn run(case: &str, args: &str) -> Ran {
    in_case(case, &format!("run {args}"))
}

/// What each result has at `pointer`.
fn column(ran: &Ran, pointer: &str) -> Value {
    ran.values().iter().map(|result| result.pointer(pointer).cloned().unwrap_or_default()).collect()
}

#[test]
fn keys_of_several_fields_do_not_collide() {
    let ran = run("composite-key", "-i in.jsonl").exits(0);
    assert_eq!(
        column(&ran, "/key"),
        json!([r#"["North Bay", "Market"]"#, r#"["North", "Bay Market"]"#])
    );
    assert_eq!(column(&ran, "/sum"), json!([10, 5]));
}

#[test]
fn equal_json_is_one_key() {
    let expected =
        [json!({"key": "42", "count": 3}), json!({"key": r#"{"a":1,"b":2}"#, "count": 3})];
    assert_eq!(run("struct-keys", "-i in.jsonl").exits(0).values(), expected);
}

#[test]
fn a_binary_key_loses_no_byte() {
    let ran = run("long-keys", "-i in.records").exits(0);
    assert_eq!(column(&ran, "/key/base64"), json!(["AAAAAAAAAMg=", "AAAAAAAAAMk="]));
    assert_eq!(column(&ran, "/count"), json!([2, 1]));
}

#[test]
fn the_later_change_wins_whatever_its_time() {
    for (file, customers) in [("pipeline.toml", "customers.records"), ("skew.toml", "skew.records")]
    {
        let ran = run(
            "debezium-older-time",
            &format!("{file} -i orders=orders.jsonl customers={customers}"),
        );
        assert_eq!(column(&ran.exits(0), "/right"), json!([{"id": 1, "tier": "gold"}, null]));
    }
}

#[test]
fn a_delete_finds_its_key() {
    let ran =
        run("debezium-key-in-row", "--strict -i orders=orders.jsonl customers=customers.records");
    assert_eq!(column(&ran.exits(0), "/right/tier"), json!(["gold", null, null, "c"]));
}

#[test]
fn a_null_foreign_key_has_no_partner() {
    let ran =
        run("null-foreign-key", "--strict -i orders=orders.jsonl customers=customers.records")
            .exits(0);
    assert_eq!(column(&ran, "/left/id"), json!([1, 2, 3]));
    assert_eq!(column(&ran, "/right"), json!([{"id": 1, "tier": "a"}, null, null]));
}

#[test]
fn big_integers_are_exact() {
    let exact = r#""sum":5100000000370370370,"min":1700000000123456789,"max":1700000000123456791"#;
    run("big-integers", "-i in.jsonl").exits(0).prints(exact);
    assert_eq!(column(&run("big-integers", "top.toml -i in.jsonl"), "/top/0/id"), json!(["c"]));
    assert_eq!(column(&run("big-integers", "where.toml -i in.jsonl"), "/id"), json!(["b", "c"]));
}

#[test]
fn numbers_that_a_function_passes_on_stay_as_written() {
    let ran = run("exact-numbers", &format!("{} -i in.jsonl", example("cookbook/mask"))).exits(0);
    let others = r#""price":20.50,"balance":1234567890123456.78,"eth":0.123456789012345678,"wei":450000000000000000001,"id":9007199254740993}"#;
    assert_eq!(ran.stdout, format!("{{\"card\":\"**3456\",{others}\n"));
}

#[test]
fn numbers_in_quotes_count() {
    assert_eq!(column(&run("numbers-as-strings", "-i in.jsonl"), "/sum"), json!([42.5]));
    assert_eq!(column(&run("numbers-as-strings", "where.toml -i in.jsonl"), "/n"), json!(["30"]));
}

#[test]
fn seconds_and_compact_dates_are_not_taken_for_milliseconds() {
    for (input, setting) in [("in.jsonl", "seconds"), ("compact.jsonl", "%Y%m%d")] {
        let ran = run("epoch-seconds", &format!("-i {input}")).exits(1);
        assert_eq!(ran.says(&format!("set time_format = {setting:?}")).stdout, "");
    }
}

#[test]
fn a_year_of_two_digits_is_refused() {
    run("two-digit-year", "-i in.csv")
        .exits(1)
        .says("write %y")
        .ends_with("2 read, 0 written, 0 late, 2 failed");
}

#[test]
fn common_spellings_of_a_time_need_no_pattern() {
    let ran = run("time-spellings", "-i in.jsonl --output-format records").exits(0);
    assert_eq!(column(&ran, "/time"), Value::from(vec![1_709_287_200_123_i64; 10]));
}

#[test]
fn the_hour_that_repeats_is_two_hours() {
    for flags in ["", " --sort"] {
        let ran = run("clocks-go-back", &format!("-i in.jsonl{flags}"))
            .exits(0)
            .says("clocks go back: 4.");
        assert_eq!(column(&ran, "/count"), json!([2, 2, 2, 2]));
    }
}

#[test]
fn one_fast_clock_makes_no_record_late() {
    in_case("clock-ahead", "test").exits(0);
}

#[test]
fn a_duplicate_that_is_too_old_to_judge_is_late() {
    let ran = run("old-duplicate", "-i in.jsonl")
        .exits(0)
        .ends_with("3 read, 2 written, 1 late, 0 failed");
    assert_eq!(column(&ran, "/id"), json!(["a", "b"]));
}

#[test]
fn text_that_looks_like_null_stays_text() {
    assert_eq!(run("quoted-na", "-i in.csv").exits(0).values(), [json!({"region": "NA", "n": 2})]);
}

#[test]
fn a_company_called_total_is_a_record() {
    assert_eq!(column(&run("row-named-total", "-i in.csv"), "/company"), json!(["Shell", "Total"]));
}

#[test]
fn a_misspelt_field_is_named_and_deletes_nothing() {
    for file in ["pipeline.toml", "where.toml"] {
        run("field-case", &format!("{file} -i in.jsonl"))
            .says(r#"no record has had the field "amount"; did you mean "Amount"?"#)
            .ends_with("2 read, 0 written, 0 late, 0 failed");
    }
    run("field-case", "-i in.jsonl").says("skipped 2, with nothing to add");
}

#[test]
fn a_byte_order_mark_is_passed_over_and_a_registrys_framing_is_named() {
    let ran =
        run("framed-json", "-i in.records").says("a schema registry's framing").says("schema id 7");
    assert_eq!(column(&ran, "/sum"), json!([2]));
}

#[test]
fn a_lookup_waits_for_a_table_that_is_derived_from_a_stream() {
    for table in ["table = true", "aggregate = 'toolkit/count'"] {
        let pipeline = format!(
            "name = 'p'\nsources.orders.topic = 'orders'\nsources.visits.topic = 'visits'\n\
             steps.seen = {{ from = 'visits', key = 'id', {table} }}\n\
             steps.known = {{ from = 'orders', key = 'id', with = 'seen', join = 'toolkit/pair', kind = 'inner' }}\n\
             sinks.out = {{ from = 'known', topic = 'out' }}"
        );
        let folder = Folder::with(&[
            ("pipeline.toml", &pipeline),
            ("ids.jsonl", "{\"id\":1}\n{\"id\":2}\n"),
        ]);
        let ran = folder.run(&["run", "-i", "orders=ids.jsonl", "visits=ids.jsonl"]).exits(0);
        assert_eq!(column(&ran, "/left/id"), json!([1, 2]), "{table}");
    }
}

#[test]
fn a_key_in_two_partitions_has_one_count() {
    in_case("key-in-two-partitions", "test").exits(0);
}
