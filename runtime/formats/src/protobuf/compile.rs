//! From `.proto` text, or a descriptor in base64, to what it declares.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use prost_reflect::FileDescriptor;
use prost_reflect::prost::Message;
use prost_reflect::prost_types::FileDescriptorProto;
use protox::file::{File, FileResolver, GoogleFileResolver};
use protox::{Compiler, Error};

use super::well_known;

/// The parser calls itself for each level, with no limit of its own.
const BRACE_DEPTH: usize = 64;

struct Files(BTreeMap<String, File>);

impl FileResolver for Files {
    fn open_file(&self, name: &str) -> Result<File, Error> {
        self.0.get(name).cloned().map_or_else(|| built_in(name), Ok)
    }
}

/// The files that every client has, so that no schema lists them among its references.
fn built_in(name: &str) -> Result<File, Error> {
    match well_known::source_of(name) {
        Some(source) => File::from_source(name, &source),
        None => GoogleFileResolver::new().open_file(name),
    }
}

fn parse(name: &str, text: &str) -> Result<File, String> {
    // A registry gives back what it was given, and some clients give descriptors.
    if let Ok(bytes @ [_, ..]) = BASE64.decode(text).as_deref() {
        let descriptor = FileDescriptorProto::decode(bytes).map_err(|error| error.to_string())?;
        return Ok(FileDescriptorProto { name: Some(name.into()), ..descriptor }.into());
    }
    let mut depths = text.bytes().scan(0_usize, |depth, byte| {
        *depth = (*depth + usize::from(byte == b'{')).saturating_sub(usize::from(byte == b'}'));
        Some(*depth)
    });
    if depths.any(|depth| depth > BRACE_DEPTH) {
        return Err(format!("its declarations nest deeper than {BRACE_DEPTH} levels"));
    }
    // This form has the line and the column.
    File::from_source(name, text).map_err(|error| format!("{error:?}"))
}

pub(crate) fn imports_of(name: &str, text: &str) -> Result<Vec<String>, String> {
    let mut imports = parse(name, text)?.file_descriptor_proto().dependency.clone();
    imports.retain(|import| built_in(import).is_err());
    Ok(imports)
}

/// Each document is a name and its text. The last is the schema.
pub(crate) fn compile<'a>(
    documents: impl Iterator<Item = (&'a str, &'a str)>,
) -> Result<FileDescriptor, String> {
    let (mut files, mut main) = (BTreeMap::new(), "");
    for (name, text) in documents {
        main = name;
        files.insert(name.to_owned(), parse(name, text)?);
    }
    let mut compiler = Compiler::with_file_resolver(Files(files));
    compiler.open_file(main).map_err(|error| format!("{error:?}"))?;
    compiler.descriptor_pool().get_file_by_name(main).ok_or_else(|| "it declares nothing".into())
}
