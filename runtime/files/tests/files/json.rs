use brooklet_files::{Format, Item, Options, Reader};
use brooklet_record::fields::Field;
use brooklet_record::time::Time;

use crate::{assert_stops, format, read, values};

fn json() -> Options {
    format(Format::Json)
}

#[test]
fn every_shape_gives_the_same_records() {
    let (a, b) = (r#"{"s":"] }\\\" ,"}"#, r#"{"n":[1,{}]}"#);
    for (file, lines) in [
        (format!("{a}\n{b}"), [1, 2]),
        (format!("\r\n{a}\r\n \r\n{b}\r\n"), [2, 4]),
        (format!("[{a},{b}]"), [1, 1]),
        (format!("[{a}]\n[]\n[{b}]\n"), [1, 3]),
        (format!("[\r\n  {a},\r\n  {{\r\n \"n\": [ 1,\r\n {{ }} ] }},\r\n]\r\n"), [2, 3]),
        (format!("{{\n  {}\n}}\n{{\n  \"n\": [1, {{}}]\n}}\n", &a[1..a.len() - 1]), [1, 4]),
    ] {
        assert_eq!(values(&file, json()), [a, b], "{file}");
        assert_eq!(read(&file, json()).lines, lines, "{file}");
    }
    assert_eq!(values("[1, \"a\", [2]]\n", json()), ["1", "\"a\"", "[2]"]);
    assert_eq!(values("[1,2]\n[3,4]\n", json()), ["[1,2]", "[3,4]"]);
    assert_eq!(values("[]", json()), [""; 0]);
}

#[test]
fn invalid_values_are_passed_on_as_they_are() {
    assert_eq!(values("// note\n[\n{},\n{}\n]\n", json()), ["// note", "{}", "{}"]);
    assert_eq!(values("```json\n[{},{}]\n```\n", json()), ["```json", "{}", "{}", "```"]);
    assert_eq!(values("{\"a\":\n{\"a\":1}\noops\n", json()), ["{\"a\":", "{\"a\":1}", "oops"]);
    assert_eq!(values("[INFO] begun\n{\"a\":1}\n", json()), ["[INFO] begun", "{\"a\":1}"]);
    assert_eq!(values("[{\"a\": 1 2}, {}]", json()), ["{\"a\":1 2}", "{}"]);
}

#[test]
fn a_broken_array_stops_with_its_line() {
    assert_stops("[\n{},\n{\"a\":", json(), &["line 3", "cut short"]);
    assert_stops("[\n{},\n{}", json(), &["line 1", "no closing ]"]);
    assert_stops("[\n{\"a\":\"b},\n{}]", json(), &["line 2", "closing quote"]);
    assert_stops("[\n{}},\n{}]", json(), &["line 2", "closes nothing"]);
}

#[test]
fn lines_keep_their_spaces_and_may_be_skipped() {
    let outcome = read("title\n a b \n\nc", Options { skip_rows: 1, ..format(Format::Lines) });
    assert_eq!((outcome.values, outcome.lines), (vec![" a b ".into(), "c".into()], vec![2, 4]));
}

fn items(file: &'static str, options: Options) -> Vec<Item> {
    Reader::new(Box::new(file.as_bytes()), "in", options).unwrap().map(Result::unwrap).collect()
}

#[test]
fn records_bring_their_time_and_bad_ones_their_bytes() {
    let items = items("oops\n{\"key\":\"a\",\"time\":5,\"value\":null}\n", format(Format::Records));
    let [Item::Bad { line: 1, bytes, .. }, Item::Record { line: 2, record }] = &items[..] else {
        panic!("{items:?}")
    };
    assert_eq!(bytes, b"oops");
    assert_eq!(
        (record.key.as_deref(), record.time, &record.value),
        (Some(&b"a"[..]), Time(5), &None)
    );
}

#[test]
fn the_key_comes_from_a_field() {
    let items =
        items("{\"id\":42}\n{\"ib\":1}\n", Options { key: Field::parse(["id"]).ok(), ..json() });
    let [Item::Record { record, .. }, Item::Bad { line: 2, bytes, reason }] = &items[..] else {
        panic!("{items:?}")
    };
    assert_eq!((record.key.as_deref(), record.time), (Some(&b"42"[..]), Time::NONE));
    assert_eq!(bytes, b"{\"ib\":1}");
    assert!(reason.starts_with("the --key field \"id\" is missing"), "{reason}");
}
