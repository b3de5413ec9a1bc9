use brooklet_files::Options;

use crate::{assert_stops, csv, read, values};

/// What `cell` becomes in a column of numbers such as `neighbour`.
#[track_caller]
fn typed(cell: &str, neighbour: &str) -> String {
    let rows = values(format!("k;v\na;{neighbour}\na;{cell}\na;{neighbour}\n"), csv());
    rows[1].strip_prefix(r#"{"k":"a","v":"#).unwrap().strip_suffix('}').unwrap().into()
}

#[test]
fn numbers_are_numbers_however_they_are_spelled() {
    for (cell, json) in [
        ("0", "0"),
        ("1e3", "1e3"),
        ("-1.5E-3", "-1.5E-3"),
        (".5", "0.5"),
        ("+2", "2"),
        ("1.234", "1.234"),
        ("1,234", "1234"),
        ("1,234,567.5", "1234567.5"),
        ("1\u{A0}234", "1234"),
        ("1 234.5", "1234.5"),
        ("1'234", "1234"),
        ("\u{2212}2.5", "-2.5"),
        ("(2.5)", "-2.5"),
        ("2.5-", "-2.5"),
        ("１２.５", "12.5"),
        ("18446744073709551615", "18446744073709551615"),
        ("-9223372036854775808", "-9223372036854775808"),
    ] {
        assert_eq!(typed(cell, "1.5"), json);
    }
    for (cell, json) in
        [("1.234", "1234"), ("1,234", "1.234"), ("1.234,5", "1234.5"), ("1,5e3", "1.5e3")]
    {
        assert_eq!(typed(cell, "1,5"), json);
    }
}

#[test]
fn what_only_resembles_a_number_stays_text() {
    for cell in [
        "007",
        "18446744073709551616",
        "12.04.23",
        "2024-01-02",
        "11:00",
        "1e999",
        "1e",
        "inf",
        "192.168.100.200",
        "+4915112345678",
        "1,2,3",
        "Na",
    ] {
        assert_eq!(typed(cell, "1,5"), format!("{cell:?}"));
    }
    assert_eq!(typed("555 123", "(12)"), "\"555 123\"");
    assert_eq!(typed("1,234", "word"), "\"1,234\"");
    assert_eq!(typed("42", "word"), "42");
}

#[test]
fn gaps_are_null() {
    for cell in ["", " ", "NA", "N/A", "#N/A", "null", "NULL", "NaN", "-", "---"] {
        assert_eq!(typed(cell, "1"), "null", "{cell:?}");
    }
    let options = Options { null: vec!["-999".into()], ..csv() };
    assert_eq!(values("a,b,c\n-999,NULL,1\n", options), [r#"{"a":null,"b":null,"c":1}"#]);
}

#[test]
fn a_word_that_may_be_real_text_is_null_only_among_numbers_or_times() {
    for cell in ["NA", "N/A", "null", "NaN", "-"] {
        assert_eq!(typed(cell, "EU"), format!("{cell:?}"));
        assert_eq!(typed(cell, "2024-03-14"), "null", "{cell}");
    }
    assert_eq!([typed("NULL", "EU"), typed("\\N", "EU")], ["null", "null"]);
}

#[test]
fn a_code_that_looks_like_a_number_keeps_its_spelling() {
    let rows = values("id,code\n1,1.10\n2,12E3\n3,1.2.3\n4,A7\n5,B\n", csv());
    assert_eq!(rows[..2], [r#"{"id":1,"code":"1.10"}"#, r#"{"id":2,"code":"12E3"}"#]);
}

#[test]
fn no_word_in_quotes_is_null() {
    let rows = values("n,name\n\"NA\",\"NULL\"\n1,\"\"\n", csv());
    assert_eq!(rows, [r#"{"n":"NA","name":"NULL"}"#, r#"{"n":1,"name":""}"#]);
}

#[test]
fn thousands_or_decimals_needs_evidence_or_the_flag() {
    for file in ["k;v\na;1.234\n", "k;v\na;1,234\n", "k,v\na,\"1,234\"\n"] {
        assert_stops(file, csv(), &["line 2", "\"v\"", "1234", "1.234", "--decimal"]);
    }
    let decimal = |mark| Options { decimal: Some(mark), ..csv() };
    assert_eq!(values("k;v\na;1.234\n", decimal('.')), [r#"{"k":"a","v":1.234}"#]);
    assert_eq!(values("k;v\na;1.234\n", decimal(',')), [r#"{"k":"a","v":1234}"#]);
    assert_eq!(values("k;v\n0,5;1.234\n", csv()), [r#"{"k":0.5,"v":1234}"#]);
    assert_eq!(values("k,v\na,1.234\n", csv()), [r#"{"k":"a","v":1.234}"#]);
    assert_stops("k;v\na;1\n", decimal('x'), &["--decimal"]);
}

#[test]
fn evidence_after_the_sample_counts() {
    let outcome = read(format!("k;v\n{}a;0,5\na;1.234\n", "a;1\n".repeat(1500)), csv());
    assert_eq!(outcome.values[1500..], [r#"{"k":"a","v":0.5}"#, r#"{"k":"a","v":1234}"#]);
    assert_eq!(outcome.notes, ["read numbers with a decimal comma, such as \"0,5\" as 0.5"]);
    let contradicted = format!("k,v\n{}a,\"1.234,5\"\n", "a,1.234\n".repeat(1500));
    assert_stops(contradicted, csv(), &["line 1502", "--decimal"]);
}
