//! `/metrics`, for Prometheus.
//!
//! A node reports its own share, so a sum over all nodes is the cluster's. Its counters hold what
//! it committed itself, not its tasks' totals, which would jump whenever a task moved.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use brooklet_catalog::Range;
use brooklet_control::status;
use brooklet_control::types::PipelineState::{
    self, Failed, Finished, Moving, Paused, Restoring, Running, Stalled, Starting,
};
use brooklet_control::types::PipelineStatus;
use brooklet_worker::Report;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;

use crate::api::Problem;
use crate::app::{App, Calling};

/// Well within a scrape's usual 10 s.
const DATABASE_PATIENCE: Duration = Duration::from_secs(3);

type Labels = Vec<(&'static str, String)>;
type Gauges = Family<Labels, Gauge<f64, AtomicU64>>;
/// A metric's name, its help, and how a report gives its value.
type Figure<T> = (&'static str, &'static str, fn(&Report) -> T);

const COUNTERS: [Figure<u64>; 6] = [
    ("records_in", "Records that this node read from sources", |it| it.committed_here.read),
    ("records_out", "Records that this node wrote to sinks", |it| it.committed_here.written),
    ("late_records", "Records that this node found late", |it| it.committed_here.late),
    ("dead_letters", "Dead letters that this node wrote", |it| it.dead_letters_here),
    ("failed_records", "Records that failed here, whether kept or skipped", |it| {
        it.committed_here.failed
    }),
    ("lost_records", "Offsets of deleted input that this node passed over", |it| {
        it.committed_here.lost
    }),
];

/// One that is not known is left out.
const GAUGES: [Figure<Option<f64>>; 4] = [
    ("lag_records", "Offsets that this node's tasks have yet to commit", |it| {
        it.tasks.iter().try_fold(0.0, |sum, task| Some(sum + task.lag?.records as f64))
    }),
    ("lag_seconds", "How far the slowest task on this node is behind its input", |it| {
        it.tasks.iter().try_fold(0.0, |most, task| Some(task.lag?.seconds.max(most)))
    }),
    ("restore_remaining_records", "Changelog offsets that this node has yet to restore", |it| {
        Some(it.tasks.iter().filter_map(|task| task.restore_remaining).sum::<u64>() as f64)
    }),
    ("tasks", "Tasks that this node owns", |it| Some(it.tasks.len() as f64)),
];

/// What this node does for one pipeline.
struct Share {
    report: Report,
    /// Otherwise a sum over the nodes would pass for the pipeline's lag, and be too low.
    has_lag: bool,
}

pub(crate) async fn scrape(
    State(app): State<Arc<App>>,
    Calling(caller): Calling,
) -> Result<impl IntoResponse, Problem> {
    let listed = tokio::time::timeout(
        DATABASE_PATIENCE,
        status::list_for(&app.control, &caller, Range::ALL),
    );
    let listed = listed.await.ok().and_then(Result::ok);
    let mut shares = own_shares(&app, listed.as_deref().unwrap_or_default());
    shares.retain(|pipeline, _| caller.has_pipeline(pipeline));

    let mut registry = Registry::with_prefix("brooklet");
    let version = Info::new([("version", env!("CARGO_PKG_VERSION"))]);
    registry.register("build", "This node's release", version);
    let database_up = ConstGauge::new(i64::from(listed.is_some()));
    registry.register("database_up", "Whether the database answered this scrape", database_up);
    let kafka_up = ConstGauge::new(i64::from(app.readiness.latest().kafka.is_none()));
    registry.register("kafka_up", "Whether Kafka answered this node's last check", kafka_up);
    let (used, budget) = app.control.library.sandbox().memory_use();
    registry.register(
        "function_memory_bytes",
        "What this node's functions hold",
        ConstGauge::new(used as i64),
    );
    registry.register(
        "function_budget_bytes",
        "The most that they may hold",
        ConstGauge::new(budget as i64),
    );
    register_shares(&mut registry, &shares);
    register_watermarks(&mut registry, &shares);
    let states = match listed {
        Some(listed) => listed.into_iter().map(|status| (status.name, status.state)).collect(),
        None => shares.iter().map(|(name, it)| (name.clone(), state_here(&it.report))).collect(),
    };
    register_states(&mut registry, states);

    let mut text = String::new();
    prometheus_text::encode(&mut text, &registry)
        .map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
    Ok(([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text))
}

/// A worker that fails goes on reporting its tasks, and so does the next to take them. The status
/// says whose they are.
fn own_shares(app: &App, listed: &[PipelineStatus]) -> BTreeMap<String, Share> {
    let this_node = &app.control.data_dir.node_id;
    let share = |pipeline: &str, mut report: Report| {
        let status = listed.iter().find(|status| status.name == pipeline);
        if let Some(status) = status.filter(|_| report.failure.is_some()) {
            let own = status.tasks.iter().filter(|task| task.node == *this_node);
            let own = BTreeSet::from_iter(own.map(|task| (&task.stage, task.task)));
            report.tasks.retain(|task| own.contains(&(&task.stage, task.task)));
        }
        Share { has_lag: status.map_or(!report.tasks.is_empty(), |it| it.lag.is_some()), report }
    };
    let reports = app.control.pools.reports().into_iter();
    reports.map(|(name, it)| (name.clone(), share(&name, it.report))).collect()
}

fn register_shares(registry: &mut Registry, shares: &BTreeMap<String, Share>) {
    let labelled = || shares.iter().map(|(name, it)| (vec![("pipeline", name.clone())], it));
    for (name, help, value) in COUNTERS {
        let counters = Family::<Labels, Counter>::default();
        for (labels, share) in labelled() {
            counters.get_or_create(&labels).inc_by(value(&share.report));
        }
        registry.register(name, help, counters);
    }
    for (name, help, value) in GAUGES {
        let gauges = Gauges::default();
        for (labels, share) in labelled().filter(|(_, it)| it.has_lag || !name.starts_with("lag")) {
            if let Some(value) = value(&share.report) {
                gauges.get_or_create(&labels).set(value);
            }
        }
        registry.register(name, help, gauges);
    }
}

fn register_watermarks(registry: &mut Registry, shares: &BTreeMap<String, Share>) {
    let mut lowest = BTreeMap::new();
    for (pipeline, Share { report, .. }) in shares {
        for task in &report.tasks {
            let Some(watermark) = task.watermark else { continue };
            let stage = lowest.entry((pipeline, &task.stage)).or_insert(watermark);
            *stage = watermark.min(*stage);
        }
    }
    let gauges = Gauges::default();
    for ((pipeline, stage), milliseconds) in lowest {
        let labels = vec![("pipeline", pipeline.clone()), ("stage", stage.clone())];
        gauges.get_or_create(&labels).set(milliseconds as f64 / 1000.0);
    }
    let help = "The lowest watermark of the stage's tasks on this node, as Unix time";
    registry.register("watermark_seconds", help, gauges);
}

fn register_states(registry: &mut Registry, states: Vec<(String, PipelineState)>) {
    let gauges = Gauges::default();
    for (pipeline, current) in states {
        for state in [Starting, Restoring, Running, Moving, Stalled, Paused, Finished, Failed] {
            let labels = vec![("pipeline", pipeline.clone()), ("state", state.to_string())];
            gauges.get_or_create(&labels).set(f64::from(state == current));
        }
    }
    registry.register("pipeline_state", "1 for the pipeline's state, and 0 for the others", gauges);
}

/// What this node can tell without hearing from the others.
fn state_here(report: &Report) -> PipelineState {
    if report.failure.is_some() {
        Failed
    } else if report.stall.is_some() {
        Stalled
    } else if report.tasks.iter().any(|task| task.restore_remaining.is_some()) {
        Restoring
    } else if report.paused {
        Paused
    } else if report.tasks.is_empty() {
        Starting
    } else if report.has_finished() {
        Finished
    } else {
        Running
    }
}
