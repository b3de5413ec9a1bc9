//! Hands the library a value that has been fitted to its type.

use brooklet_record::wire::Write;
use serde::ser::{Error, Serialize, Serializer};

use super::wire::branch_name;
use crate::datum::Datum;
use crate::types::{Kind, TypeId, Types};

#[derive(Clone, Copy)]
pub(super) struct Typed<'a> {
    pub(super) types: &'a Types,
    pub(super) id: TypeId,
    pub(super) datum: &'a Datum<'a>,
}

impl Serialize for Typed<'_> {
    fn serialize<S: Serializer>(&self, avro: S) -> Result<S::Ok, S::Error> {
        let part = |id: &TypeId, datum| Typed { id: *id, datum, ..*self };
        match (self.datum, &self.types[self.id].kind) {
            (Datum::Null, _) => avro.serialize_unit(),
            (Datum::Boolean(value), _) => avro.serialize_bool(*value),
            (Datum::Integer(number), _) => avro.serialize_i128(*number),
            (Datum::Float(number), _) => avro.serialize_f32(*number),
            (Datum::Double(number), _) => avro.serialize_f64(*number),
            (Datum::Text(text), _) => avro.serialize_str(text),
            (Datum::Bytes(bytes), _) => avro.serialize_bytes(bytes),
            (Datum::Decimal(decimal), _) => {
                let mut bytes = Vec::new();
                bytes.signed(decimal.unscaled.len() as i64);
                bytes.extend(&decimal.unscaled);
                bytes.signed(decimal.scale.into());
                avro.serialize_bytes(&bytes)
            }
            (Datum::Branch(id, datum), _) => {
                let name = branch_name(self.types, *id);
                avro.serialize_newtype_variant("", 0, name, &part(id, datum))
            }
            (Datum::Array(elements), Kind::Array(items)) => {
                avro.collect_seq(elements.iter().map(|element| part(items, element)))
            }
            (Datum::Map(entries), Kind::Map { keys, values }) => avro.collect_map(
                entries.iter().map(|(key, value)| (part(keys, key), part(values, value))),
            ),
            (Datum::Record(values), Kind::Record(record)) => {
                let fields = record.fields.iter().zip(values);
                avro.collect_map(fields.map(|(field, value)| (&field.name, part(&field.of, value))))
            }
            _ => Err(Error::custom("Avro has no such type")),
        }
    }
}
