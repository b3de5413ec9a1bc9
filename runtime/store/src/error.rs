use std::io;
use std::path::{Path, PathBuf};

use brooklet_engine::state::StateError;

use crate::disk::MAX_KEY_BYTES;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the state of {0} is still open on this node; try again when its task has stopped")]
    InUse(String),
    #[error("another process keeps its state in {0}; give each node a directory of its own")]
    Locked(PathBuf),
    #[error("{0:?} cannot name a store; use up to 255 letters, digits and `._-/`")]
    BadName(String),
    #[error("a state key of {0} bytes is over the limit of {MAX_KEY_BYTES}")]
    KeyTooLong(usize),
    #[error("cannot use {path}: {source}; check the disk's free space and permissions")]
    Io { path: PathBuf, source: io::Error },
    #[error("the state in {path} is damaged ({cause}); it must be restored from its changelog")]
    Damaged { path: PathBuf, cause: String },
    /// An earlier read or write failed, so the store is of no use until it is wiped or reopened.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    pub(crate) fn io(path: &Path) -> impl FnOnce(io::Error) -> Error {
        |source| Error::Io { path: path.to_owned(), source }
    }

    pub(crate) fn tree(path: &Path) -> impl FnOnce(lsm_tree::Error) -> Error {
        |error| match error {
            lsm_tree::Error::Io(source) => Error::io(path)(source),
            other => Error::Damaged { path: path.to_owned(), cause: other.to_string() },
        }
    }
}

impl From<Error> for StateError {
    fn from(error: Error) -> StateError {
        StateError::Store(error.to_string())
    }
}
