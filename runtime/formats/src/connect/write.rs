//! Writes a fitted value as Kafka Connect's `JsonConverter` would.

use crate::datum::Datum;
use crate::fault::Fault;
use crate::output::Output;
use crate::types::{Kind, TypeId, Types};

pub(super) fn payload(
    types: &Types,
    id: TypeId,
    datum: &Datum<'_>,
    out: &mut Vec<u8>,
) -> Result<(), Fault> {
    match (datum, &types[id].kind) {
        (Datum::Null, _) => out.json(&()),
        (Datum::Boolean(value), _) => out.json(value),
        (Datum::Integer(number), _) => out.json(number),
        (Datum::Float(number), _) if number.is_finite() => out.json(number),
        (Datum::Double(number), _) if number.is_finite() => out.json(number),
        (Datum::Text(text), _) => out.json(text),
        (Datum::Bytes(bytes), _) => out.binary(bytes, None)?,
        (Datum::Branch(id, datum), _) => payload(types, *id, datum, out)?,
        (Datum::Array(elements), Kind::Array(items)) => {
            out.push(b'[');
            for element in elements {
                payload(types, *items, element, out)?;
                out.next()?;
            }
            out.close(b']');
        }
        (Datum::Map(entries), &Kind::Map { keys, values }) => {
            let is_object = matches!(types[types.without_null(keys)].kind, Kind::Text);
            out.push(if is_object { b'{' } else { b'[' });
            for (key, value) in entries {
                out.extend((!is_object).then_some(b'['));
                payload(types, keys, key, out)?;
                out.push(if is_object { b':' } else { b',' });
                payload(types, values, value, out)?;
                out.extend((!is_object).then_some(b']'));
                out.next()?;
            }
            out.close(if is_object { b'}' } else { b']' });
        }
        (Datum::Record(values), Kind::Record(record)) => {
            out.push(b'{');
            for (field, value) in record.fields.iter().zip(values) {
                out.extend_from_slice(field.label.as_bytes());
                payload(types, field.of, value, out).map_err(|fault| fault.within(&field.name))?;
                out.next()?;
            }
            out.close(b'}');
        }
        // The converter would read "NaN" as 0.
        _ => return Err("is no finite number, and Kafka Connect's JSON has no other".into()),
    }
    Ok(())
}
