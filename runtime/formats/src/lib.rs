//! The formats of topics, to and from the plain JSON that the rest of Brooklet works with.
//!
//! ```text
//! Kafka → Decoder → JSON → steps → JSON → Encoder → Kafka
//! ```
//!
//! Libraries do the binary coding. What is ours is the JSON that each type becomes: every schema
//! language is described in one set of types, so a decimal or a time reads alike in all of them.
//! Nothing here does I/O. Whoever has a registry lends it as [`Schemas`].

mod avro;
mod connect;
mod datum;
pub mod debezium;
mod decimal;
mod declarations;
mod decoder;
mod documents;
mod encoder;
mod encoding;
mod fault;
mod framing;
mod json_schema;
mod lookup;
mod mongodb;
mod output;
mod protobuf;
mod schema;
mod temporal;
mod types;

pub use avro::{CONTAINER_MAGIC, Container};
pub use declarations::Language;
pub use decoder::{Decoder, Unread};
pub use documents::{Document, Notation, SchemaText};
pub use encoder::Encoder;
pub use encoding::{Encoding, Format, Formats, Part, Pinned};
pub use framing::SchemaId;
pub use lookup::{Found, Payloads, Schemas, Wanted};
pub use schema::Schema;
