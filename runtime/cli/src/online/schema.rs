//! `brooklet schema`

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use brooklet_formats::{Language, Notation, SchemaText};

use super::brokers::{RegistryArgs, read_settings};
use crate::output::{WrongUsage, print};
use crate::project::{self, text_file};

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// A subject of the registry, such as orders-value; or an .avsc, .proto or .json file
    subject: String,
    /// Of the subject [default: its latest]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    version: Option<u32>,
    /// Of a Protobuf schema [default: its first]
    #[arg(long, value_name = "NAME")]
    message: Option<String>,
    /// What the functions are written in
    #[arg(long, value_enum, default_value_t = project::Language::Rust)]
    language: project::Language,
    /// A file of client properties, for the registry's settings
    #[arg(long, value_name = "FILE", env = "BROOKLET_KAFKA_CONFIG", hide_env_values = true)]
    kafka_config: Option<PathBuf>,
    #[command(flatten)]
    registry: RegistryArgs,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let path = Path::new(&args.subject);
    let notation = match path.extension().map(|it| it.to_string_lossy().to_lowercase()).as_deref() {
        Some("avsc") => Some(Notation::Avro),
        Some("proto") => Some(Notation::Protobuf),
        Some("json") => Some(Notation::JsonSchema),
        _ => None,
    };
    let text = match notation.filter(|_| path.exists()) {
        Some(notation) => {
            let read = &mut |path: &str| text_file::read_schema(path.as_ref());
            SchemaText::of_file(notation, &args.subject, read)
                .map_err(|problem| anyhow!(problem))?
        }
        None => registered(args)?,
    };
    let language = match args.language {
        project::Language::Rust => Language::Rust,
        project::Language::Python => Language::Python,
    };
    let source = language.declare(&text, args.message.as_deref());
    Ok(print(source.map_err(|problem| anyhow!("{}: {problem}", args.subject))?.trim_end())?)
}

fn registered(args: &Args) -> anyhow::Result<SchemaText> {
    let Args { subject, version, .. } = args;
    let registry = args.registry.open(&mut read_settings(args.kafka_config.as_deref())?)?;
    let registry = registry.ok_or_else(|| {
        WrongUsage(format!(
            "{subject} is no file of a schema; for a subject, give --schema-registry"
        ))
    })?;
    let (text, _) = registry.schema_of(subject, *version)?.with_context(|| match version {
        Some(version) => format!("the schema registry has no version {version} of {subject:?}"),
        None => format!(
            "there is no such file, and the schema registry has no subject {subject:?}; a topic's \
             is TOPIC-value"
        ),
    })?;
    Ok(text)
}
