//! A candidate beside the current revision, on recent input and a copy of state.

use std::ops::ControlFlow;
use std::time::Duration;

use brooklet_catalog::Revision;
use brooklet_engine::inspect::{Comparison, Outcome, StateCopy, compare};
use brooklet_kafka::Cluster;
use brooklet_plan::Plan;
use brooklet_record::text::size;
use brooklet_record::{Record, RecordLine};
use brooklet_worker::Layout;

use super::recent_input::recent_input;
use super::{now, trial};
use crate::change::revise;
use crate::inspect::state_copy::read_state;
use crate::library::LibraryError;
use crate::plans::{self, Prepared, layout_of};
use crate::types::inspect::{Difference, Preview, SinkComparison};
use crate::{Control, Error, deploy};

/// Of each source.
pub const PREVIEW_RECORDS: usize = 1_000;
pub const MOST_PREVIEW_RECORDS: usize = 100_000;
/// Of each table, when there is no state to hold its rows.
const TABLE_ROWS: usize = 100_000;
const INPUT_BYTES: usize = 32 << 20;
const STATE_BYTES: usize = 32 << 20;
const STATE_TIME: Duration = Duration::from_secs(5);

struct Runs {
    current: Option<Prepared>,
    candidate: Prepared,
    /// Where the state is, if the candidate would go on with it.
    layout: Option<Layout>,
    records: usize,
    prefix: String,
    node: String,
}

pub async fn preview(
    control: &Control,
    request: deploy::Request,
    records: usize,
) -> Result<Preview, Error> {
    let candidate = deploy::check(control, &request).await?.prepared;
    let turn = trial::take_turn(control).await?;
    let (prefix, node) = (control.prefix.clone(), control.data_dir.node_id.clone());
    let mut runs = Runs { current: None, candidate, layout: None, records, prefix, node };
    let mut preview = Preview::default();
    if let Some(revision) = control.catalog.pipeline(&request.name).await? {
        preview.revision = Some(revision.number);
        runs.current = prepare_current(control, &revision, &mut preview).await?;
        if !request.reset {
            preview.conflicts = revise::conflicts(control, &revision, &runs.candidate).await?;
        }
        if request.reset || !preview.conflicts.is_empty() {
            preview.notes.push("both runs began with no state, as after a reset".into());
        } else {
            runs.layout = Some(layout_of(&revision.deployment.layout)?);
        }
    }
    control
        .kafka(move |cluster| {
            let ran = runs.run(cluster, &mut preview);
            drop(turn);
            ran.map(|()| preview)
        })
        .await
}

async fn prepare_current(
    control: &Control,
    revision: &Revision,
    preview: &mut Preview,
) -> Result<Option<Prepared>, Error> {
    match plans::prepare(control, revision).await {
        Ok(prepared) => Ok(Some(prepared)),
        Err(LibraryError::Unusable(cause)) => {
            preview.notes.push(format!("revision {} cannot run: {cause}", revision.number));
            Ok(None)
        }
        Err(error) => Err(error.into()),
    }
}

impl Runs {
    fn run(self, cluster: &Cluster, preview: &mut Preview) -> Result<(), Error> {
        let mut gaps = Vec::new();
        let state = match &self.layout {
            Some(layout) => copy_state(cluster, layout, &self.candidate.plan, &mut gaps)?,
            None => StateCopy::default(),
        };
        let plans: Vec<_> =
            self.current.iter().chain([&self.candidate]).map(|it| &*it.plan).collect();
        let counts = (self.records, self.layout.is_none().then_some(TABLE_ROWS));
        let (input, left_out) = recent_input(cluster, &plans, &self.prefix, counts, INPUT_BYTES)?;
        gaps.extend(left_out);
        preview.state_entries = state.entries as u64;
        preview.input_records = input.iter().map(|recent| recent.records.len() as u64).sum();
        if input.is_empty() {
            preview.notes.push("the sources' topics have no records".into());
        }

        // One wall clock for both, or it would show as a difference.
        let now = now();
        let mut run = |prepared, name| {
            let (summary, outcome) =
                trial::run(prepared, &self.node, now, |trial| trial.preview(&state, &input));
            if let Some(cause) = outcome.halted.as_ref().filter(|_| outcome.is_cut_short) {
                gaps.push(format!("{name} was stopped early: {cause}"));
            }
            (summary, outcome)
        };
        let current = self.current.map(|prepared| run(prepared, "the current revision"));
        let plan = self.candidate.plan.clone();
        let (summary, outcome) = run(self.candidate, "the candidate");
        preview.candidate = summary;
        if let Some((summary, current)) = current {
            (preview.current, preview.sinks) = (Some(summary), comparisons(&current, &outcome));
            // Or silence would pass for agreement.
            for sink in plan.pipeline.sinks.iter().map(|sink| &sink.name) {
                if preview.sinks.iter().all(|compared| compared.sink != *sink) {
                    preview.notes.push(format!("neither run gave anything to sink {sink:?}"));
                }
            }
        }
        preview.partial = !gaps.is_empty();
        preview.notes.extend(gaps);
        Ok(())
    }
}

fn copy_state(
    cluster: &Cluster,
    layout: &Layout,
    plan: &Plan,
    gaps: &mut Vec<String>,
) -> Result<StateCopy, Error> {
    let tasks = plan.stages.iter().map(|stage| (stage.name.clone(), layout.tasks_of(&stage.name)));
    let mut copy = StateCopy::new(tasks);
    let stages: Vec<_> =
        plan.stages.iter().filter(|it| it.has_state()).map(|it| &*it.name).collect();
    let is_whole = read_state(cluster, layout, &stages, STATE_TIME, |entry| {
        copy.add(entry.stage, entry.task, entry.key, entry.value);
        if copy.bytes < STATE_BYTES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    if !is_whole {
        gaps.push(format!(
            "the copy of state has only the {} entries that changed last; it is bounded by {} and {} s",
            copy.entries,
            size(STATE_BYTES),
            STATE_TIME.as_secs()
        ));
    }
    Ok(copy)
}

fn comparisons(current: &Outcome, candidate: &Outcome) -> Vec<SinkComparison> {
    let line = |record: Option<&Record>| record.map(|record| RecordLine::from(record.row()));
    let describe = |(sink, Comparison { same, differences }): (&str, Comparison<'_>)| {
        let count = |sides| {
            let has_them = differences.iter().filter(|(a, b)| (a.is_some(), b.is_some()) == sides);
            has_them.count() as u64
        };
        let shown = trial::first(differences.iter(), |(current, candidate)| {
            current.iter().chain(candidate).map(|record| trial::bytes_of(record)).sum()
        });
        SinkComparison {
            sink: sink.into(),
            same,
            changed: count((true, true)),
            added: count((false, true)),
            removed: count((true, false)),
            differences: shown
                .map(|(a, b)| Difference { current: line(*a), candidate: line(*b) })
                .collect(),
        }
    };
    compare(&current.written, &candidate.written).into_iter().map(describe).collect()
}
