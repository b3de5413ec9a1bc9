//! Heartbeats, through which any node can show the whole cluster. They are not counted as changes.

use std::time::Duration;

use serde_json::Value;

use crate::time_out::InTime;
use crate::{Catalog, Error};

#[derive(Clone, Debug, PartialEq)]
pub struct Heartbeat {
    pub id: String,
    pub address: String,
    /// The SHA-256 of the certificate that it serves HTTPS with.
    pub certificate: Option<String>,
    /// The node's release.
    pub version: String,
    pub started_at: i64,
    /// What its workers report. The catalog does not look inside.
    pub reports: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LiveNode {
    pub heartbeat: Heartbeat,
    /// By the database's clock.
    pub seen_at: i64,
}

type Row = (String, String, Option<String>, String, i64, String, i64);

fn millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)
}

impl Catalog {
    pub async fn beat(&self, heartbeat: &Heartbeat) -> Result<(), Error> {
        sqlx::query(
            "INSERT INTO nodes (id, address, version, started_at, reports, certificate, seen_at)
             VALUES ($1, $2, $3, $4, $5, $6, (SELECT now FROM clock))
             ON CONFLICT (id) DO UPDATE SET address = excluded.address,
                 version = excluded.version, started_at = excluded.started_at,
                 certificate = excluded.certificate, reports = excluded.reports,
                 seen_at = excluded.seen_at",
        )
        .bind(&heartbeat.id)
        .bind(&heartbeat.address)
        .bind(&heartbeat.version)
        .bind(heartbeat.started_at)
        .bind(heartbeat.reports.to_string())
        .bind(&heartbeat.certificate)
        .execute(&self.pool)
        .in_time()
        .await?;
        Ok(())
    }

    /// The nodes whose last heartbeat is younger than `age`, in order of id.
    pub async fn live_nodes(&self, age: Duration) -> Result<Vec<LiveNode>, Error> {
        let rows: Vec<Row> = sqlx::query_as(
            "SELECT id, address, certificate, version, started_at, reports, seen_at FROM nodes
             WHERE seen_at > (SELECT now FROM clock) - $1 ORDER BY id",
        )
        .bind(millis(age))
        .fetch_all(&self.pool)
        .in_time()
        .await?;
        let mut nodes = Vec::new();
        for (id, address, certificate, version, started_at, reports, seen_at) in rows {
            let reports = serde_json::from_str(&reports)?;
            let heartbeat = Heartbeat { id, address, certificate, version, started_at, reports };
            nodes.push(LiveNode { heartbeat, seen_at });
        }
        Ok(nodes)
    }

    pub async fn remove_node(&self, id: &str) -> Result<(), Error> {
        sqlx::query("DELETE FROM nodes WHERE id = $1")
            .bind(id)
            .execute(&self.pool)
            .in_time()
            .await?;
        Ok(())
    }

    /// Removes the nodes that died without a word at least `age` ago.
    pub async fn remove_silent_nodes(&self, age: Duration) -> Result<(), Error> {
        let query = sqlx::query("DELETE FROM nodes WHERE seen_at <= (SELECT now FROM clock) - $1");
        query.bind(millis(age)).execute(&self.pool).in_time().await?;
        Ok(())
    }
}
