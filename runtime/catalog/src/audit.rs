//! Who asked for which change, and what came of it. Entries are not counted as changes.

use std::time::Duration;

use crate::error::unsigned;
use crate::time_out::InTime;
use crate::{Catalog, Error};

/// A change that was asked for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Act {
    /// A token's name. None for a caller that showed none which is known.
    pub who: Option<String>,
    pub address: String,
    pub action: String,
    /// With `name`, what it was to be done to.
    pub kind: String,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AuditEntry {
    pub id: i64,
    pub at: i64,
    pub act: Act,
    /// The answer's HTTP status. None while it is under way, or if its node died meanwhile.
    pub status: Option<u16>,
    pub detail: String,
}

type Row = (i64, i64, Option<String>, String, String, String, String, Option<i64>, String);

impl Catalog {
    /// Records an act before it is carried out, so that none goes unrecorded. Returns its id.
    pub async fn begin_act(&self, act: &Act, is_routine: bool) -> Result<i64, Error> {
        let query = sqlx::query_scalar(
            "INSERT INTO audit (at, who, address, action, kind, name, detail, is_routine)
             VALUES ((SELECT now FROM clock), $1, $2, $3, $4, $5, '', $6) RETURNING id",
        );
        let query = query.bind(&act.who).bind(&act.address).bind(&act.action).bind(&act.kind);
        // SQLite commits only once every row has been taken.
        let ids = query
            .bind(&act.name)
            .bind(i64::from(is_routine))
            .fetch_all(&self.pool)
            .in_time()
            .await?;
        Ok(ids.into_iter().next().ok_or(sqlx::Error::RowNotFound)?)
    }

    pub async fn end_act(&self, id: i64, status: u16, detail: &str) -> Result<(), Error> {
        let query = sqlx::query("UPDATE audit SET status = $1, detail = $2 WHERE id = $3");
        query.bind(i64::from(status)).bind(detail).bind(id).execute(&self.pool).in_time().await?;
        Ok(())
    }

    /// At most `limit` entries, newest first, from the first whose id is below `before`.
    pub async fn audit_entries(&self, before: i64, limit: u32) -> Result<Vec<AuditEntry>, Error> {
        let query = sqlx::query_as(
            "SELECT id, at, who, address, action, kind, name, status, detail FROM audit
             WHERE id < $1 ORDER BY id DESC LIMIT $2",
        );
        let read = |(id, at, who, address, action, kind, name, status, detail): Row| {
            let act = Act { who, address, action, kind, name };
            Ok(AuditEntry { id, at, act, status: status.map(unsigned).transpose()?, detail })
        };
        let rows = query.bind(before).bind(i64::from(limit)).fetch_all(&self.pool);
        rows.in_time().await?.into_iter().map(read).collect()
    }

    /// Deletes the entries that are older than `age`, and the routine ones but for the newest `routine`.
    pub async fn prune_audit(&self, age: Duration, routine: u32) -> Result<(), Error> {
        let query = sqlx::query(
            "DELETE FROM audit WHERE at < (SELECT now FROM clock) - $1 OR (is_routine = 1 AND id <=
                 (SELECT id FROM audit WHERE is_routine = 1 ORDER BY id DESC LIMIT 1 OFFSET $2))",
        );
        let age = i64::try_from(age.as_millis()).unwrap_or(i64::MAX);
        query.bind(age).bind(i64::from(routine)).execute(&self.pool).in_time().await?;
        Ok(())
    }
}
