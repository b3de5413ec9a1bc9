//! Removing the internal topics and the groups of generations that have ended.
//!
//! The catalog lists a retired layout until its topics are gone, so neither a crash nor a broker
//! that is down leaves them behind for good.

use std::sync::Arc;
use std::time::Duration;

use brooklet_catalog::RetiredLayout;
use brooklet_kafka::Cluster;

use crate::plans::layout_of;
use crate::{Control, Error, generation};

const SWEEP_EVERY: Duration = Duration::from_secs(60);
/// This node's workers stop more quickly if their topics are still there to commit to.
const WORKERS_PATIENCE: Duration = Duration::from_secs(10);

pub async fn keep_sweeping(control: Arc<Control>) {
    loop {
        sweep(&control, None).await;
        tokio::time::sleep(SWEEP_EVERY).await;
    }
}

/// Sweeps up after one pipeline, or after all. What fails is left for the next sweep.
pub async fn sweep(control: &Control, pipeline: Option<&str>) {
    // The heartbeat already reports a database that is down.
    let Ok(retired) = control.catalog.retired_layouts().await else { return };
    for retired in retired {
        if pipeline.is_none_or(|name| name == retired.pipeline)
            && let Err(problem) = remove(control, &retired).await
        {
            let pipeline = retired.pipeline;
            tracing::warn!(pipeline, "an old generation will be removed later: {problem}");
        }
    }
}

async fn remove(control: &Control, retired: &RetiredLayout) -> Result<(), Error> {
    let stopped = control.pools.none_before(&retired.pipeline, retired.id);
    if tokio::time::timeout(WORKERS_PATIENCE, stopped).await.is_err() {
        tracing::debug!(pipeline = retired.pipeline, "removing topics under running workers");
    }
    let layout = layout_of(&retired.layout)?;
    // Lag tools would show the group ever further behind.
    let remove = move |cluster: &Cluster| {
        generation::remove(&layout, cluster).and_then(|()| cluster.delete_group(&layout.group()))
    };
    control.kafka(remove).await?;
    Ok(control.catalog.forget_retired_layout(retired.id).await?)
}
