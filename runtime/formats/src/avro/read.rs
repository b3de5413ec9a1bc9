//! Writes JSON as the library walks through a datum, and builds nothing on the way.

use std::fmt;

use brooklet_record::wire::Reader;
use serde::de::{
    DeserializeSeed, Deserializer, EnumAccess, Error, IgnoredAny, MapAccess, SeqAccess,
    VariantAccess, Visitor,
};
use serde_avro_fast::de::DeError;

use super::wire::branch_name;
use crate::decimal;
use crate::fault::Fault;
use crate::output::{Output, deeper};
use crate::types::{Kind, Logical, Record, TypeId, Types};

pub(super) struct Seed<'a> {
    types: &'a Types,
    id: TypeId,
    logical: Option<Logical>,
    depth: usize,
    out: &'a mut Vec<u8>,
    /// Serde's errors have no room for a path, or for our wording.
    fault: &'a mut Fault,
}

#[inline]
pub(super) fn to_json<T>(
    types: &Types,
    out: &mut Vec<u8>,
    deserialize: impl FnOnce(Seed<'_>) -> Result<T, DeError>,
) -> Result<T, Fault> {
    let (mut fault, id) = (Fault::default(), types.root);
    let seed = Seed { types, id, logical: types[id].logical, depth: 0, out, fault: &mut fault };
    deserialize(seed).map_err(|error| {
        if fault.problem.is_empty() {
            fault.problem = format!("is damaged: {error}");
        }
        fault
    })
}

/// Avro's `big-decimal` is the bytes and then the scale, each coded as Avro does.
fn write_big_decimal(bytes: &[u8], out: &mut Vec<u8>) -> Result<(), Fault> {
    let mut reader = Reader(bytes);
    let mut parts = || {
        let length = reader.signed().ok()?.try_into().ok()?;
        Some((reader.take(length).ok()?, reader.signed().ok()?.try_into().ok()?))
    };
    let (unscaled, scale) = parts().ok_or("is a damaged decimal")?;
    decimal::write(unscaled, scale, out)
}

impl Seed<'_> {
    #[inline]
    fn part(&mut self, id: TypeId) -> Seed<'_> {
        let Seed { types, depth, .. } = *self;
        Seed { types, id, logical: types[id].logical, depth, out: self.out, fault: self.fault }
    }

    #[inline]
    fn check<T, E: Error>(&mut self, outcome: Result<T, Fault>) -> Result<T, E> {
        outcome.map_err(|fault| {
            *self.fault = fault;
            E::custom("")
        })
    }

    #[inline]
    fn open<E: Error>(&mut self, bracket: u8) -> Result<(), E> {
        self.depth = self.check(deeper(self.depth))?;
        self.out.push(bracket);
        Ok(())
    }

    #[inline]
    fn next<E: Error>(&mut self) -> Result<(), E> {
        let outcome = self.out.next();
        self.check(outcome)
    }

    #[inline]
    fn fields<'de, A: MapAccess<'de>>(
        &mut self,
        record: &Record,
        mut map: A,
    ) -> Result<(), A::Error> {
        for field in &record.fields {
            map.next_key::<IgnoredAny>()?;
            self.out.extend_from_slice(field.label.as_bytes());
            let read = map.next_value_seed(self.part(field.of));
            read.inspect_err(|_| self.fault.path.push(field.name.clone()))?;
            self.next()?;
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Seed<'_> {
    type Value = ();

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, datum: D) -> Result<(), D::Error> {
        match self.types[self.id].kind {
            Kind::Union(_) if self.types.without_null(self.id) != self.id => {
                datum.deserialize_option(self)
            }
            Kind::Union(_) => datum.deserialize_enum("", &[], self),
            _ => datum.deserialize_any(self),
        }
    }
}

impl<'de> Visitor<'de> for Seed<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("what the schema says")
    }

    #[inline]
    fn visit_unit<E>(self) -> Result<(), E> {
        self.out.extend_from_slice(b"null");
        Ok(())
    }

    #[inline]
    fn visit_none<E: Error>(self) -> Result<(), E> {
        self.visit_unit()
    }

    #[inline]
    fn visit_some<D: Deserializer<'de>>(mut self, datum: D) -> Result<(), D::Error> {
        datum.deserialize_any(self.part(self.types.without_null(self.id)))
    }

    #[inline]
    fn visit_bool<E>(self, value: bool) -> Result<(), E> {
        self.out.json(&value);
        Ok(())
    }

    #[inline]
    fn visit_i64<E>(self, number: i64) -> Result<(), E> {
        self.out.integer(number, self.logical);
        Ok(())
    }

    #[inline]
    fn visit_f32<E>(self, number: f32) -> Result<(), E> {
        self.out.float(number);
        Ok(())
    }

    #[inline]
    fn visit_f64<E>(self, number: f64) -> Result<(), E> {
        self.out.float(number);
        Ok(())
    }

    #[inline]
    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        self.out.text(text, self.logical);
        Ok(())
    }

    fn visit_bytes<E: Error>(mut self, bytes: &[u8]) -> Result<(), E> {
        let written = match self.logical {
            Some(Logical::VariableDecimal) => write_big_decimal(bytes, self.out),
            logical => self.out.binary(bytes, logical),
        };
        self.check(written)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut elements: A) -> Result<(), A::Error> {
        let Kind::Array(items) = self.types[self.id].kind else { return Ok(()) };
        self.open(b'[')?;
        for index in 0_usize.. {
            let read = elements.next_element_seed(self.part(items));
            match read.inspect_err(|_| self.fault.path.push(index.to_string()))? {
                Some(()) => self.next()?,
                None => break,
            }
        }
        self.out.close(b']');
        Ok(())
    }

    #[inline]
    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<(), A::Error> {
        let kind = &self.types[self.id].kind;
        if let (Kind::Record(record), Some(Logical::VariableDecimal)) = (kind, self.logical) {
            let (IgnoredAny, scale) = map.next_entry()?.unwrap_or_default();
            let logical = Some(Logical::Decimal { scale, precision: None });
            map.next_key::<IgnoredAny>()?;
            return map.next_value_seed(Seed { logical, ..self.part(record.fields[1].of) });
        }
        self.open(b'{')?;
        match kind {
            Kind::Record(record) => self.fields(record, map)?,
            Kind::Map { keys, values } => {
                while map.next_key_seed(self.part(*keys))?.is_some() {
                    self.out.push(b':');
                    map.next_value_seed(self.part(*values))?;
                    self.next()?;
                }
            }
            _ => {}
        }
        self.out.close(b'}');
        Ok(())
    }

    fn visit_enum<A: EnumAccess<'de>>(mut self, union: A) -> Result<(), A::Error> {
        let Kind::Union(branches) = &self.types[self.id].kind else { return Ok(()) };
        let (name, value) = union.variant::<String>()?;
        let branch = branches.iter().find(|it| branch_name(self.types, **it) == name);
        let branch = branch.ok_or_else(|| Error::custom("its union has no such branch"))?;
        value.newtype_variant_seed(self.part(*branch))
    }
}
