//! How a payload names its schema, as Confluent's clients have it.
//!
//! ```text
//! before the payload   00, a big-endian id of 32 bits
//! or in a header       the same, or 01 and a GUID of 16 bytes
//! then, for Protobuf   a count and the message's path, as zigzag varints; 00 is the first message
//! ```

use brooklet_record::wire::{Reader, Write};
use uuid::Uuid;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SchemaId {
    Number(u32),
    Guid(Uuid),
}

impl std::fmt::Display for SchemaId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            SchemaId::Number(number) => number.fmt(f),
            SchemaId::Guid(guid) => guid.fmt(f),
        }
    }
}

pub(crate) const KEY_HEADER: &str = "__key_schema_id";
pub(crate) const VALUE_HEADER: &str = "__value_schema_id";

#[derive(Clone, Copy)]
pub(crate) struct Frame<'a> {
    pub(crate) id: SchemaId,
    payload: &'a [u8],
    /// What a header has after the id.
    rest_of_header: Option<&'a [u8]>,
}

impl<'a> Frame<'a> {
    #[inline]
    pub(crate) fn of(bytes: &'a [u8], header: Option<&'a [u8]>) -> Option<Frame<'a>> {
        let (id, rest) = match header.unwrap_or(bytes).split_first()? {
            (0, rest) => {
                let (id, rest) = rest.split_first_chunk()?;
                (SchemaId::Number(u32::from_be_bytes(*id)), rest)
            }
            (1, rest) if header.is_some() => {
                let (guid, rest) = rest.split_first_chunk()?;
                (SchemaId::Guid(Uuid::from_bytes(*guid)), rest)
            }
            _ => return None,
        };
        let payload = if header.is_some() { bytes } else { rest };
        Some(Frame { id, payload, rest_of_header: header.map(|_| rest) })
    }

    pub(crate) fn is_in_header(&self) -> bool {
        self.rest_of_header.is_some()
    }

    /// The path of its message, if it `has_path`, and its payload. None if the path is damaged.
    #[inline]
    pub(crate) fn open(self, has_path: bool) -> Option<(Vec<usize>, &'a [u8])> {
        const DEEPEST: usize = 100;
        if !has_path || self.rest_of_header == Some(&[]) {
            return Some((Vec::new(), self.payload));
        }
        let mut reader = Reader(self.rest_of_header.unwrap_or(self.payload));
        let mut number = || usize::try_from(reader.signed().ok()?).ok();
        let count = number().filter(|count| *count <= DEEPEST)?;
        let path = (0..count).map(|_| number()).collect::<Option<_>>()?;
        Some((path, if self.is_in_header() { self.payload } else { reader.0 }))
    }
}

/// `path` is empty unless it is Protobuf.
pub(crate) fn write(id: u32, path: &[usize], out: &mut Vec<u8>) {
    out.push(0);
    out.extend(id.to_be_bytes());
    match path {
        [] => {}
        [0] => out.push(0),
        _ => [path.len()].iter().chain(path).for_each(|number| out.signed(*number as i64)),
    }
}
