//! A message as JSON. Protobuf's own mapping would quote 64-bit integers, and know no decimals.

use std::borrow::Cow;

use brooklet_json::Decimal;
use jiff::civil;
use prost_reflect::{DynamicMessage, Kind, MapKey, ReflectMessage, Value};

use super::well_known::WellKnown;
use crate::decimal;
use crate::fault::Fault;
use crate::output::{Output, deeper};
use crate::temporal::{SECOND, Temporal, Unit};

pub(super) fn message(
    message: &DynamicMessage,
    depth: usize,
    out: &mut Vec<u8>,
) -> Result<(), Fault> {
    let descriptor = message.descriptor();
    if let Some(known) = WellKnown::of(&descriptor)
        && well_known(known, message, depth, out)?
    {
        return Ok(());
    }
    let depth = deeper(depth)?;
    out.push(b'{');
    for field in descriptor.fields() {
        out.json(field.name());
        out.push(b':');
        let declares_default = field.field_descriptor_proto().default_value.is_some()
            && field.containing_oneof().is_none();
        match message.has_field(&field) {
            false if field.is_required() => Err("is required, and missing".into()),
            false if field.supports_presence() && !declares_default => {
                out.json(&());
                Ok(())
            }
            _ => value(&message.get_field(&field), &field.kind(), depth, out),
        }
        .map_err(|fault| fault.within(field.name()))?;
        out.next()?;
    }
    out.close(b'}');
    Ok(())
}

fn value(held: &Value, kind: &Kind, depth: usize, out: &mut Vec<u8>) -> Result<(), Fault> {
    match held {
        Value::Bool(value) => out.json(value),
        Value::I32(number) => out.json(number),
        Value::I64(number) => out.json(number),
        Value::U32(number) => out.json(number),
        Value::U64(number) => out.json(number),
        Value::F32(number) => out.float(*number),
        Value::F64(number) => out.float(*number),
        Value::String(text) => out.json(text),
        Value::Bytes(bytes) => out.binary(bytes, None)?,
        Value::EnumNumber(number) => match kind.as_enum().and_then(|it| it.get_value(*number)) {
            Some(named) if named.full_name() == "google.protobuf.NULL_VALUE" => out.json(&()),
            Some(named) => out.json(named.name()),
            None => out.json(number),
        },
        Value::Message(inner) => message(inner, depth, out)?,
        Value::List(elements) => {
            let depth = deeper(depth)?;
            out.push(b'[');
            for (index, element) in elements.iter().enumerate() {
                value(element, kind, depth, out).map_err(|fault| fault.within(index))?;
                out.next()?;
            }
            out.close(b']');
        }
        Value::Map(entries) => {
            let (depth, mut entries) = (deeper(depth)?, Vec::from_iter(entries));
            let kind = kind.as_message().map_or(Kind::Bool, |it| it.map_entry_value_field().kind());
            entries.sort_unstable_by_key(|(key, _)| *key);
            out.push(b'{');
            for (key, entry) in entries {
                let key = key_text(key);
                out.json(&key);
                out.push(b':');
                value(entry, &kind, depth, out).map_err(|fault| fault.within(key))?;
                out.next()?;
            }
            out.close(b'}');
        }
    }
    Ok(())
}

fn key_text(key: &MapKey) -> String {
    match key {
        MapKey::Bool(key) => key.to_string(),
        MapKey::I32(key) => key.to_string(),
        MapKey::I64(key) => key.to_string(),
        MapKey::U32(key) => key.to_string(),
        MapKey::U64(key) => key.to_string(),
        MapKey::String(key) => key.clone(),
    }
}

/// The coarsest that loses nothing.
fn unit_of(nanos: i128) -> (Unit, i128) {
    match nanos {
        _ if nanos % 1_000_000 == 0 => (Unit::Millis, nanos / 1_000_000),
        _ if nanos % 1000 == 0 => (Unit::Micros, nanos / 1000),
        _ => (Unit::Nanos, nanos),
    }
}

/// False where it has no such value, as a date without a year. It is then an ordinary message.
fn well_known(
    known: WellKnown,
    message: &DynamicMessage,
    depth: usize,
    out: &mut Vec<u8>,
) -> Result<bool, Fault> {
    let field = |number| message.get_field_by_number(number).unwrap_or(Cow::Owned(Value::I32(0)));
    let number = |at| field(at).as_i64().or(field(at).as_i32().map(i64::from)).unwrap_or(0);
    let number = |at| i128::from(number(at));
    match known {
        WellKnown::Timestamp => {
            let (unit, count) = unit_of(number(1) * SECOND + number(2));
            Temporal::Timestamp { unit, is_local: false }.write(count, out);
        }
        WellKnown::TimeOfDay => {
            let seconds = (number(1) * 60 + number(2)) * 60 + number(3);
            let (unit, count) = unit_of(seconds * SECOND + number(4));
            Temporal::Time(unit).write(count, out);
        }
        WellKnown::Duration => {
            let seconds = Decimal::parse(&format!("{}e-9", number(1) * SECOND + number(2)));
            out.json(&seconds.map(|seconds| format!("{seconds}s")));
        }
        WellKnown::Date => {
            let date = || {
                let year = number(1).try_into().ok().filter(|year| *year > 0)?;
                civil::Date::new(year, number(2).try_into().ok()?, number(3).try_into().ok()?).ok()
            };
            let Some(date) = date() else { return Ok(false) };
            out.json(&date.to_string());
        }
        WellKnown::ScaledDecimal => {
            decimal::write(field(1).as_bytes().map_or(&[], |it| it), number(3) as i32, out)?;
        }
        WellKnown::TextDecimal => {
            let Some(number) = field(1).as_str().and_then(Decimal::parse) else { return Ok(false) };
            out.extend(number.to_string().bytes());
        }
        WellKnown::Wrapper | WellKnown::Value => {
            let set = message.fields().next().map(|(field, _)| field);
            match set.or(message.descriptor().get_field(1)) {
                Some(field) => value(&message.get_field(&field), &field.kind(), depth, out)?,
                None => return Ok(false),
            }
        }
    }
    Ok(true)
}
