//! Protocol Buffers. `protox` compiles a schema, and `prost-reflect` codes messages by it.

mod compile;
mod declaration;
mod read;
mod well_known;
mod write;

use brooklet_record::text::{quote, suggest};
use prost_reflect::prost::Message as _;
use prost_reflect::{DynamicMessage, FileDescriptor, MessageDescriptor};

pub(crate) use self::compile::{compile, imports_of};
use crate::datum;
use crate::fault::Fault;
use crate::types::Types;

/// One message of a file.
#[derive(Debug)]
pub(crate) struct Message {
    descriptor: MessageDescriptor,
    /// Its position in the file, and then in each message that it is nested in.
    pub(crate) path: Vec<usize>,
    pub(crate) types: Types,
}

/// The path of the message of that name, with or without its package; or of the first.
pub(crate) fn path_of(file: &FileDescriptor, name: Option<&str>) -> Result<Vec<usize>, String> {
    let pool = file.parent_pool().all_messages();
    let own = Vec::from_iter(pool.filter(|it| it.parent_file() == *file && !it.is_map_entry()));
    let found = match name {
        None => file.messages().next().ok_or("it declares no message")?,
        Some(name) => {
            let by_full_name = own.iter().find(|it| it.full_name() == name);
            let found = by_full_name.or(own.iter().find(|it| it.name() == name));
            found.cloned().ok_or_else(|| {
                let hint = suggest(name, own.iter().map(MessageDescriptor::full_name));
                format!("it has no message {}{hint}", quote(name.as_bytes()))
            })?
        }
    };
    // A descriptor's path has a field's number before each position.
    Ok(found.path().iter().skip(1).step_by(2).map(|it| it.unsigned_abs() as usize).collect())
}

fn descriptor_at(file: &FileDescriptor, path: &[usize]) -> Result<MessageDescriptor, String> {
    let (first, rest) = path.split_first().unwrap_or((&0, &[]));
    let nested = |outer: MessageDescriptor, at: &usize| outer.child_messages().nth(*at);
    let found = file.messages().nth(*first).and_then(|it| rest.iter().try_fold(it, nested));
    found.ok_or_else(|| format!("names the message at {path:?}, which its schema lacks"))
}

pub(crate) fn read(
    file: &FileDescriptor,
    path: &[usize],
    bytes: &[u8],
    out: &mut Vec<u8>,
) -> Result<(), Fault> {
    let message = DynamicMessage::decode(descriptor_at(file, path)?, bytes);
    read::message(&message.map_err(|error| format!("is damaged: {error}"))?, 0, out)
}

impl Message {
    pub(crate) fn named(file: &FileDescriptor, name: Option<&str>) -> Result<Message, String> {
        let path = path_of(file, name)?;
        let descriptor = descriptor_at(file, &path)?;
        Ok(Message { types: declaration::types_of(&descriptor)?, descriptor, path })
    }

    pub(crate) fn write(&self, json: &[u8], out: &mut Vec<u8>) -> Result<(), Fault> {
        let message = write::message(self.descriptor.clone(), datum::fit(&self.types, json)?)?;
        Ok(message.encode(out).map_err(|error| format!("cannot be written: {error}"))?)
    }
}
