//! The cluster's nodes, and this one's health.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;

use super::extract::Paging;
use super::types::{Health, NodeStatus, Page};
use super::{AppState, Problem};
use crate::heartbeat::{self, Member};

const DATABASE_PATIENCE: Duration = Duration::from_secs(5);

fn describe(member: Member) -> NodeStatus {
    let Member { id, address, version, started_at, reports } = member;
    let tasks = reports.into_iter().map(|(name, it)| (name, it.report.tasks.len() as u32));
    NodeStatus { id, address, version, started_at, tasks: tasks.collect() }
}

/// List the live nodes
#[utoipa::path(get, path = "/v1/nodes", tag = "nodes", params(Paging),
    responses((status = 200, description = "A page", body = Page<NodeStatus>)))]
pub(super) async fn list_nodes(
    State(app): AppState,
    paging: Paging,
) -> Result<Json<Page<NodeStatus>>, Problem> {
    let mut nodes: Vec<_> = heartbeat::members(&app).await?.into_iter().map(describe).collect();
    nodes.retain(|node| node.id > paging.after);
    nodes.sort_by(|a, b| a.id.cmp(&b.id));
    Ok(Json(paging.page(nodes, |node| node.id.clone())))
}

/// Whether the process answers
#[utoipa::path(get, path = "/healthz", tag = "nodes",
    responses((status = 200, description = "It does", body = Health)))]
pub(super) async fn healthz() -> Json<Health> {
    Json(Health { status: "ok".into() })
}

/// Whether the database and Kafka answer
#[utoipa::path(get, path = "/readyz", tag = "nodes",
    responses((status = 200, description = "Both do", body = Health)))]
pub(super) async fn readyz(State(app): AppState) -> Result<Json<Health>, Problem> {
    let (database, kafka) = tokio::join!(
        tokio::time::timeout(DATABASE_PATIENCE, app.catalog.change_counter()),
        app.kafka(|cluster| cluster.topics()),
    );
    let database = database.unwrap_or(Err(brooklet_catalog::Error::Silent));
    let causes = [database.err().map(|e| e.to_string()), kafka.err().map(|e| e.to_string())];
    let causes: Vec<_> = causes.into_iter().flatten().collect();
    if causes.is_empty() {
        Ok(Json(Health { status: "ready".into() }))
    } else {
        Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, causes.join("; ")))
    }
}
