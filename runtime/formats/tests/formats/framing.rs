use brooklet_formats::{Format, Part, Payloads};
use brooklet_record::Record;
use brooklet_record::batch::headers;

use crate::harness::{FRAME, GUID, Topic, framed, plain};

#[test]
fn a_header_may_name_the_schema_and_is_not_passed_on() {
    let by_guid = [&[1], &GUID[..]].concat();
    let avro = Topic::new(Format::Avro, r#""long""#);
    let proto = Topic::new(Format::Protobuf, "message A {} message B { optional int32 n = 1; }");
    for (topic, header, payload, json) in [
        (&avro, by_guid.clone(), &b"\x04"[..], "2"),
        (&avro, FRAME.into(), b"\0", "0"),
        (&proto, [&by_guid[..], b"\x02\x02"].concat(), b"\x08\x01", r#"{"n":1}"#),
        (&proto, [&by_guid[..], b"\0"].concat(), b"", "{}"),
    ] {
        let mut record = Record { value: Some(payload.into()), ..Record::default() };
        headers::push(&mut record.headers, b"trace", Some(b"1"));
        let expected = Record { value: Some(json.into()), ..record.clone() };
        headers::push(&mut record.headers, b"__value_schema_id", Some(&header));
        assert_eq!(topic.read_record(&record).unwrap(), expected);
    }
}

#[test]
fn what_names_no_known_schema_says_so() {
    let topic = Topic::new(Format::Avro, r#""long""#);
    assert!(
        topic.read(b"\0\0\0\0\x08\x02").unwrap_err().contains("names schema 8, and it is unknown")
    );
    assert!(topic.read(b"{}").unwrap_err().contains("does not begin with a schema's id"));
    assert!(topic.read(&framed(b"\x02\x02")).unwrap_err().contains("1 bytes more"));
}

#[test]
fn with_a_file_payloads_are_read_with_framing_and_without_but_never_guessed() {
    let mut topic = Topic::new(Format::Avro, r#"{"type": "array", "items": "int"}"#);
    let fields = ["a", "b", "c", "d"]
        .map(|name| format!(r#"{{"name": "{name}", "type": "int"}}"#))
        .join(",");
    let schema = format!(
        r#"{{"type": "record", "name": "r", "fields": [{fields}, {{"name": "e", "type": "int"}},
            {{"name": "f", "type": {{"type": "array", "items": "int"}}}}]}}"#
    );
    topic.read = topic.written.clone();
    assert_eq!(topic.read(b"\x02\x02\0").unwrap(), "[1]");
    assert_eq!(topic.read(&framed(b"\x02\x04\0")).unwrap(), "[2]");

    topic.read = Topic::new(Format::Avro, &schema).written;
    let bare = r#"{"a":0,"b":0,"c":0,"d":0,"e":-4,"f":[]}"#;
    assert_eq!(topic.read(b"\0\0\0\0\x08\0").unwrap(), bare.replace("-4", "4"));
    assert!(topic.read(&framed(b"\0")).unwrap_err().contains("can be read both"));
    topic.payloads = Payloads::Encoded(None);
    assert_eq!(topic.read(&framed(b"\0")).unwrap(), bare);
}

#[test]
fn javas_numbers_are_keys_as_fields_would_be() {
    for (format, text, bytes) in [
        (Format::Long, "-2", &(-2_i64).to_be_bytes()[..]),
        (Format::Int, "258", &[0, 0, 1, 2]),
        (Format::Double, "42", &42_f64.to_be_bytes()),
        (Format::Double, "0.1", &0.1_f64.to_be_bytes()),
    ] {
        let topic = Topic::of(Part::Key, plain(format));
        assert_eq!((&*topic.read(bytes).unwrap(), &*topic.write(text).unwrap()), (text, bytes));
        assert!(topic.read(b"abc").unwrap_err().contains("is 3 bytes"));
        topic.refuses("abc", "does not fit");
    }
}
