//! Why a task cannot go on.

use brooklet_record::wire::Malformed;

use crate::state::StateError;

#[derive(Debug, thiserror::Error)]
pub enum TaskError {
    /// The pipeline must stop until someone changes it.
    #[error("{0}")]
    Halted(String),
    #[error(transparent)]
    State(#[from] StateError),
    #[error("a repartition message is unreadable: {0}")]
    Message(Malformed),
}

impl From<Malformed> for TaskError {
    fn from(error: Malformed) -> TaskError {
        TaskError::State(error.into())
    }
}
