//! The flags that give a topic's formats.

use anyhow::{Result, anyhow, bail};
use brooklet_formats::{Encoding, Format, Formats, Part, SchemaText};
use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::output::WrongUsage;
use crate::project::text_file;

#[derive(clap::Args)]
#[command(next_help_heading = "The topic's formats")]
pub(super) struct FormatArgs {
    /// Of values; json is the bytes as they are
    #[arg(long, value_parser = format_of(Part::Value))]
    format: Option<Format>,
    /// Of keys
    #[arg(long, value_name = "FORMAT", value_parser = format_of(Part::Key))]
    key_format: Option<Format>,
    /// The values' schema, in place of the registry's
    #[arg(long, value_name = "FILE", requires = "format")]
    schema: Option<String>,
    /// The keys' schema
    #[arg(long, value_name = "FILE", requires = "key_format")]
    key_schema: Option<String>,
    /// The values' Protobuf message [default: the schema's first]
    #[arg(long, value_name = "NAME", requires = "format")]
    message: Option<String>,
    /// The keys' Protobuf message
    #[arg(long, value_name = "NAME", requires = "key_format")]
    key_message: Option<String>,
}

fn format_of(part: Part) -> impl TypedValueParser<Value = Format> {
    let named = move |name: String| part.formats().iter().find(|it| it.0 == name).map(|it| it.1);
    PossibleValuesParser::new(part.formats().iter().map(|(name, _)| *name))
        .map(move |name| named(name).unwrap_or_default())
}

impl FormatArgs {
    pub(super) fn read(&self) -> Result<Formats> {
        Ok(Formats {
            key: encoding(self.key_format, &self.key_schema, &self.key_message)?,
            value: encoding(self.format, &self.schema, &self.message)?,
            is_debezium: false,
        })
    }
}

fn encoding(
    format: Option<Format>,
    file: &Option<String>,
    message: &Option<String>,
) -> Result<Encoding> {
    let (file, message) = (file.clone(), message.clone());
    let mut encoding = Encoding { format, file: file.clone(), message, ..Encoding::default() };
    let Some(path) = file else { return Ok(encoding) };
    let Some(notation) = encoding.format().notation() else {
        bail!(WrongUsage(format!("the format {} takes no schema", encoding.format().name())));
    };
    let text =
        SchemaText::of_file(notation, &path, &mut |path| text_file::read_schema(path.as_ref()));
    let pinned =
        text.and_then(|text| encoding.pin(text, None).map_err(|it| format!("{path}: {it}")));
    pinned.map(|()| encoding).map_err(|problem| anyhow!(problem))
}
