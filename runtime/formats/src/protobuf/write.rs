//! Builds a message from a value that has been fitted to its types.

use brooklet_json::Json;
use jiff::SignedDuration;
use jiff::civil;
use prost_reflect::{DynamicMessage, FieldDescriptor, Kind, MessageDescriptor, Value};

use super::well_known::WellKnown;
use crate::datum::{Datum, text_of};
use crate::decimal::{self, Scaled};
use crate::fault::Fault;
use crate::output::deeper;
use crate::temporal::SECOND;

pub(super) fn message(
    descriptor: MessageDescriptor,
    datum: Datum<'_>,
) -> Result<DynamicMessage, Fault> {
    let values = match (WellKnown::of(&descriptor), datum) {
        (None, Datum::Record(values)) => values,
        (Some(WellKnown::Value), Datum::Any(json)) => return any_value(&descriptor, json, 0),
        (Some(WellKnown::Value), _) => vec![Datum::Integer(0)],
        (Some(WellKnown::Wrapper), datum) => vec![datum],
        (known, datum) => parts_of(known, datum)?,
    };
    let mut message = DynamicMessage::new(descriptor.clone());
    for (field, datum) in descriptor.fields().zip(values) {
        let datum = match datum {
            Datum::Branch(_, datum) => *datum,
            datum => datum,
        };
        if !matches!(datum, Datum::Null) {
            set(&mut message, &field, datum).map_err(|fault| fault.within(field.name()))?;
        }
    }
    Ok(message)
}

fn set(
    message: &mut DynamicMessage,
    field: &FieldDescriptor,
    datum: Datum<'_>,
) -> Result<(), Fault> {
    let rivals = field.containing_oneof().map(|oneof| Vec::from_iter(oneof.fields()));
    if let Some(rival) = rivals.iter().flatten().find(|rival| message.has_field(rival)) {
        return Err(format!("is given beside {:?}, and they are of one oneof", rival.name()).into());
    }
    let (kind, is_list) = (field.kind(), field.is_list());
    let held = match datum {
        Datum::Array(elements) if is_list => {
            Value::List(elements.into_iter().map(|it| value(&kind, it)).collect::<Result<_, _>>()?)
        }
        datum => value(&kind, datum)?,
    };
    let set = message.try_set_field(field, held);
    Ok(set.map_err(|error| format!("cannot be written: {error}"))?)
}

fn value(kind: &Kind, datum: Datum<'_>) -> Result<Value, Fault> {
    let out_of_range = |_| "is out of range";
    Ok(match (kind, datum) {
        (Kind::Message(entry), Datum::Map(entries)) if entry.is_map_entry() => {
            let (keys, values) = (entry.map_entry_key_field(), entry.map_entry_value_field());
            let entry = |(key, held)| {
                let key = value(&keys.kind(), key)?.into_map_key().ok_or("is no key of a map")?;
                Ok((key, value(&values.kind(), held)?))
            };
            Value::Map(entries.into_iter().map(entry).collect::<Result<_, Fault>>()?)
        }
        (Kind::Message(descriptor), datum) => Value::Message(message(descriptor.clone(), datum)?),
        (Kind::Enum(names), Datum::Text(name)) => {
            Value::EnumNumber(names.get_value_by_name(&name).map_or(0, |it| it.number()))
        }
        (_, Datum::Integer(number)) => match kind {
            Kind::Enum(_) => Value::EnumNumber(number.try_into().map_err(out_of_range)?),
            Kind::Uint32 | Kind::Fixed32 => Value::U32(number.try_into().map_err(out_of_range)?),
            Kind::Uint64 | Kind::Fixed64 => Value::U64(number.try_into().map_err(out_of_range)?),
            Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 => {
                Value::I64(number.try_into().map_err(out_of_range)?)
            }
            _ => Value::I32(number.try_into().map_err(out_of_range)?),
        },
        (_, Datum::Boolean(value)) => Value::Bool(value),
        (_, Datum::Float(number)) => Value::F32(number),
        (_, Datum::Double(number)) => Value::F64(number),
        (_, Datum::Text(text)) => Value::String(text.into()),
        (_, Datum::Bytes(bytes)) => Value::Bytes(bytes.into()),
        _ => return Err("is of no type that Protobuf has".into()),
    })
}

/// The fields of a well-known message, in order.
fn parts_of(known: Option<WellKnown>, datum: Datum<'_>) -> Result<Vec<Datum<'_>>, Fault> {
    let numbers = match (known, datum) {
        (Some(WellKnown::Timestamp), Datum::Integer(nanos)) => {
            vec![nanos.div_euclid(SECOND), nanos.rem_euclid(SECOND)]
        }
        (Some(WellKnown::TimeOfDay), Datum::Integer(nanos)) => {
            let seconds = nanos / SECOND;
            vec![seconds / 3600, seconds / 60 % 60, seconds % 60, nanos % SECOND]
        }
        (Some(WellKnown::Date), Datum::Integer(days)) => {
            let hours =
                i32::try_from(days).map(|days| SignedDuration::from_hours(24 * i64::from(days)));
            let date = hours.ok().and_then(|it| civil::date(1970, 1, 1).checked_add(it).ok());
            let date = date.ok_or("is out of range")?;
            vec![date.year().into(), date.month().into(), date.day().into()]
        }
        (Some(WellKnown::Duration), Datum::Text(text)) => {
            let seconds = text.strip_suffix('s').and_then(|it| Scaled::of(it, Some(9)).ok());
            let nanos = seconds.and_then(|it| it.widened(16).ok()?.try_into().ok());
            let nanos = i128::from_be_bytes(nanos.ok_or("is no duration such as \"1.5s\"")?);
            vec![nanos / SECOND, nanos % SECOND]
        }
        (Some(WellKnown::ScaledDecimal), Datum::Decimal(Scaled { unscaled, scale, digits })) => {
            let (digits, scale) = (Datum::Integer(digits as i128), Datum::Integer(scale.into()));
            return Ok(vec![Datum::Bytes(unscaled), digits, scale]);
        }
        (_, Datum::Decimal(Scaled { unscaled, scale, .. })) => {
            let mut text = Vec::new();
            decimal::write(&unscaled, scale, &mut text)?;
            return Ok(vec![Datum::Text(String::from_utf8_lossy(&text).into_owned().into())]);
        }
        _ => return Err("is of no type that Protobuf has".into()),
    };
    Ok(numbers.into_iter().map(Datum::Integer).collect())
}

/// A `google.protobuf.Value`, whose fields are null, number, string, bool, struct and list.
fn any_value(
    descriptor: &MessageDescriptor,
    json: Json<'_>,
    depth: usize,
) -> Result<DynamicMessage, Fault> {
    let inner = |json| Ok::<_, Fault>(Value::Message(any_value(descriptor, json, deeper(depth)?)?));
    let (number, mut held) = match json.raw() {
        b"null" => (1, Value::EnumNumber(0)),
        [b'"', ..] => (3, Value::String(text_of(json)?.into())),
        word @ (b"true" | b"false") => (4, Value::Bool(word == b"true")),
        [b'{', ..] => {
            let entry = |(name, value)| {
                Ok((prost_reflect::MapKey::String(text_of(name)?.into()), inner(value)?))
            };
            (5, Value::Map(json.members()?.into_iter().map(entry).collect::<Result<_, Fault>>()?))
        }
        [b'[', ..] => {
            (6, Value::List(json.elements()?.into_iter().map(inner).collect::<Result<_, _>>()?))
        }
        _ => (2, Value::F64(text_of(json)?.parse().map_err(|_| "is no number")?)),
    };
    let holding = |descriptor: &MessageDescriptor, number, held| {
        let mut message = DynamicMessage::new(descriptor.clone());
        let set = message.try_set_field_by_number(number, held);
        set.map(|()| message).map_err(|error| format!("cannot be written: {error}"))
    };
    if let Some(Kind::Message(container)) = descriptor.get_field(number).map(|it| it.kind()) {
        held = Value::Message(holding(&container, 1, held)?);
    }
    Ok(holding(descriptor, number, held)?)
}
