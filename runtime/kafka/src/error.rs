pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// Something that was asked for cannot be done, and asking again will not help.
    #[error("{0}")]
    Refused(String),
    /// Kafka did not answer, or failed in a way that may pass.
    #[error("{0}")]
    Unavailable(String),
    /// The next record to read from a partition is not there.
    #[error("partition {partition} of {topic:?} no longer has the next record to read")]
    OutOfRange { topic: std::sync::Arc<str>, partition: u32 },
}

impl Error {
    pub fn is_users_mistake(&self) -> bool {
        matches!(self, Error::Refused(_))
    }

    pub(crate) fn no_topic(topic: &str) -> Error {
        Error::Refused(format!("Kafka has no topic {topic:?}"))
    }
}
