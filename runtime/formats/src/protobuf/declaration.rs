//! A message's types.

use std::collections::BTreeMap;

use prost_reflect::{FieldDescriptor, Kind as Scalar, MessageDescriptor};

use super::well_known::WellKnown;
use crate::temporal::{Temporal, Unit};
use crate::types::{Absent, DECLARATION_DEPTH, Field, Kind, Logical, Record, TypeId, Types};

#[derive(Default)]
struct Reader {
    types: Types,
    messages: BTreeMap<String, TypeId>,
}

pub(super) fn types_of(message: &MessageDescriptor) -> Result<Types, String> {
    let mut reader = Reader::default();
    reader.types.root = reader.message(message, 0)?;
    Ok(reader.types)
}

impl Reader {
    fn message(&mut self, message: &MessageDescriptor, depth: usize) -> Result<TypeId, String> {
        if let Some(id) = self.messages.get(message.full_name()) {
            return Ok(*id);
        }
        if depth > DECLARATION_DEPTH {
            return Err(format!("its messages hold each other {DECLARATION_DEPTH} levels deep"));
        }
        let count = |temporal| (Kind::signed(96), Some(Logical::Temporal(temporal)));
        let (kind, logical) = match (WellKnown::of(message), message.fields().next()) {
            (Some(WellKnown::Wrapper), Some(only)) => return self.field(&only, depth + 1),
            (Some(WellKnown::Timestamp), _) => {
                count(Temporal::Timestamp { unit: Unit::Nanos, is_local: false })
            }
            (Some(WellKnown::Date), _) => count(Temporal::Date),
            (Some(WellKnown::TimeOfDay), _) => count(Temporal::Time(Unit::Nanos)),
            (Some(WellKnown::Duration), _) => (Kind::Text, None),
            (Some(WellKnown::ScaledDecimal | WellKnown::TextDecimal), _) => {
                (Kind::Bytes, Some(Logical::VariableDecimal))
            }
            (Some(_), _) => (Kind::Any, None),
            (None, _) => return self.record(message, depth + 1),
        };
        let id = self.types.add(kind);
        self.types.annotate(id, logical);
        Ok(id)
    }

    fn record(&mut self, message: &MessageDescriptor, depth: usize) -> Result<TypeId, String> {
        let (id, mut fields) = (self.types.add(Kind::Boolean), Vec::new());
        self.messages.insert(message.full_name().into(), id);
        for field in message.fields() {
            let of = self.field(&field, depth)?;
            fields.push(match (field.is_required(), field.supports_presence()) {
                (true, _) => Field::new(field.name(), of, Absent::Null),
                (_, true) => Field::new(field.name(), self.types.nullable(of), Absent::Unset),
                _ => Field::new(field.name(), of, Absent::Unset),
            });
        }
        self.types.define(id, Kind::Record(Record::new(message.full_name(), fields)?));
        Ok(id)
    }

    fn field(&mut self, field: &FieldDescriptor, depth: usize) -> Result<TypeId, String> {
        let one = self.element(field.kind(), depth)?;
        Ok(if field.is_list() { self.types.add(Kind::Array(one)) } else { one })
    }

    fn element(&mut self, kind: Scalar, depth: usize) -> Result<TypeId, String> {
        let unsigned = |bits| Kind::Integer { bits, is_signed: false };
        let kind = match kind {
            Scalar::Message(entry) if entry.is_map_entry() => Kind::Map {
                keys: self.field(&entry.map_entry_key_field(), depth)?,
                values: self.field(&entry.map_entry_value_field(), depth)?,
            },
            Scalar::Message(message) => return self.message(&message, depth),
            Scalar::Enum(names) => Kind::Enum {
                name: names.full_name().into(),
                symbols: names.values().map(|value| value.name().into()).collect(),
                takes_numbers: true,
            },
            Scalar::Double => Kind::Double,
            Scalar::Float => Kind::Float,
            Scalar::Int32 | Scalar::Sint32 | Scalar::Sfixed32 => Kind::signed(32),
            Scalar::Int64 | Scalar::Sint64 | Scalar::Sfixed64 => Kind::signed(64),
            Scalar::Uint32 | Scalar::Fixed32 => unsigned(32),
            Scalar::Uint64 | Scalar::Fixed64 => unsigned(64),
            Scalar::Bool => Kind::Boolean,
            Scalar::String => Kind::Text,
            Scalar::Bytes => Kind::Bytes,
        };
        Ok(self.types.add(kind))
    }
}
