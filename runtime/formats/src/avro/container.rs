//! Avro's object container files, read as JSON.

use std::collections::BTreeMap;
use std::io::{BufRead, Chain, Cursor, Read};

use serde::de::Deserialize;
use serde_avro_fast::de::DeserializerState;
use serde_avro_fast::de::read::ReaderRead;
use serde_avro_fast::object_container_file_encoding::Reader;
use serde_avro_fast::ser::SerializerConfig;

use super::{Avro, read};
use crate::output::check_size;

pub const CONTAINER_MAGIC: &[u8] = b"Obj\x01";
const SCHEMA: &str = "avro.schema";
const CODEC: &str = "avro.codec";
const CODECS: [&str; 4] = ["null", "deflate", "snappy", "zstandard"];

/// A file's records, each as JSON. The reader cannot go on after an error.
pub struct Container<R: BufRead> {
    avro: Avro,
    reader: Reader<ReaderRead<Chain<Cursor<Vec<u8>>, R>>>,
}

/// Only the header's two entries that matter are text for certain.
#[derive(serde::Deserialize)]
struct Header {
    #[serde(rename = "avro.schema")]
    schema: String,
    #[serde(rename = "avro.codec")]
    codec: Option<String>,
}

impl<R: BufRead> Container<R> {
    /// `input` is what follows the [`CONTAINER_MAGIC`].
    pub fn open(mut input: R) -> Result<Container<R>, String> {
        let damaged = |error: &dyn std::fmt::Display| format!("its header is damaged: {error}");
        let metadata = r#"{"type": "map", "values": "bytes"}"#.parse().expect("a constant");
        let mut state = DeserializerState::from_reader(&mut input, &metadata);
        state.max_alloc_size = brooklet_record::limits::SCHEMA_BYTES.get();
        let header = Header::deserialize(state.deserializer()).map_err(|it| damaged(&it))?;
        let codec = header.codec.unwrap_or_else(|| CODECS[0].into());
        if !CODECS.contains(&&*codec) {
            return Err(format!("its codec is {codec:?}; write it with one of {CODECS:?}"));
        }
        let avro = Avro::new([&*header.schema].into_iter())
            .map_err(|problem| format!("its schema is wrong: {problem}"))?;
        // The library is given our schema in place of the file's.
        let ours = BTreeMap::from([(SCHEMA, avro.wire.json()), (CODEC, &codec)]);
        let mut config = SerializerConfig::new(&metadata);
        let header = serde_avro_fast::to_datum(&ours, CONTAINER_MAGIC.to_vec(), &mut config);
        let whole = Cursor::new(header.map_err(|it| damaged(&it))?).chain(input);
        Ok(Container { avro, reader: Reader::from_reader(whole).map_err(|it| damaged(&it))? })
    }
}

impl<R: BufRead> Iterator for Container<R> {
    type Item = Result<Vec<u8>, String>;

    fn next(&mut self) -> Option<Self::Item> {
        let (mut json, reader) = (Vec::new(), &mut self.reader);
        let read =
            read::to_json(&self.avro.types, &mut json, |it| reader.deserialize_seed_next(it));
        let read = read.transpose()?.and_then(|()| check_size(&json));
        // The library tells of the input's end only in its words.
        let explain = |fault: String| match fault.contains("IO error") {
            true => "the file is cut short here, or cannot be read further".into(),
            false => fault,
        };
        Some(read.map(|()| json).map_err(|fault| explain(fault.to_string())))
    }
}
