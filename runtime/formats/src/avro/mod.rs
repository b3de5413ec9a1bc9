//! Avro. `serde_avro_fast` codes the bytes, and is told of no logical types: its decimals end at
//! 28 digits, and it does not know Kafka Connect's.

mod container;
mod declaration;
mod read;
mod wire;
mod write;

use serde_avro_fast::de::read::SliceRead;
use serde_avro_fast::de::{DeserializerConfig, DeserializerState};
use serde_avro_fast::ser::SerializerConfig;

pub use self::container::{CONTAINER_MAGIC, Container};
pub(crate) use self::declaration::{check_for_writing, types_of};
use crate::datum::{self, Datum};
use crate::fault::Fault;
use crate::output::Output;
use crate::types::{Kind, Types};

#[derive(Debug)]
pub(crate) struct Avro {
    pub(crate) types: Types,
    wire: serde_avro_fast::Schema,
}

impl Avro {
    /// Each document may use the names of those before it. The last is the schema.
    pub(crate) fn new<'a>(documents: impl Iterator<Item = &'a str>) -> Result<Avro, String> {
        let types = types_of(documents)?;
        Ok(Avro { wire: wire::schema_of(&types)?, types })
    }

    /// Confluent's serializers write a value of the schema `"bytes"` without its length.
    fn is_bare(&self, is_framed: bool) -> bool {
        is_framed && matches!(self.types[self.types.root].kind, Kind::Bytes)
    }

    #[inline]
    pub(crate) fn read(
        &self,
        bytes: &[u8],
        is_framed: bool,
        out: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        if self.is_bare(is_framed) {
            return out.binary(bytes, self.types[self.types.root].logical);
        }
        let mut config = DeserializerConfig::new(&self.wire);
        config.allowed_depth = usize::MAX;
        let mut state = DeserializerState::with_config(SliceRead::new(bytes), config);
        read::to_json(&self.types, out, |seed| {
            serde::de::DeserializeSeed::deserialize(seed, state.deserializer())
        })?;
        match std::io::BufRead::fill_buf(&mut *state).map_or(0, <[u8]>::len) {
            0 => Ok(()),
            left => Err(format!("has {left} bytes more than its schema takes").into()),
        }
    }

    pub(crate) fn write(&self, json: &[u8], out: &mut Vec<u8>) -> Result<(), Fault> {
        match datum::fit(&self.types, json)? {
            Datum::Bytes(bytes) if self.is_bare(true) => out.extend(bytes),
            datum => {
                let typed = write::Typed { types: &self.types, id: self.types.root, datum: &datum };
                serde_avro_fast::to_datum(&typed, out, &mut SerializerConfig::new(&self.wire))
                    .map_err(|error| format!("cannot be written: {error}"))?;
            }
        }
        Ok(())
    }
}
