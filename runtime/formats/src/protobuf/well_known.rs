//! The messages that stand for one value, such as a time.

use prost_reflect::MessageDescriptor;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum WellKnown {
    Timestamp,
    Duration,
    Date,
    TimeOfDay,
    /// Confluent's, of bytes and a scale.
    ScaledDecimal,
    /// Google's, of text.
    TextDecimal,
    /// It is its first field.
    Wrapper,
    /// Any JSON value.
    Value,
}

impl WellKnown {
    pub(super) fn of(message: &MessageDescriptor) -> Option<WellKnown> {
        let (known, fields) = match (message.package_name(), message.name()) {
            ("google.protobuf", "Timestamp") => (WellKnown::Timestamp, 2),
            ("google.protobuf", "Duration") => (WellKnown::Duration, 2),
            ("google.protobuf", "Value") => (WellKnown::Value, 6),
            ("google.protobuf", name) if name.ends_with("Value") || name == "Struct" => {
                (WellKnown::Wrapper, 1)
            }
            ("google.type", "Date") => (WellKnown::Date, 3),
            ("google.type", "TimeOfDay") => (WellKnown::TimeOfDay, 4),
            ("google.type", "Decimal") => (WellKnown::TextDecimal, 1),
            ("confluent.type", "Decimal") => (WellKnown::ScaledDecimal, 3),
            _ => return None,
        };
        message.fields().map(|field| field.number()).eq(1..=fields).then_some(known)
    }
}

/// Files that Confluent's clients know beside Google's own. Each is its messages' fields, in order.
const FILES: [(&str, &str, &[&str]); 7] = [
    (
        "confluent/meta.proto",
        "confluent.Meta",
        &["string doc", "map<string, string> params", "repeated string tags"],
    ),
    (
        "confluent/type/decimal.proto",
        "confluent.type.Decimal",
        &["bytes value", "uint32 precision", "int32 scale"],
    ),
    ("google/type/date.proto", "google.type.Date", &["int32 year", "int32 month", "int32 day"]),
    ("google/type/decimal.proto", "google.type.Decimal", &["string value"]),
    ("google/type/latlng.proto", "google.type.LatLng", &["double latitude", "double longitude"]),
    (
        "google/type/money.proto",
        "google.type.Money",
        &["string currency_code", "int64 units", "int32 nanos"],
    ),
    (
        "google/type/timeofday.proto",
        "google.type.TimeOfDay",
        &["int32 hours", "int32 minutes", "int32 seconds", "int32 nanos"],
    ),
];

pub(super) fn source_of(file: &str) -> Option<String> {
    let (_, name, fields) = FILES.iter().find(|(known, ..)| *known == file)?;
    let (package, name) = name.rsplit_once('.')?;
    let fields = (1..).zip(*fields).map(|(number, field)| format!("{field} = {number};"));
    let fields = String::from_iter(fields);
    let mut source = format!("syntax = 'proto3'; package {package}; message {name} {{ {fields} }}");
    if name == "Meta" {
        source.push_str("import 'google/protobuf/descriptor.proto';");
        for place in ["File", "Message", "Field", "Enum", "EnumValue"] {
            let option = place.replace('V', "_v").to_lowercase();
            source +=
                &format!("extend google.protobuf.{place}Options {{ Meta {option}_meta = 1088; }}");
        }
    }
    Some(source)
}
