//! Telling other nodes what this one runs, and hearing what they do.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use brooklet_catalog::{Error, Heartbeat};

use crate::app::App;
pub(crate) use crate::supervisor::RevisionReport;

const BEAT_EVERY: Duration = Duration::from_secs(1);
const LIVE_FOR: Duration = Duration::from_secs(8);
const FORGET_AFTER: Duration = Duration::from_secs(3600);
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A live node, with its reports by pipeline.
#[derive(Clone, Debug, Default)]
pub(crate) struct Member {
    pub(crate) id: String,
    /// `HOST:PORT`, where other nodes reach it.
    pub(crate) address: String,
    pub(crate) version: String,
    pub(crate) started_at: i64,
    pub(crate) reports: BTreeMap<String, RevisionReport>,
}

fn this_node(app: &App) -> Member {
    Member {
        id: app.data_dir.node_id.clone(),
        address: app.address.clone(),
        version: VERSION.into(),
        started_at: app.started_at,
        reports: app.runners.reports(),
    }
}

/// The live nodes, freshest first: this one as it is now, then the others as they last wrote.
pub(crate) async fn members(app: &App) -> Result<Vec<Member>, Error> {
    let mut others = app.catalog.live_nodes(LIVE_FOR).await?;
    others.retain(|node| node.heartbeat.id != app.data_dir.node_id);
    others.sort_by_key(|node| std::cmp::Reverse(node.seen_at));
    let others = others.into_iter().map(|node| {
        let Heartbeat { id, address, version, started_at, reports } = node.heartbeat;
        let reports = serde_json::from_value(reports).unwrap_or_else(|error| {
            tracing::debug!(node = id, version, "cannot read a node's reports: {error}");
            BTreeMap::new()
        });
        Member { id, address, version, started_at, reports }
    });
    Ok(std::iter::once(this_node(app)).chain(others).collect())
}

pub(crate) async fn keep_beating(app: Arc<App>) {
    if let Err(error) = app.catalog.remove_silent_nodes(FORGET_AFTER).await {
        tracing::debug!("cannot forget dead nodes: {error}");
    }
    let mut was_down = false;
    loop {
        let outcome = beat(&app).await;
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

async fn beat(app: &App) -> Result<(), Error> {
    let Member { id, address, version, started_at, reports } = this_node(app);
    let reports = serde_json::to_value(reports)?;
    app.catalog.beat(&Heartbeat { id, address, version, started_at, reports }).await
}
