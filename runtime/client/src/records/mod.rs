//! Kafka's record batches, in the format that it has had since 0.11.

mod compression;
mod draft;
mod header;
mod reading;
#[cfg(test)]
mod tests;

pub(crate) use compression::Compression;
pub(crate) use draft::{Author, Draft};
pub(crate) use header::Header;
pub(crate) use reading::Records;

/// Why a batch cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Damage {
    #[error("it is in the format of Kafka before 0.11; copy the topic with a later producer")]
    Ancient,
    #[error("its checksum is wrong")]
    Checksum,
    #[error("its records are malformed")]
    Malformed,
    #[error("it cannot be decompressed: {0}")]
    Compression(String),
    #[error(
        "it decompresses to more than the limit of {0} bytes; have its producer write smaller batches"
    )]
    TooLarge(usize),
}
