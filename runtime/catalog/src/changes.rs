//! The counter that orders writes, and waiting for it to move.

use std::time::Duration;

use sqlx::postgres::PgListener;
use sqlx::{Any, AnyConnection, Transaction};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::time_out::InTime;
use crate::{Catalog, Error, Kind};

const CHANNEL: &str = "brooklet_changes";
/// Catches what notifications miss: a lost connection, a pooler, another process on SQLite.
const POLL: Duration = Duration::from_secs(3);

/// A transaction that no other writer runs beside. Dropping it undoes it.
pub(crate) struct Write<'a> {
    catalog: &'a Catalog,
    transaction: Transaction<'static, Any>,
    /// The counter as this write leaves it.
    pub(crate) change: i64,
}

impl Write<'_> {
    pub(crate) fn connection(&mut self) -> &mut AnyConnection {
        &mut self.transaction
    }

    pub(crate) async fn refuse_if_used(&mut self, kind: Kind, name: &str) -> Result<(), Error> {
        let users: Vec<String> = sqlx::query_scalar(
            "SELECT p.name FROM pipelines p JOIN revision_uses u ON u.revision = p.revision
             WHERE u.kind = $1 AND u.name = $2 ORDER BY p.name",
        )
        .bind(kind.name())
        .bind(name)
        .fetch_all(self.connection())
        .in_time()
        .await?;
        if users.is_empty() { Ok(()) } else { Err(Error::InUse { kind, name: name.into(), users }) }
    }

    pub(crate) async fn commit(mut self) -> Result<(), Error> {
        if self.catalog.location.is_postgres {
            sqlx::query("SELECT pg_notify($1, '')::TEXT")
                .bind(CHANNEL)
                .execute(self.connection())
                .in_time()
                .await?;
        }
        self.transaction.commit().in_time().await?;
        self.catalog.local_writes.send_replace(());
        Ok(())
    }
}

impl Catalog {
    pub(crate) async fn write(&self) -> Result<Write<'_>, Error> {
        let mut transaction = self.pool.begin().in_time().await?;
        if self.location.is_postgres {
            // A node that freezes in its turn must not keep the others out for ever.
            sqlx::query("SET LOCAL idle_in_transaction_session_timeout = '30s'")
                .execute(&mut *transaction)
                .in_time()
                .await?;
        }
        sqlx::query("UPDATE changes SET counter = counter + 1")
            .execute(&mut *transaction)
            .in_time()
            .await?;
        let change = sqlx::query_scalar("SELECT counter FROM changes")
            .fetch_one(&mut *transaction)
            .in_time()
            .await?;
        Ok(Write { catalog: self, transaction, change })
    }

    /// A number that rises with every write but a heartbeat.
    pub async fn change_counter(&self) -> Result<i64, Error> {
        Ok(sqlx::query_scalar("SELECT counter FROM changes")
            .fetch_one(&self.pool)
            .in_time()
            .await?)
    }

    /// Starts to listen for writes, by this node and by others.
    pub fn changes(&self) -> Changes {
        let listener = self.location.is_postgres.then(|| tokio::spawn(listen(self.clone())));
        Changes { writes: self.local_writes.subscribe(), listener }
    }
}

/// Tells a follower when to look at [`Catalog::change_counter`] again.
pub struct Changes {
    writes: watch::Receiver<()>,
    listener: Option<JoinHandle<()>>,
}

impl Changes {
    /// Returns once a write is heard of (true), or when it is time to look anyway (false).
    pub async fn wait(&mut self) -> bool {
        let heard = async {
            if self.writes.changed().await.is_err() {
                std::future::pending::<()>().await;
            }
        };
        tokio::time::timeout(POLL, heard).await.is_ok()
    }
}

impl Drop for Changes {
    fn drop(&mut self) {
        self.listener.iter().for_each(JoinHandle::abort);
    }
}

async fn listen(catalog: Catalog) {
    loop {
        if let Err(error) = relay_notifications(&catalog).await {
            tracing::debug!("not listening to the database: {error}");
        }
        tokio::time::sleep(POLL).await;
    }
}

async fn relay_notifications(catalog: &Catalog) -> Result<(), sqlx::Error> {
    let mut listener = PgListener::connect(catalog.location.options.database_url.as_str()).await?;
    listener.listen(CHANNEL).await?;
    loop {
        // The first round, and one after a reconnection, stand for whatever was missed.
        catalog.local_writes.send_replace(());
        listener.try_recv().await?;
    }
}
