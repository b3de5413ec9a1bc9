//! A topic with one schema, which a registry has under the id 7.

use std::sync::Arc;

use brooklet_formats::{
    Decoder, Encoder, Encoding, Format, Formats, Found, Part, Payloads, Schema, SchemaId,
    SchemaText, Schemas, Unread, Wanted,
};
use brooklet_record::Record;

pub(crate) const FRAME: [u8; 5] = [0, 0, 0, 0, 7];
pub(crate) const GUID: [u8; 16] = [9; 16];

#[derive(Debug)]
struct OneSchema(Arc<Schema>);

impl Schemas for OneSchema {
    fn find(&self, wanted: &Wanted) -> Found {
        match wanted.id {
            SchemaId::Number(7) => Found::Known(self.0.clone()),
            SchemaId::Guid(guid) if *guid.as_bytes() == GUID => Found::Known(self.0.clone()),
            _ => Found::Unknown("it is unknown".into()),
        }
    }

    fn trouble(&self, _: &Wanted) -> Option<String> {
        None
    }

    fn wait_for(&self, _: &Wanted) -> Result<(), String> {
        Ok(())
    }
}

/// The first of `files` is the schema.
pub(crate) fn pinned(format: Format, files: &[(&str, &str)]) -> Result<Encoding, String> {
    let mut read = |path: &str| {
        let found = files.iter().find(|(name, _)| *name == path);
        found.map(|(_, text)| text.to_string()).ok_or(format!("{path} is missing"))
    };
    let text = SchemaText::of_file(format.notation().unwrap(), files[0].0, &mut read)?;
    let mut encoding = Encoding { file: Some(files[0].0.into()), ..plain(format) };
    encoding.pin(text, Some(7)).map(|()| encoding)
}

pub(crate) fn plain(format: Format) -> Encoding {
    Encoding { format: Some(format), ..Encoding::default() }
}

pub(crate) struct Topic {
    pub(crate) written: Formats,
    pub(crate) read: Formats,
    pub(crate) payloads: Payloads,
    part: Part,
}

impl Topic {
    pub(crate) fn new(format: Format, schema: &str) -> Topic {
        let encoding = pinned(format, &[("schema", schema)]);
        Topic::of(Part::Value, encoding.unwrap_or_else(|problem| panic!("{problem}\n{schema}")))
    }

    pub(crate) fn of(part: Part, encoding: Encoding) -> Topic {
        let schema = encoding.pinned.as_ref().map(|it| Schema::compile(&it.text).unwrap());
        let registry = schema.map(|schema| Arc::new(OneSchema(Arc::new(schema))) as _);
        let (mut written, mut read) = (Formats::default(), Formats::default());
        *read.of_mut(part) = plain(encoding.format());
        *written.of_mut(part) = encoding;
        Topic { written, read, payloads: Payloads::Encoded(registry), part }
    }

    fn record(&self, bytes: &[u8]) -> Record {
        let cell = |part| (self.part == part).then(|| bytes.to_vec());
        Record { key: cell(Part::Key), value: cell(Part::Value), ..Record::default() }
    }

    pub(crate) fn write(&self, json: &str) -> Result<Vec<u8>, String> {
        let (record, mut encoder) = (self.record(json.as_bytes()), Encoder::new(&self.written));
        encoder.write(record.row()).map(|row| row.key.or(row.value).unwrap().to_vec())
    }

    pub(crate) fn read_record(&self, record: &Record) -> Result<Record, String> {
        match Decoder::new(&self.read, &self.payloads).read(record.row(), "topic") {
            Ok(row) => Ok(Record::from_row(&row)),
            Err(Unread::Failed(reason)) => Err(reason),
            Err(Unread::Awaits(wanted)) => panic!("it waits for {wanted:?}"),
        }
    }

    pub(crate) fn read(&self, bytes: &[u8]) -> Result<String, String> {
        let read = self.read_record(&self.record(bytes))?;
        Ok(String::from_utf8(read.key.or(read.value).unwrap_or(b"null".into())).unwrap())
    }

    /// What a reader makes of `json` once it has been written.
    #[track_caller]
    pub(crate) fn through(&self, json: &str) -> String {
        self.read(&self.write(json).unwrap()).unwrap()
    }

    #[track_caller]
    pub(crate) fn refuses(&self, json: &str, words: &str) {
        let refusal = self.write(json).unwrap_err();
        assert!(refusal.contains(words), "{refusal}");
    }
}

pub(crate) fn framed(payload: &[u8]) -> Vec<u8> {
    [&FRAME, payload].concat()
}
