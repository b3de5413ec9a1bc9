//! Why the registry did not give what was asked for. No message has a password or a token.

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// Asking again may help, or mending how it is reached.
    #[error("{0}")]
    Unavailable(String),
    /// The schema or the subject is at fault.
    #[error("{0}")]
    Refused(String),
}

impl From<String> for Error {
    fn from(problem: String) -> Error {
        Error::Refused(problem)
    }
}
