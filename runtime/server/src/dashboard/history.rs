//! The last hour of every pipeline's figures, as this node has seen them. It is kept in memory
//! only: history that must outlast a node belongs in Prometheus.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use brooklet_control::types::PipelineStatus;
use brooklet_control::{Control, status};

use super::figures::now;

const SAMPLE_EVERY: Duration = Duration::from_secs(5);
const KEPT_SAMPLES: usize = 720;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Sample {
    pub(super) at: i64,
    pub(super) read_per_second: Option<f64>,
    pub(super) written_per_second: Option<f64>,
    pub(super) lag: Option<u64>,
    /// How far the slowest stream's watermark is behind the wall clock.
    pub(super) delay_seconds: Option<f64>,
}

impl Sample {
    fn of(control: &Control, status: &PipelineStatus, at: i64) -> Sample {
        let plan = control.pools.probe(&status.name).map(|(_, plan)| plan);
        let sources = plan.as_ref().map_or(&[][..], |plan| &plan.pipeline.sources);
        // A table that seldom changes is not behind, and must not hide how a stream is doing.
        let is_table = |stage: &str| sources.iter().any(|it| it.table && it.name == stage);
        let streams = status.watermarks.iter().filter(|it| !is_table(&it.stage));
        let slowest = streams.filter_map(|stage| stage.watermark).min();
        Sample {
            at,
            read_per_second: status.rates.map(|it| it.read_per_second),
            written_per_second: status.rates.map(|it| it.written_per_second),
            lag: status.lag,
            delay_seconds: slowest.map(|time| at.saturating_sub(time).max(0) as f64 / 1000.0),
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct History(Arc<Mutex<HashMap<String, VecDeque<Sample>>>>);

impl History {
    fn pipelines(&self) -> MutexGuard<'_, HashMap<String, VecDeque<Sample>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Forgets the pipelines that have no sample.
    fn record(&self, samples: Vec<(String, Sample)>) {
        let mut pipelines = self.pipelines();
        let mut earlier = std::mem::take(&mut *pipelines);
        for (name, sample) in samples {
            let mut kept = earlier.remove(&name).unwrap_or_default();
            if kept.len() == KEPT_SAMPLES {
                kept.pop_front();
            }
            kept.push_back(sample);
            pipelines.insert(name, kept);
        }
    }
}

/// The samples of the last `millis`, oldest first. The last is `status` itself.
pub(super) fn leading_to(
    control: &Control,
    history: &History,
    status: &PipelineStatus,
    millis: i64,
) -> Vec<Sample> {
    let present = Sample::of(control, status, now());
    let pipelines = history.pipelines();
    let kept = pipelines.get(&status.name).into_iter().flatten().copied();
    let recent = kept.filter(|sample| (present.at - millis..present.at).contains(&sample.at));
    recent.chain([present]).collect()
}

pub(crate) async fn keep_history(control: Arc<Control>, history: History) {
    loop {
        tokio::time::sleep(SAMPLE_EVERY).await;
        // The heartbeat reports a database that is down. Here it leaves a gap in the charts.
        if let Ok(pipelines) = status::of_all(&control).await {
            let now = now();
            let samples =
                pipelines.iter().map(|it| (it.name.clone(), Sample::of(&control, it, now)));
            history.record(samples.collect());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_samples_and_deleted_pipelines_are_forgotten() {
        let history = History::default();
        let sample = |name: &str, at| (name.to_owned(), Sample { at, ..Sample::default() });
        history.record(vec![sample("kept", 0), sample("deleted", 0)]);
        for at in 1..=1000 {
            history.record(vec![sample("kept", at)]);
        }
        let pipelines = history.pipelines();
        assert_eq!(pipelines.keys().collect::<Vec<_>>(), ["kept"]);
        assert_eq!((pipelines["kept"].len(), pipelines["kept"][0].at), (KEPT_SAMPLES, 281));
    }
}
