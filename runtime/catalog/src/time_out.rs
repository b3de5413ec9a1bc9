//! A database that is frozen or cut off never answers, and its socket never says so.

use std::io;
use std::time::Duration;

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Longer than a frozen node can keep another writer waiting.
const QUERY_TIMEOUT: Duration = Duration::from_secs(40);

pub(crate) trait InTime<T>: Future<Output = sqlx::Result<T>> + Sized + Send {
    fn in_time(self) -> impl Future<Output = sqlx::Result<T>> + Send {
        async {
            tokio::time::timeout(QUERY_TIMEOUT, self).await.unwrap_or_else(|_| {
                let cause = format!("no answer in {} s", QUERY_TIMEOUT.as_secs());
                Err(io::Error::new(io::ErrorKind::TimedOut, cause).into())
            })
        }
    }
}

impl<T, F: Future<Output = sqlx::Result<T>> + Send> InTime<T> for F {}
