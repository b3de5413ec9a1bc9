//! A schema that is ready to read and write by.

use prost_reflect::FileDescriptor;

use crate::avro::Avro;
use crate::documents::{Notation, SchemaText};
use crate::fault::Fault;
use crate::types::Types;
use crate::{connect, datum, json_schema, protobuf};

/// As a registry has it. One of Protobuf's may declare several messages.
#[derive(Debug)]
pub struct Schema(Compiled);

#[derive(Debug)]
enum Compiled {
    Avro(Avro),
    Protobuf(FileDescriptor),
    Json { documents: json_schema::Documents, types: Types, has_logical_types: bool },
    Connect(connect::Schema),
}

/// A schema, and the one of its messages that a pipeline means.
#[derive(Debug)]
pub(crate) struct Chosen {
    pub(crate) schema: Schema,
    message: Option<protobuf::Message>,
    validator: Option<json_schema::Validator>,
}

impl Schema {
    pub fn compile(text: &SchemaText) -> Result<Schema, String> {
        let main = &text.documents.last().ok_or("it is empty")?.text;
        Ok(Schema(match text.notation {
            Notation::Avro => Compiled::Avro(Avro::new(text.named_texts().map(|it| it.1))?),
            Notation::Protobuf => Compiled::Protobuf(protobuf::compile(text.named_texts())?),
            Notation::Connect => Compiled::Connect(connect::Schema::new(main)?),
            Notation::JsonSchema => {
                let documents = json_schema::Documents::parse(text.named_texts())?;
                let types = documents.types();
                let has_logical_types = types.all().iter().any(|it| it.logical.is_some());
                Compiled::Json { documents, types, has_logical_types }
            }
        }))
    }

    pub(crate) fn is_protobuf(&self) -> bool {
        matches!(self.0, Compiled::Protobuf(_))
    }

    /// `path` leads to a Protobuf message.
    #[inline]
    pub(crate) fn read(
        &self,
        payload: &[u8],
        (path, is_framed): (&[usize], bool),
        out: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        match &self.0 {
            Compiled::Avro(avro) => avro.read(payload, is_framed, out),
            Compiled::Protobuf(file) => protobuf::read(file, path, payload, out),
            Compiled::Json { has_logical_types: false, .. } => {
                out.extend_from_slice(datum::parse(payload)?.raw());
                Ok(())
            }
            Compiled::Json { types, .. } | Compiled::Connect(connect::Schema { types, .. }) => {
                connect::to_plain(types, types.root, datum::parse(payload)?, 0, out)
            }
        }
    }
}

impl Chosen {
    pub(crate) fn new(text: &SchemaText, message: Option<&str>) -> Result<Chosen, String> {
        let schema = Schema::compile(text)?;
        let (message, validator) = match &schema.0 {
            Compiled::Protobuf(file) => (Some(protobuf::Message::named(file, message)?), None),
            Compiled::Json { documents, .. } => (None, Some(documents.validator()?)),
            _ => (None, None),
        };
        Ok(Chosen { schema, message, validator })
    }

    /// Empty unless it is Protobuf.
    pub(crate) fn path(&self) -> &[usize] {
        self.message.as_ref().map_or(&[], |message| &message.path)
    }

    pub(crate) fn types(&self) -> &Types {
        match (&self.schema.0, &self.message) {
            (Compiled::Avro(Avro { types, .. }), _)
            | (
                Compiled::Json { types, .. } | Compiled::Connect(connect::Schema { types, .. }),
                _,
            )
            | (_, Some(protobuf::Message { types, .. })) => types,
            (Compiled::Protobuf(_), None) => unreachable!("a message has been chosen"),
        }
    }

    pub(crate) fn write(&self, json: &[u8], out: &mut Vec<u8>) -> Result<(), Fault> {
        match (&self.schema.0, &self.message) {
            (Compiled::Avro(avro), _) => avro.write(json, out),
            (Compiled::Connect(schema), _) => schema.write(json, out),
            (_, Some(message)) => message.write(json, out),
            _ => {
                self.validator.iter().try_for_each(|validator| validator.check(json))?;
                out.extend_from_slice(json);
                Ok(())
            }
        }
    }
}
