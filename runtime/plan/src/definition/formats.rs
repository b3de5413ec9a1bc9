//! The formats of sources and sinks, and the schemas that go with them.

use std::collections::BTreeMap;

use brooklet_formats::{Encoding, Format, Formats, Part, SchemaText};

use super::table::{FileLocation, Table, choice, text};

/// A key or a value of one source or sink.
pub struct SchemaUse<'a> {
    /// Such as `sinks.revenue.value`.
    pub name: String,
    pub part: Part,
    /// Of a sink.
    pub topic: Option<&'a str>,
    pub encoding: &'a mut Encoding,
    pub(super) location: &'a FileLocation,
}

/// The names of a part's format, schema, message and subject.
fn settings_of(part: Part) -> [&'static str; 4] {
    match part {
        Part::Key => ["key_format", "key_schema", "key_message", "key_subject"],
        Part::Value => ["format", "schema", "message", "subject"],
    }
}

pub(super) fn read(table: &mut Table<'_>, is_sink: bool) -> Formats {
    let [key, value] = Part::BOTH.map(|part| read_part(table, part, is_sink));
    let envelope = |item: &_| choice(item, &[("debezium", ())]);
    Formats { key, value, is_debezium: !is_sink && table.get("envelope", envelope).is_some() }
}

fn read_part(table: &mut Table<'_>, part: Part, is_sink: bool) -> Encoding {
    let [format, schema, message, subject] = settings_of(part);
    let mut name = |key| {
        let filled = |name: &str| Some(name.to_owned()).filter(|name| !name.trim().is_empty());
        table.get(key, |item| filled(text(item)?).ok_or("it is empty".into()))
    };
    let encoding = Encoding {
        file: name(schema),
        message: name(message),
        subject: if is_sink { name(subject) } else { None },
        format: table.get(format, |item| choice(item, part.formats())),
        pinned: None,
    };
    let given = encoding.format();
    let takes_file = given.is_framed() || (is_sink && given == Format::ConnectJson);
    let is_misspelt = encoding.format.is_none() && table.location.has(format);
    for (key, is_set, has_effect) in [
        (schema, encoding.file.is_some(), takes_file),
        (message, encoding.message.is_some(), given == Format::Protobuf),
        (subject, encoding.subject.is_some(), given.is_framed()),
    ] {
        if is_set && !has_effect && !is_misspelt {
            table.report(key, format!("{key:?} has no effect with {format} = {:?}", given.name()));
        }
    }
    if !is_sink && encoding.message.is_some() && encoding.file.is_none() {
        table.report(message, format!("{message:?} has no effect without {schema:?}"));
    }
    encoding
}

impl SchemaUse<'_> {
    /// The setting on whose line its problems are shown.
    pub(super) fn setting(&self) -> &'static str {
        let [format, schema, _, subject] = settings_of(self.part);
        [schema, subject].into_iter().find(|key| self.location.has(key)).unwrap_or(format)
    }

    /// Pins the file that it names, if any. Each that `read` gives is added to `files`.
    pub fn read_file(
        &mut self,
        read: &mut dyn FnMut(&str) -> Result<String, String>,
        files: &mut BTreeMap<String, String>,
    ) -> Result<(), String> {
        let Some((path, notation)) =
            self.encoding.file.clone().zip(self.encoding.format().notation())
        else {
            return Ok(());
        };
        let text = SchemaText::of_file(notation, &path, &mut |path| {
            read(path).inspect(|text| drop(files.insert(path.into(), text.clone())))
        });
        self.encoding.pin(text?, None).map_err(|problem| format!("{path}: {problem}"))
    }
}
