//! From a topic's records to records of JSON.

use std::sync::Arc;

use brooklet_json::Json;
use brooklet_record::Record;
use brooklet_record::batch::{Row, headers};
use brooklet_record::text::quote;

use crate::encoding::{Encoding, Format, Formats, Part};
use crate::fault::Fault;
use crate::framing::{Frame, KEY_HEADER, SchemaId, VALUE_HEADER};
use crate::lookup::{Found, Payloads, Wanted};
use crate::output::{Output, check_size};
use crate::schema::Schema;
use crate::{connect, mongodb};

/// A buffer that one large record has grown past this is not kept.
const KEPT_BYTES: usize = 1 << 20;
const KEPT_SCHEMAS: usize = 16;

#[derive(Debug)]
pub enum Unread {
    /// Why it cannot be read, as a whole clause.
    Failed(String),
    /// It can be tried again once the registry has answered.
    Awaits(Wanted),
}

pub struct Decoder {
    key: PartDecoder,
    value: PartDecoder,
    is_debezium: bool,
    headers: Vec<u8>,
}

struct PartDecoder {
    part: Part,
    encoding: Encoding,
    /// It may or may not be in Kafka Connect's wrapper.
    may_be_wrapped: bool,
    /// Its format is a guess, so what is not framed is taken as it is.
    is_guessed: bool,
    payloads: Payloads,
    schemas: Vec<(SchemaId, Arc<Schema>)>,
    connect: connect::Reader,
    json: Vec<u8>,
}

impl Decoder {
    pub fn new(formats: &Formats, payloads: &Payloads) -> Decoder {
        // One converter most likely writes both.
        let guesses_key = formats.is_debezium && formats.value.format().is_framed();
        Decoder::guessing(formats, payloads, [guesses_key, false])
    }

    /// For showing any topic: where `formats` has none, a payload's framing says what it is.
    pub fn for_display(formats: &Formats, payloads: &Payloads) -> Decoder {
        Decoder::guessing(formats, payloads, [payloads.registry().is_some(); 2])
    }

    fn guessing(formats: &Formats, payloads: &Payloads, guesses: [bool; 2]) -> Decoder {
        let [key, value] = Part::BOTH.map(|part| PartDecoder {
            part,
            encoding: formats.of(part).clone(),
            may_be_wrapped: formats.is_debezium
                || (matches!(payloads, Payloads::Json)
                    && formats.of(part).format() == Format::ConnectJson),
            is_guessed: guesses[part as usize] && formats.of(part).format.is_none(),
            payloads: payloads.clone(),
            schemas: Vec::new(),
            connect: connect::Reader::default(),
            json: Vec::new(),
        });
        Decoder { key, value, is_debezium: formats.is_debezium, headers: Vec::new() }
    }

    /// A key comes out as a field of that value would give it: a string bare, all else canonical.
    #[inline]
    pub fn read<'a>(&'a mut self, row: Row<'a>, topic: &str) -> Result<Row<'a>, Unread> {
        let Decoder { key, value, is_debezium, headers: kept } = self;
        let (is_key_read, is_value_read) = (key.read(&row, topic)?, value.read(&row, topic)?);
        let mut read = row;
        if is_key_read {
            read.key = key.as_key().map_err(|fault| Unread::Failed(format!("its key: {fault}")))?;
        }
        if *is_debezium
            && let Some(event) = if is_value_read { Some(&*value.json) } else { row.value }
            && let Some(plain) =
                mongodb::to_plain(event).map_err(|it| Unread::Failed(it.to_string()))?
        {
            value.json = plain;
            read.value = Some(&value.json);
        } else if is_value_read {
            read.value = Some(&value.json[..]).filter(|json| *json != b"null");
        }
        // They would mislead whoever reads a result that has them.
        if !row.headers.is_empty() {
            let stale = [(KEY_HEADER, is_key_read), (VALUE_HEADER, is_value_read)];
            let is_stale = |name: &[u8]| stale.iter().any(|it| it.1 && it.0.as_bytes() == name);
            headers::copy_unless(row.headers, is_stale, kept);
            read.headers = kept;
        }
        Ok(read)
    }

    /// Has the registry asked for all that `rows` will need, so that they do not wait in turn.
    pub fn anticipate<'a>(&mut self, rows: impl Iterator<Item = Row<'a>>, topic: &str) {
        for row in rows {
            for decoder in [&mut self.key, &mut self.value] {
                let names_schema = decoder.is_guessed || decoder.encoding.format().is_framed();
                let frame =
                    decoder.cells(&row).and_then(|(bytes, header)| Frame::of(bytes, header));
                if let Some(frame) = frame.filter(|it| names_schema && decoder.is_likely(it)) {
                    drop(decoder.schema(frame.id, topic));
                }
            }
        }
    }

    /// Reads each in its place, and waits for the registry, which is all that may fail. Gives the
    /// index of each that cannot be read, with the reason.
    pub fn read_all(
        &mut self,
        mut records: Vec<&mut Record>,
        topic: &str,
    ) -> Result<Vec<(usize, String)>, String> {
        let (payloads, mut failures, mut next) = (self.value.payloads.clone(), Vec::new(), 0);
        while let Some(record) = records.get_mut(next) {
            match self.read(record.row(), topic).map(|read| Record::from_row(&read)) {
                Ok(read) => **record = read,
                Err(Unread::Failed(reason)) => failures.push((next, reason)),
                Err(Unread::Awaits(wanted)) => {
                    self.anticipate(records[next..].iter().map(|record| record.row()), topic);
                    payloads.registry().iter().try_for_each(|it| it.wait_for(&wanted))?;
                    continue;
                }
            }
            next += 1;
        }
        Ok(failures)
    }
}

impl PartDecoder {
    /// Its bytes, and the header that may name their schema.
    #[inline]
    fn cells<'a>(&self, row: &Row<'a>) -> Option<(&'a [u8], Option<&'a [u8]>)> {
        let (bytes, header) = match self.part {
            Part::Key => (row.key?, KEY_HEADER),
            Part::Value => (row.value?, VALUE_HEADER),
        };
        Some((
            bytes,
            if row.headers.is_empty() { None } else { headers::last(row.headers, header) },
        ))
    }

    /// Returns whether it has made JSON. Otherwise the bytes stand as they are.
    #[inline]
    fn read(&mut self, row: &Row<'_>, topic: &str) -> Result<bool, Unread> {
        let format = self.encoding.format();
        if format == Format::Json && !self.is_guessed && !self.may_be_wrapped {
            return Ok(false);
        }
        let Some((bytes, header)) = self.cells(row) else { return Ok(false) };
        self.json.clear();
        self.json.shrink_to(KEPT_BYTES);
        let frame = Frame::of(bytes, header);
        let read = match (&self.payloads, frame) {
            (Payloads::Json, _) => self.json_text(bytes),
            _ if format.is_framed() => return self.by_schema(bytes, frame, topic).map(|()| true),
            (_, Some(frame)) if self.is_guessed && self.is_likely(&frame) => {
                return match self.framed(frame, topic) {
                    Err(Unread::Failed(_)) if self.is_only_shown() => Ok(false),
                    read => read.map(|()| true),
                };
            }
            _ if matches!(format, Format::Json | Format::ConnectJson) => self.json_text(bytes),
            _ => self.java_number(bytes).map(|()| true),
        };
        let checked = read.and_then(|is_read| check_size(&self.json).map(|()| is_read));
        checked.map_err(|fault| self.failure(format.name(), &fault))
    }

    #[cold]
    fn failure(&self, by: &str, fault: &Fault) -> Unread {
        Unread::Failed(format!("the {} cannot be read as {by}: {fault}", self.part.name()))
    }

    fn json_text(&mut self, bytes: &[u8]) -> Result<bool, Fault> {
        let is_connect = self.encoding.format() == Format::ConnectJson;
        let is_object = bytes.trim_ascii_start().starts_with(b"{");
        match (is_connect || self.may_be_wrapped).then(|| connect::unwrapped(bytes)).flatten() {
            Some(wrapped) => self.connect.read(wrapped, &mut self.json)?,
            None if is_connect && !self.may_be_wrapped => {
                return Err("is not JSON of a \"schema\" and a \"payload\" alone".into());
            }
            None if self.part == Part::Key && is_object && !self.is_only_shown() => {
                self.json.extend_from_slice(bytes);
            }
            None => return Ok(false),
        }
        Ok(true)
    }

    fn is_only_shown(&self) -> bool {
        self.is_guessed && !self.may_be_wrapped
    }

    fn java_number(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        match (self.encoding.format(), bytes.try_into(), bytes.try_into()) {
            (Format::Long, Ok(eight), _) => self.json.json(&i64::from_be_bytes(eight)),
            (Format::Double, Ok(eight), _) => self.json.float(f64::from_be_bytes(eight)),
            (Format::Int, _, Ok(four)) => self.json.json(&i32::from_be_bytes(four)),
            _ => return Err(format!("is {} bytes, {}", bytes.len(), quote(bytes)).into()),
        }
        Ok(())
    }

    /// A payload without framing may begin with a zero too. Registries count their ids up from 1.
    fn is_likely(&self, frame: &Frame<'_>) -> bool {
        let is_sure = frame.is_in_header() || (!self.is_guessed && self.encoding.pinned.is_none());
        is_sure || matches!(frame.id, SchemaId::Number(1..0x0100_0000))
    }

    #[inline]
    fn by_schema(
        &mut self,
        bytes: &[u8],
        frame: Option<Frame<'_>>,
        topic: &str,
    ) -> Result<(), Unread> {
        let frame = frame.filter(|frame| self.is_likely(frame));
        match (frame, &self.encoding.pinned) {
            (Some(frame), None) => self.framed(frame, topic),
            (Some(frame), _) if frame.is_in_header() => self.framed(frame, topic),
            (_, Some(_)) => self.by_file(bytes, frame, topic),
            (None, None) => Err(Unread::Failed(format!(
                "the {}, {}, does not begin with a schema's id; for payloads without framing, \
                 name their schema's file with {:?}",
                self.part.name(),
                quote(bytes),
                self.part.setting("schema")
            ))),
        }
    }

    /// By the pipeline's own schema, unless the payload turns out to be framed.
    fn by_file(
        &mut self,
        bytes: &[u8],
        frame: Option<Frame<'_>>,
        topic: &str,
    ) -> Result<(), Unread> {
        let framed = frame.map(|frame| self.framed(frame, topic));
        if let Some(Err(awaits @ Unread::Awaits(_))) = framed {
            return Err(awaits);
        }
        let as_framed = if let Some(Ok(())) = framed { self.json.len() } else { 0 };
        self.json.truncate(as_framed);
        let chosen = self.encoding.chosen().map_err(Unread::Failed)?;
        let bare = chosen.map_or(Ok(()), |chosen| {
            chosen.schema.read(bytes, (chosen.path(), false), &mut self.json)
        });
        let file = self.encoding.file.as_deref().unwrap_or_default();
        match (framed, bare.and_then(|()| check_size(&self.json))) {
            (Some(Ok(())), Ok(())) => Err(Unread::Failed(format!(
                "the {} can be read both by the schema that it seems to name and by {file:?}; if \
                 the topic's payloads are framed, leave out {:?}",
                self.part.name(),
                self.part.setting("schema")
            ))),
            (_, Ok(())) => Ok(()),
            (Some(framed), Err(_)) => framed.map(|()| self.json.truncate(as_framed)),
            (None, Err(fault)) => Err(self.failure(&format!("{file:?}"), &fault)),
        }
    }

    #[inline]
    fn framed(&mut self, frame: Frame<'_>, topic: &str) -> Result<(), Unread> {
        let index = self.schema(frame.id, topic)?;
        let schema = &self.schemas[index].1;
        let read = match frame.open(schema.is_protobuf()) {
            Some((path, payload)) => schema.read(payload, (&path, true), &mut self.json),
            None => Err("does not say which message it is".into()),
        };
        let checked = read.and_then(|()| check_size(&self.json));
        checked.map_err(|fault| self.failure(&format!("schema {}", frame.id), &fault))
    }

    /// Its index among those at hand.
    #[inline]
    fn schema(&mut self, id: SchemaId, topic: &str) -> Result<usize, Unread> {
        if let Some(index) = self.schemas.iter().position(|(known, _)| *known == id) {
            return Ok(index);
        }
        let wanted = Wanted { id, subject: self.part.subject_of(topic) };
        let no_registry = || Found::Unknown("there is no --schema-registry to ask".into());
        match self.payloads.registry().map_or_else(no_registry, |it| it.find(&wanted)) {
            Found::Known(schema) => {
                self.schemas.truncate(KEPT_SCHEMAS - 1);
                self.schemas.insert(0, (id, schema));
                Ok(0)
            }
            Found::Unknown(reason) => {
                let part = self.part.name();
                Err(Unread::Failed(format!("the {part} names schema {id}, and {reason}")))
            }
            Found::Pending => Err(Unread::Awaits(wanted)),
        }
    }

    fn as_key(&mut self) -> Result<Option<&[u8]>, Fault> {
        let json = Json::parse(&self.json)?;
        if json.is_null() {
            return Ok(None);
        }
        self.json = json.canonical_text()?.into_owned();
        Ok(Some(&self.json))
    }
}
