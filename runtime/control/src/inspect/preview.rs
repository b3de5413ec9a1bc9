//! A candidate beside the current revision, on recent input and a copy of state.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::time::Duration;

use brooklet_catalog::Revision;
use brooklet_engine::Division;
use brooklet_engine::inspect::{Comparison, Outcome, StateCopy, compare};
use brooklet_kafka::Cluster;
use brooklet_plan::{Plan, Succession};
use brooklet_record::text::size;
use brooklet_record::{Record, RecordLine};
use brooklet_worker::Layout;

use super::recent_input::recent_input;
use super::{change_plan, now, trial};
use crate::change::gone_input;
use crate::change::revise::Candidate;
use crate::change::transition::{self, Transition};
use crate::error::steps_to_drop;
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
    /// Where the state is, and how the candidate would go on with it, if it would.
    inherited: Option<(Layout, Transition)>,
    records: usize,
    prefix: String,
    host: trial::Host,
}

pub async fn preview(
    control: &Control,
    request: deploy::Request,
    records: usize,
) -> Result<Preview, Error> {
    let Candidate { prepared: candidate, follows, inherits, .. } =
        deploy::check(control, &request).await?;
    let turn = trial::take_turn(control).await?;
    let (prefix, host) = (control.prefix.clone(), trial::Host::of(control));
    let mut runs = Runs { current: None, candidate, inherited: None, records, prefix, host };
    let mut preview = Preview::default();
    if let Some(revision) = inherits.or(follows) {
        preview.revision = Some(revision.number);
        runs.current = prepare_current(control, &revision, &mut preview).await?;
        let (layout, plan) = (layout_of(&revision.deployment.layout)?, runs.candidate.plan.clone());
        let transition = match request.reset {
            true => None,
            false => {
                assess(control, &revision, &runs.candidate, request.drop_state, &mut preview)
                    .await?
            }
        };
        if let Some(transition) = transition {
            runs.inherited = Some((layout, transition));
        } else {
            preview.notes.push("both runs began with no state, as after a reset".into());
            let gone =
                control.kafka(move |it| gone_input::describe(&layout, it, &plan, None)).await?;
            preview
                .notes
                .extend(gone.iter().map(|it| format!("a reset would need --force, for {it}")));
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

/// The transition, with whatever must be dropped for it. None if only a reset would do.
async fn assess(
    control: &Control,
    revision: &Revision,
    candidate: &Prepared,
    mut dropped: BTreeSet<String>,
    preview: &mut Preview,
) -> Result<Option<Transition>, Error> {
    loop {
        let conflicts = match transition::assess(control, revision, candidate, &dropped).await? {
            Ok(transition) => return Ok(Some(transition)),
            Err(conflicts) => conflicts,
        };
        let more = &steps_to_drop(&conflicts) - &dropped;
        preview.conflicts.extend(conflicts.into_iter().map(|conflict| conflict.reason));
        if more.is_empty() {
            preview.drop_state.clear();
            return Ok(None);
        }
        preview.drop_state.extend(more.iter().cloned());
        dropped.extend(more);
    }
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
        let (mut state, mut division) = (StateCopy::default(), None);
        if let Some((layout, transition @ Transition { earlier, .. })) = &self.inherited {
            preview.plan =
                Some(change_plan::describe(transition, (&self.candidate.plan, layout), cluster)?);
            state = copy_state(cluster, layout, earlier, &mut gaps)?;
            division = Some((earlier, layout.placements(earlier)));
        }
        let plans: Vec<_> =
            self.current.iter().chain([&self.candidate]).map(|it| &*it.plan).collect();
        let counts = (self.records, self.inherited.is_none().then_some(TABLE_ROWS));
        let (input, left_out) = recent_input(cluster, &plans, &self.prefix, counts, INPUT_BYTES)?;
        gaps.extend(left_out);
        preview.state_entries = state.entries() as u64;
        preview.input_records = input.iter().map(|recent| recent.records.len() as u64).sum();
        if input.is_empty() {
            preview.notes.push("the sources' topics have no records".into());
        }

        // One wall clock for both, or it would show as a difference.
        let now = now();
        let division = division.as_ref().map(|(plan, placements)| Division { plan, placements });
        let mut run = |prepared, succession: Option<&Succession>, name| {
            let inherited = division.zip(succession).map(|(from, it)| (&state, from, it));
            let (summary, outcome) =
                trial::run(prepared, &self.host, now, |trial| trial.preview(inherited, &input));
            if let Some(cause) = outcome.halted.as_ref().filter(|_| outcome.is_cut_short) {
                gaps.push(format!("{name} was stopped early: {cause}"));
            }
            (summary, outcome)
        };
        let unchanged = division.map(|it| it.plan.succession(it.plan, &BTreeSet::new()));
        let current = self.current.map(|it| run(it, unchanged.as_ref(), "the current revision"));
        let plan = self.candidate.plan.clone();
        let (summary, outcome) = run(
            self.candidate,
            self.inherited.as_ref().map(|(_, it)| &it.succession),
            "the candidate",
        );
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
    let mut copy = StateCopy::default();
    let indexes = BTreeMap::from_iter(plan.stages.iter().map(|it| &*it.name).zip(0..));
    let stages: Vec<_> =
        plan.stages.iter().filter(|it| it.has_state()).map(|it| &*it.name).collect();
    let is_whole = read_state(cluster, layout, &stages, STATE_TIME, |entry| {
        copy.add((indexes[entry.stage], entry.task), entry.key, entry.value);
        if copy.bytes < STATE_BYTES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    if !is_whole {
        gaps.push(format!(
            "the copy of state has only the {} entries that changed last; it is bounded by {} and {} s",
            copy.entries(),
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
