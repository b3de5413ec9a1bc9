//! How the keys and the values of a topic are written, as a pipeline says.

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use crate::documents::{Notation, SchemaText};
use crate::schema::Chosen;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    /// The bytes as they are.
    #[default]
    Json,
    Avro,
    Protobuf,
    JsonSchema,
    ConnectJson,
    /// These three are as Java's serializers write them, and are for keys.
    Long,
    Int,
    Double,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Key,
    Value,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Formats {
    pub key: Encoding,
    pub value: Encoding,
    /// Values are Debezium's change events.
    pub is_debezium: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Encoding {
    /// None where the pipeline does not say.
    pub format: Option<Format>,
    pub file: Option<String>,
    pub subject: Option<String>,
    /// Of Protobuf. The default is the file's first.
    pub message: Option<String>,
    /// None until the file has been read, or the registry asked.
    pub pinned: Option<Pinned>,
}

/// The schema that a revision goes by, whatever is registered later.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pinned {
    pub text: SchemaText,
    /// A sink's, once it is registered.
    pub id: Option<u32>,
    /// Shared by all tasks of a revision.
    #[serde(skip)]
    compiled: Arc<OnceLock<Result<Chosen, String>>>,
}

impl Format {
    const NAMES: [(&str, Format); 8] = [
        ("json", Format::Json),
        ("avro", Format::Avro),
        ("protobuf", Format::Protobuf),
        ("json-schema", Format::JsonSchema),
        ("connect-json", Format::ConnectJson),
        ("long", Format::Long),
        ("int", Format::Int),
        ("double", Format::Double),
    ];

    pub fn name(self) -> &'static str {
        Format::NAMES[self as usize].0
    }

    /// The language of its schemas, if it has any.
    pub fn notation(self) -> Option<Notation> {
        match self {
            Format::Avro => Some(Notation::Avro),
            Format::Protobuf => Some(Notation::Protobuf),
            Format::JsonSchema => Some(Notation::JsonSchema),
            Format::ConnectJson => Some(Notation::Connect),
            _ => None,
        }
    }

    /// Whether its payloads name their schema in a registry.
    pub fn is_framed(self) -> bool {
        matches!(self, Format::Avro | Format::Protobuf | Format::JsonSchema)
    }
}

impl From<Notation> for Format {
    fn from(notation: Notation) -> Format {
        match notation {
            Notation::Avro => Format::Avro,
            Notation::Protobuf => Format::Protobuf,
            Notation::JsonSchema => Format::JsonSchema,
            Notation::Connect => Format::ConnectJson,
        }
    }
}

impl Part {
    pub const BOTH: [Part; 2] = [Part::Key, Part::Value];

    pub fn name(self) -> &'static str {
        if self == Part::Key { "key" } else { "value" }
    }

    /// What a pipeline file calls a setting of it, such as `key_format`.
    pub fn setting(self, name: &str) -> String {
        if self == Part::Key { format!("key_{name}") } else { name.into() }
    }

    /// The formats that it may have, by name.
    pub fn formats(self) -> &'static [(&'static str, Format)] {
        &Format::NAMES[..if self == Part::Key { 8 } else { 5 }]
    }

    pub fn subject_of(self, topic: &str) -> String {
        format!("{topic}-{}", self.name())
    }
}

impl Formats {
    pub fn of(&self, part: Part) -> &Encoding {
        if part == Part::Key { &self.key } else { &self.value }
    }

    pub fn of_mut(&mut self, part: Part) -> &mut Encoding {
        if part == Part::Key { &mut self.key } else { &mut self.value }
    }

    /// Whether records are taken and written as they are.
    pub fn is_plain(&self) -> bool {
        !self.is_debezium && Part::BOTH.iter().all(|part| self.of(*part).format() == Format::Json)
    }
}

impl Encoding {
    pub fn format(&self) -> Format {
        self.format.unwrap_or_default()
    }

    pub fn subject_for(&self, part: Part, topic: &str) -> String {
        self.subject.clone().unwrap_or_else(|| part.subject_of(topic))
    }

    /// Takes `text` as its schema, unless something is wrong with that.
    pub fn pin(&mut self, text: SchemaText, id: Option<u32>) -> Result<(), String> {
        let (is, wanted) = (Format::from(text.notation), self.format());
        if is != wanted {
            return Err(format!("it is a schema for {:?}, not {:?}", is.name(), wanted.name()));
        }
        self.pinned = Some(Pinned { text, id, compiled: Arc::default() });
        let compiled = self.chosen().map(drop);
        compiled.inspect_err(|_| self.pinned = None)
    }

    pub(crate) fn chosen(&self) -> Result<Option<&Chosen>, String> {
        let Some(Pinned { text, compiled, .. }) = &self.pinned else { return Ok(None) };
        let compiled = compiled.get_or_init(|| Chosen::new(text, self.message.as_deref()));
        compiled.as_ref().map(Some).map_err(Clone::clone)
    }
}
