//! The cluster's nodes, and this one's health.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use brooklet_control::Caller;
use brooklet_control::blocking::to_the_end;
use brooklet_control::heartbeat::{self, Member};
use brooklet_control::types::{Health, NodeStatus, Page};

use super::Problem;
use super::extract::Paging;
use crate::access::Viewer;
use crate::app::{AppState, Calling};
use crate::readiness::Outages;

fn describe(member: Member, caller: &Caller) -> NodeStatus {
    let Member { id, address, version, started_at, mut reports, .. } = member;
    reports.retain(|pipeline, _| caller.has_pipeline(pipeline));
    let tasks = reports.into_iter().map(|(name, it)| (name, it.report.tasks.len() as u32));
    NodeStatus { id, address, version, started_at, tasks: tasks.collect() }
}

/// List the live nodes
#[utoipa::path(get, path = "/v1/nodes", tag = "nodes", params(Paging),
    responses((status = 200, description = "A page", body = Page<NodeStatus>)))]
pub(super) async fn list_nodes(
    State(app): AppState,
    Calling(caller): Calling,
    paging: Paging,
) -> Result<Json<Page<NodeStatus>>, Problem> {
    let mut nodes: Vec<_> = heartbeat::members(&app.control)
        .await?
        .into_iter()
        .map(|it| describe(it, &caller))
        .collect();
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
pub(super) async fn readyz(State(app): AppState, viewer: Viewer) -> Result<Json<Health>, Problem> {
    let Outages { database, kafka } =
        to_the_end(async move { app.readiness.check(&app.control).await }).await;
    // A cause names hosts and users, which are not for strangers.
    let told = |cause: String, brief: &str| if viewer.may_read() { cause } else { brief.into() };
    let causes = [
        database.map(|cause| told(cause, "the database does not answer")),
        kafka.map(|cause| told(cause, "Kafka does not answer")),
    ];
    let causes: Vec<_> = causes.into_iter().flatten().collect();
    if causes.is_empty() {
        Ok(Json(Health { status: "ready".into() }))
    } else {
        Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, causes.join("; ")))
    }
}
