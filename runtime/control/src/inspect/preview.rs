//! A candidate beside the current revision.
//!
//! The state already holds the recent input, so a run on both would count it twice. Each is tried
//! by itself: recent input from empty state, and the state with only what is still unread.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::time::Duration;

use brooklet_catalog::Revision;
use brooklet_engine::Division;
use brooklet_engine::inspect::{Comparison, Inherited, Outcome, Recent, StateCopy, compare};
use brooklet_kafka::Cluster;
use brooklet_plan::Plan;
use brooklet_record::text::size;
use brooklet_record::{Record, RecordLine};
use brooklet_worker::Layout;

use super::preview_input::Sources;
use super::{change_plan, now, trial};
use crate::change::gone_input;
use crate::change::revise::Candidate;
use crate::change::transition::{self, Transition};
use crate::error::steps_to_drop;
use crate::inspect::state_copy::read_state;
use crate::library::LibraryError;
use crate::plans::{self, Prepared, layout_of};
use crate::types::inspect::{Difference, Preview, Runs, SinkComparison};
use crate::{Control, Error, deploy};

/// Of each source.
pub const PREVIEW_RECORDS: usize = 1_000;
pub const MOST_PREVIEW_RECORDS: usize = 100_000;
const STATE_BYTES: usize = 32 << 20;
const STATE_TIME: Duration = Duration::from_secs(5);

struct Contest {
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
    let Candidate { prepared: candidate, follows, inherits, deployment } =
        deploy::check(control, &request).await?;
    let turn = trial::take_turn(control).await?;
    let (prefix, host) = (control.prefix.clone(), trial::Host::of(control));
    let mut contest = Contest { current: None, candidate, inherited: None, records, prefix, host };
    let mut preview =
        Preview { fingerprint: deploy::fingerprint(&deployment), ..Preview::default() };
    if let Some(revision) = inherits.or(follows) {
        preview.revision = Some(revision.number);
        contest.current = prepare_current(control, &revision, &mut preview).await?;
        let (layout, plan) =
            (layout_of(&revision.deployment.layout)?, contest.candidate.plan.clone());
        let transition = match request.reset {
            true => None,
            false => {
                assess(control, &revision, &contest.candidate, request.drop_state, &mut preview)
                    .await?
            }
        };
        if let Some(transition) = transition {
            contest.inherited = Some((layout, transition));
        } else {
            preview.notes.push("no state would be kept, as after a reset".into());
            let gone =
                control.kafka(move |it| gone_input::describe(&layout, it, &plan, None)).await?;
            preview
                .notes
                .extend(gone.iter().map(|it| format!("a reset would need --force, for {it}")));
        }
    }
    control
        .kafka(move |cluster| {
            let ran = contest.run(cluster, &mut preview);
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

impl Contest {
    fn run(self, cluster: &Cluster, preview: &mut Preview) -> Result<(), Error> {
        let plans =
            Vec::from_iter(self.current.iter().chain([&self.candidate]).map(|it| &*it.plan));
        let (mut sources, mut gaps) =
            (Sources::of(cluster, &plans, &self.prefix, self.records)?, Vec::new());
        Runs {
            input_records: preview.input_records,
            current: preview.current,
            candidate: preview.candidate,
            sinks: preview.sinks,
        } = self.run_both(&sources.recent(cluster)?, [None, None], &mut gaps);
        if let Some((layout, transition @ Transition { earlier, succession, .. })) = &self.inherited
        {
            preview.plan =
                Some(change_plan::describe(transition, (&self.candidate.plan, layout), cluster)?);
            let state = copy_state(cluster, layout, earlier, &mut gaps)?;
            preview.state_entries = state.entries() as u64;
            let from = Division { plan: earlier, placements: &layout.placements(earlier) };
            let unchanged = earlier.succession(earlier, &BTreeSet::new());
            let inherited = [&unchanged, succession].map(|it| Some((&state, from, it)));
            preview.onward =
                Some(self.run_both(&sources.unread(cluster, layout)?, inherited, &mut gaps));
        }
        if preview.input_records == 0 {
            preview.notes.push("the sources have no records".into());
        }
        // Or silence would pass for agreement.
        for sink in self.current.iter().flat_map(|_| &self.candidate.plan.pipeline.sinks) {
            let mut compared = preview.onward.iter().flat_map(|it| &it.sinks).chain(&preview.sinks);
            if compared.all(|compared| compared.sink != sink.name) {
                preview.notes.push(format!("neither run gave anything to sink {:?}", sink.name));
            }
        }
        gaps.extend(sources.gaps);
        preview.partial = !gaps.is_empty();
        preview.notes.extend(sources.notes.into_iter().chain(gaps));
        Ok(())
    }

    /// `states` are the current revision's and the candidate's.
    fn run_both(
        &self,
        input: &[Recent],
        states: [Option<Inherited<'_>>; 2],
        gaps: &mut Vec<String>,
    ) -> Runs {
        // One wall clock for both, or it would show as a difference.
        let now = now();
        let mut run = |prepared: &Prepared, state, name| {
            let (summary, outcome) =
                trial::run(prepared.clone(), &self.host, now, |it| it.preview(state, input));
            if let Some(cause) = outcome.halted.as_ref().filter(|_| outcome.is_cut_short) {
                gaps.push(format!("{name} was stopped early: {cause}"));
            }
            (summary, outcome)
        };
        let current = self.current.as_ref().map(|it| run(it, states[0], "the current revision"));
        let (candidate, outcome) = run(&self.candidate, states[1], "the candidate");
        Runs {
            input_records: input.iter().map(|recent| recent.records.len() as u64).sum(),
            sinks: current.as_ref().map(|(_, it)| comparisons(it, &outcome)).unwrap_or_default(),
            current: current.map(|(summary, _)| summary),
            candidate,
        }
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
