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
