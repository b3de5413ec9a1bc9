use brooklet_formats::{Format, Part};

use crate::harness::{Topic, framed, pinned};

fn proto(body: &str) -> Topic {
    Topic::new(Format::Protobuf, &format!("syntax = 'proto3'; {body}"))
}

#[test]
fn fields_keep_their_names_and_show_their_defaults() {
    let topic = proto(
        "enum E { NONE = 0; SOME = 1; } message M { int32 first_field = 1; E e = 2; M inner = 3;
         optional string s = 4; repeated bool list = 5; map<int64, bytes> map = 6; double d = 7; }",
    );
    let rest = r#""inner":null,"s":null,"list":[],"map":{},"d":0.0}"#;
    assert_eq!(
        topic.read(&framed(b"\0")).unwrap(),
        format!(r#"{{"first_field":0,"e":"NONE",{rest}"#)
    );
    let (bytes, json) =
        (framed(b"\0\x08\x96\x01\x10\x05"), format!(r#"{{"first_field":150,"e":5,{rest}"#));
    assert_eq!((topic.read(&bytes).unwrap(), topic.write(&json).unwrap()), (json, bytes));
    topic.refuses(r#"{"inner": {"e": "SUM"}}"#, r#""inner.e" is "SUM", which its enum lacks"#);
    topic.refuses(r#"{"d": null}"#, r#""d" is null"#);
    topic.refuses(r#"{"map": {"one": ""}}"#, r#""map.one""#);
}

#[test]
fn proto2_has_required_fields_and_declared_defaults() {
    let schema = "message M { required int32 a = 1; optional int32 b = 2 [default = 5]; optional int32 c = 3; }";
    let topic = Topic::new(Format::Protobuf, schema);
    assert_eq!(topic.through(r#"{"a": 0}"#), r#"{"a":0,"b":5,"c":null}"#);
    topic.refuses("{}", r#""a" is missing"#);
    assert!(topic.read(&framed(b"\0")).unwrap_err().contains(r#""a" is required"#));
}

#[test]
fn well_known_messages_are_single_values() {
    for (file, name, json) in [
        (
            "google/protobuf/timestamp",
            "google.protobuf.Timestamp",
            r#""1969-12-31T23:59:59.000000001Z""#,
        ),
        ("google/protobuf/timestamp", "google.protobuf.Timestamp", r#""0001-01-01T00:00:00.000Z""#),
        ("google/protobuf/duration", "google.protobuf.Duration", r#""-1.5s""#),
        ("google/protobuf/wrappers", "google.protobuf.UInt64Value", "18446744073709551615"),
        ("google/protobuf/wrappers", "google.protobuf.StringValue", r#""""#),
        (
            "google/protobuf/struct",
            "google.protobuf.Struct",
            r#"{"a":[1.5,null,{"b":true},[]],"c":""}"#,
        ),
        ("google/type/date", "google.type.Date", r#""2024-02-29""#),
        ("google/type/timeofday", "google.type.TimeOfDay", r#""09:05:01.250""#),
        ("google/type/decimal", "google.type.Decimal", "12345678901234567890.5"),
        ("confluent/type/decimal", "confluent.type.Decimal", "-12.30"),
    ] {
        let topic = proto(&format!(
            "import '{file}.proto'; import 'confluent/meta.proto';
             message M {{ {name} v = 1 [(confluent.field_meta) = {{ tags: 'PII' }}]; }}"
        ));
        for json in [json, "null"].map(|json| format!(r#"{{"v":{json}}}"#)) {
            assert_eq!(topic.through(&json), json);
        }
    }
}

#[test]
fn one_member_of_a_oneof_may_be_given() {
    let topic = proto("message M { oneof how { string card = 1; bool cash = 2; } }");
    assert_eq!(topic.through(r#"{"cash": false}"#), r#"{"card":null,"cash":false}"#);
    topic.refuses(r#"{"card": "", "cash": true}"#, r#""cash" is given beside "card""#);
}

#[test]
fn a_nested_message_is_named_by_its_path_and_imports_are_found_above_the_file() {
    let main = "syntax = 'proto3'; package p; import 'common/a.proto';
                message First {} message Outer { message Other {} message Inner { A a = 1; } }";
    let files = [
        ("protos/shop/m.proto", main),
        ("protos/common/a.proto", "message A { optional int32 n = 1; }"),
    ];
    let mut encoding = pinned(Format::Protobuf, &files).unwrap();
    let text = encoding.pinned.take().unwrap().text;
    encoding.message = Some("Iner".into());
    assert!(encoding.pin(text.clone(), None).unwrap_err().contains("p.Outer.Inner"));
    encoding.message = Some("Inner".into());
    encoding.pin(text, Some(7)).unwrap();
    let (topic, json) = (Topic::of(Part::Value, encoding), r#"{"a":{"n":1}}"#);
    assert_eq!(topic.write(json).unwrap(), framed(b"\x04\x02\x02\x0a\x02\x08\x01"));
    assert_eq!(topic.through(json), json);
    assert!(
        topic.read(&framed(b"\x02\x08")).unwrap_err().contains("at [4], which its schema lacks")
    );
}

#[test]
fn a_wrong_schema_is_refused_with_its_line() {
    let deep = "message M {".repeat(10_000);
    for (schema, words) in [
        ("syntax = 'proto3';\nmessage M { int32 a = ; }", "schema:2:"),
        ("syntax = 'proto3';\n\nmessage M { Other a = 1; }", "schema:3:"),
        ("import 'gone.proto';", "gone.proto is missing"),
        (&deep, "nest deeper"),
    ] {
        let problem = pinned(Format::Protobuf, &[("schema", schema)]).unwrap_err();
        assert!(problem.contains(words), "{problem}");
    }
}

#[test]
fn an_import_is_found_above_the_folder_that_the_path_names() {
    let files = [
        (
            "order.proto",
            r#"syntax = "proto3"; import "shop/money.proto"; message Order { Money total = 1; }"#,
        ),
        ("../../shop/money.proto", r#"syntax = "proto3"; message Money {}"#),
    ];
    assert!(pinned(Format::Protobuf, &files).is_ok());
    let problem = pinned(Format::Protobuf, &files[..1]).unwrap_err();
    assert!(problem.contains(r#"order.proto needs "shop/money.proto""#), "{problem}");
}
