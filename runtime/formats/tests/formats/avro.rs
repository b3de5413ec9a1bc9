use brooklet_formats::{Container, Format, Part};

use crate::harness::{Topic, framed, pinned};

fn avro(schema: &str) -> Topic {
    Topic::new(Format::Avro, schema)
}

fn logical(kind: &str, name: &str) -> Topic {
    avro(&format!(r#"{{"type": "{kind}", "logicalType": "{name}"}}"#))
}

fn long(number: i64) -> Vec<u8> {
    avro(r#""long""#).write(&number.to_string()).unwrap()
}

#[test]
fn the_bytes_are_those_of_the_specification() {
    let record = avro(
        r#"{"type": "record", "name": "test", "fields": [
            {"name": "a", "type": "long"}, {"name": "b", "type": "string"},
            {"name": "c", "type": {"type": "array", "items": "long"}},
            {"name": "d", "type": ["null", "string"]}]}"#,
    );
    let (json, bytes) =
        (r#"{"a":27,"b":"foo","c":[3,27],"d":"a"}"#, b"\x36\x06foo\x04\x06\x36\x00\x02\x02a");
    assert_eq!(record.write(json).unwrap(), framed(bytes));
    assert_eq!(record.read(&framed(bytes)).unwrap(), json);
    assert_eq!(avro(r#""bytes""#).write(r#""AQI=""#).unwrap(), framed(&[1, 2]), "as Confluent's");
}

#[test]
fn counts_become_dates_and_times_at_their_full_precision() {
    for (kind, name, count, json) in [
        ("int", "date", -1, r#""1969-12-31""#),
        ("int", "time-millis", 1500, r#""00:00:01.500""#),
        ("long", "time-micros", 86_399_999_999, r#""23:59:59.999999""#),
        ("long", "timestamp-millis", -1, r#""1969-12-31T23:59:59.999Z""#),
        ("long", "timestamp-micros", 253_402_300_799_000_000, r#""9999-12-31T23:59:59.000000Z""#),
        (
            "long",
            "timestamp-nanos",
            1_710_407_100_000_000_001,
            r#""2024-03-14T09:05:00.000000001Z""#,
        ),
        ("long", "local-timestamp-millis", 0, r#""1970-01-01T00:00:00.000""#),
        ("long", "timestamp-micros", i64::MAX, "9223372036854775807"),
        ("long", "no-such-type", 5, "5"),
    ] {
        assert_eq!(logical(kind, name).read(&long(count)).unwrap(), json);
        assert_eq!(logical(kind, name).write(json).unwrap(), long(count), "{json}");
    }
    let micros = logical("long", "timestamp-micros");
    for spelling in ["1710407100000", "1710407100000000", r#""2024-03-14 10:05:00+01:00""#] {
        assert_eq!(micros.through(spelling), r#""2024-03-14T09:05:00.000000Z""#);
    }
    micros.refuses(r#""2024-03-14T09:05:00.0000001Z""#, "finer than");
}

#[test]
fn decimals_are_exact_and_never_rounded() {
    let decimal = |kind: &str| {
        avro(&format!(r#"{{{kind}, "logicalType": "decimal", "precision": 40, "scale": 2}}"#))
    };
    let fixed = decimal(r#""type": "fixed", "name": "d", "size": 17"#);
    assert_eq!(fixed.write("-0.01").unwrap(), framed(&[0xff; 17]));
    for topic in [decimal(r#""type": "bytes""#), fixed] {
        let long = "-12345678901234567890123456789012345678.90";
        let read = [long, "0", "1.28", "5e-2", r#""7.1""#].map(|json| topic.through(json));
        assert_eq!(read, [long, "0.00", "1.28", "0.05", "7.10"]);
        topic.refuses("0.001", "more than the schema's 2 decimal places");
        topic.refuses("1e38", "past the schema's 40 digits");
        topic.refuses("1e999999999", "more than 1000 digits");
    }
}

#[test]
fn a_union_takes_the_branch_that_loses_nothing() {
    let union = avro(r#"["float", "double", "long", "bytes", "string", "null"]"#);
    for (json, branch) in
        [("0.5", 0), ("0.1234567890123", 1), ("9007199254740993", 2), (r#""abcd""#, 4)]
    {
        assert_eq!((union.write(json).unwrap()[5], union.through(json)), (2 * branch, json.into()));
    }
    union.refuses("[]", "wants a 32-bit float or a number or a whole number");
}

#[test]
fn what_does_not_fit_is_refused_by_the_name_of_its_field() {
    let topic = avro(
        r#"{"type": "record", "name": "r", "fields": [
            {"name": "n", "type": "int"}, {"name": "note", "type": ["null", "string"]},
            {"name": "raw", "type": "bytes", "default": "\u00ff"},
            {"name": "day", "type": {"type": "int", "logicalType": "date"}, "default": 1},
            {"name": "next", "type": ["null", {"type": "array", "items": "r"}], "default": null}]}"#,
    );
    let whole = r#"{"n":4,"note":null,"raw":"/w==","day":"1970-01-02","next":null}"#;
    assert_eq!(topic.through(r#"{"n": 4.0}"#), whole);
    for (json, words) in [
        ("{}", r#""n" is missing"#),
        (r#"{"n": null}"#, r#""n" is null, and the schema wants a whole number"#),
        (r#"{"n": 1.5}"#, r#""n" is 1.5"#),
        (r#"{"n": 2147483648}"#, r#""n" is out of the range"#),
        (r#"{"n": 1, "notes": ""}"#, r#""notes" is not in the schema; did you mean "note"?"#),
        (r#"{"n": 1, "next": [{"n": 1}, {"n": "1"}]}"#, r#""next.1.n" is "1""#),
        (r#"{"n": 1} x"#, "not valid JSON"),
    ] {
        topic.refuses(json, words);
    }
}

#[test]
fn unions_within_unions_are_not_tried_for_ever() {
    let field = |other: &str| format!(r#"[{{"name": "x", "type": ["null", "a", {other}]}}]"#);
    let b = format!(r#"{{"type": "record", "name": "b", "fields": {}}}"#, field(r#""b""#));
    let topic = avro(&format!(r#"{{"type": "record", "name": "a", "fields": {}}}"#, field(&b)));
    topic.refuses(&format!("{}1{}", r#"{"x":"#.repeat(60), "}".repeat(60)), "x.x");
}

#[test]
fn kafka_connects_annotations_are_understood() {
    let topic = avro(
        r#"{"type": "record", "name": "Value", "fields": [
            {"name": "at", "type": {"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"}},
            {"name": "doc", "type": {"type": "string", "connect.name": "io.debezium.data.Json"}},
            {"name": "n", "type": {"type": "record", "name": "io.debezium.data.VariableScaleDecimal",
                "fields": [{"name": "scale", "type": "int"}, {"name": "value", "type": "bytes"}]}}]}"#,
    );
    let (json, bytes) = (
        r#"{"at":"1970-01-01T00:00:00.000001Z","doc":[1],"n":12.34}"#,
        b"\x02\x06[1]\x04\x04\x04\xd2",
    );
    assert_eq!(topic.read(&framed(bytes)).unwrap(), json);
    assert_eq!(topic.write(json).unwrap(), framed(bytes));
}

#[test]
fn a_key_is_the_same_text_as_a_field_would_give() {
    let key =
        |schema: &str| Topic::of(Part::Key, pinned(Format::Avro, &[("key", schema)]).unwrap());
    let record =
        |fields: &str| key(&format!(r#"{{"type": "record", "name": "k", "fields": [{fields}]}}"#));
    let (shop, id) = (r#"{"name": "shop", "type": "string"}"#, r#"{"name": "id", "type": "long"}"#);
    assert_eq!(
        ["007", "7", r#""a""#].map(|it| key(r#""string""#).through(it)),
        ["007", "7", r#""a""#]
    );
    assert_eq!(key(r#""long""#).write("7").unwrap(), long(7));
    assert_eq!(record(id).through("7"), r#"{"id":7}"#);
    for spelling in ["12 7", r#"{"id": 7, "shop": "12"}"#] {
        assert_eq!(record(&format!("{shop}, {id}")).through(spelling), r#"{"id":7,"shop":"12"}"#);
    }
    assert_eq!(
        record(&format!("{id}, {shop}")).through(r#"["7", "a b"]"#),
        r#"{"id":7,"shop":"a b"}"#
    );
    record(id).refuses("seven", r#"the key "seven" does not fit "key": the field "id""#);
}

#[test]
fn a_wrong_schema_is_refused_with_its_place() {
    for (schema, words) in [
        (
            r#"{"type": "record", "name": "r", "fields": [{"name": "a", "type": "strng"}]}"#,
            r#"field "a": there is no type "strng"; did you mean "string"?"#,
        ),
        (r#"{"type": "record", "fields": []}"#, r#"lacks a proper "name""#),
        (r#"["int", {"type": "int", "logicalType": "date"}]"#, "two branches of one type"),
        (r#"{"type": "record", "name": "r", "fields": [{"name": "a", "type": "r"}]}"#, "contain"),
        ("{\n,", "line 2"),
        (r#"{"type": "bytes", "logicalType": "decimal", "scale": 2}"#, r#"proper "precision""#),
        (
            r#"[{"type": "bytes", "logicalType": "decimal", "precision": 4, "scale": "2"}]"#,
            r#"proper "scale""#,
        ),
        (
            r#"{"type": "record", "name": "r", "fields": [{"name": "a-b", "type": "int"}]}"#,
            r#""a-b" is no name"#,
        ),
        (
            r#"{"type": "record", "name": "r", "fields": [{"name": "a", "type": "int", "default": null}]}"#,
            r#""a" has the default null"#,
        ),
    ] {
        let problem = pinned(Format::Avro, &[("schema", schema)]).unwrap_err();
        assert!(problem.contains(words), "{problem}");
    }
}

#[test]
fn a_container_file_gives_its_records_until_it_breaks_off() {
    let schema =
        r#"["null", {"type": "bytes", "logicalType": "decimal", "precision": 4, "scale": 2}]"#;
    let header =
        [b"\x02\x16avro.schema", &long(schema.len() as i64)[5..], schema.as_bytes(), b"\0"];
    let file = [&header.concat()[..], &[7; 16], b"\x04\x0a\x02\x04\x04\xd2\x00", &[7; 16]].concat();
    let read = |bytes| Container::open(bytes).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    assert_eq!(read(&file[..]).unwrap(), [&b"12.34"[..], b"null"]);
    let empty_at = header.concat().len() + 16;
    for end in (0..file.len()).filter(|end| *end != empty_at) {
        assert!(read(&file[..end]).is_err(), "{end}");
    }
}

#[test]
fn a_number_that_would_be_stored_as_another_does_not_fit() {
    let doubles = Topic::new(Format::Avro, r#"["int", "double"]"#);
    assert_eq!(doubles.through("9007199254740992"), "9007199254740992.0");
    assert!(doubles.write("9007199254740993").is_err());
    Topic::new(Format::Avro, r#"{"type": "long", "logicalType": "timestamp-micros"}"#)
        .refuses("1710407100", "looks like epoch seconds");
}
