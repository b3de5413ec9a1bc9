//! Telling other nodes what this one runs, and hearing what they do.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use brooklet_catalog::{Error as CatalogError, Heartbeat};

use crate::Control;

pub use crate::supervisor::RevisionReport;

const BEAT_EVERY: Duration = Duration::from_secs(1);
const LIVE_FOR: Duration = Duration::from_secs(8);
const FORGET_AFTER: Duration = Duration::from_secs(3600);
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A live node, with its reports by pipeline.
#[derive(Clone, Debug, Default)]
pub struct Member {
    pub id: String,
    /// `HOST:PORT`, where other nodes reach it.
    pub address: String,
    /// The SHA-256 of the certificate that it serves HTTPS with.
    pub certificate: Option<String>,
    pub version: String,
    pub started_at: i64,
    pub reports: BTreeMap<String, RevisionReport>,
}

fn this_node(control: &Control) -> Member {
    Member {
        id: control.data_dir.node_id.clone(),
        address: control.address.clone(),
        certificate: control.certificate.clone(),
        version: VERSION.into(),
        started_at: control.started_at,
        reports: control.pools.reports(),
    }
}

/// The live nodes, freshest first: this one as it is now, then the others as they last wrote.
pub async fn members(control: &Control) -> Result<Vec<Member>, CatalogError> {
    let mut others = control.catalog.live_nodes(LIVE_FOR).await?;
    others.retain(|node| node.heartbeat.id != control.data_dir.node_id);
    others.sort_by_key(|node| std::cmp::Reverse(node.seen_at));
    let others = others.into_iter().map(|node| {
        let Heartbeat { id, address, certificate, version, started_at, reports } = node.heartbeat;
        let reports = serde_json::from_value(reports).unwrap_or_else(|error| {
            tracing::debug!(node = id, version, "cannot read a node's reports: {error}");
            BTreeMap::new()
        });
        Member { id, address, certificate, version, started_at, reports }
    });
    Ok(std::iter::once(this_node(control)).chain(others).collect())
}

pub async fn keep_beating(control: Arc<Control>) {
    if let Err(error) = control.catalog.remove_silent_nodes(FORGET_AFTER).await {
        tracing::debug!("cannot forget dead nodes: {error}");
    }
    let mut was_down = false;
    loop {
        let outcome = beat(&control).await;
        match (&outcome, was_down) {
            (Err(error), false) => {
                tracing::warn!("{error}; pipelines keep running, but cannot be changed or shown");
            }
            (Ok(()), true) => tracing::info!("the database answers again"),
            _ => {}
        }
        was_down = outcome.is_err();
        tokio::time::sleep(BEAT_EVERY).await;
    }
}

async fn beat(control: &Control) -> Result<(), CatalogError> {
    let Member { id, address, certificate, version, started_at, reports } = this_node(control);
    let reports = serde_json::to_value(reports)?;
    control
        .catalog
        .beat(&Heartbeat { id, address, certificate, version, started_at, reports })
        .await
}
