//! What is read first, so that a lookup finds its table whole when a pipeline starts.
//!
//! A stream's source waits for every stage that its table comes through. A stage that needs that
//! stream's own records is left out, for it would wait in turn.

use std::collections::BTreeSet;

use crate::{Plan, Stage};

/// The sources of a lookup's stream, the stages where its table comes out, and its own.
pub(crate) struct LookupInputs {
    pub(crate) streams: BTreeSet<usize>,
    pub(crate) table: BTreeSet<usize>,
    pub(crate) stages: BTreeSet<usize>,
}

pub(crate) fn set_waits(stages: &mut [Stage], lookups: &[LookupInputs]) {
    for LookupInputs { streams, table, stages: own } in lookups {
        for stream in streams {
            let mut awaited = closure(table.clone(), |stage| stages[stage].upstream().collect());
            awaited.retain(|stage| !needed_by(stages, *stage).contains(stream));
            for stage in &awaited {
                let stage = &mut stages[*stage];
                if stage.source.is_none() {
                    stage.waits_for = stage.upstream().collect();
                }
            }
            stages[*stream].looks_up_in.extend(own.iter().filter(|_| !awaited.is_empty()));
            stages[*stream].waits_for.extend(awaited);
        }
    }
}

/// A stage, and all that must have run before it is loaded.
fn needed_by(stages: &[Stage], stage: usize) -> BTreeSet<usize> {
    closure([stage].into(), |stage| {
        stages[stage].upstream().chain(stages[stage].waits_for.iter().copied()).collect()
    })
}

fn closure(mut found: BTreeSet<usize>, next: impl Fn(usize) -> Vec<usize>) -> BTreeSet<usize> {
    let mut open: Vec<_> = found.iter().copied().collect();
    while let Some(stage) = open.pop() {
        open.extend(next(stage).into_iter().filter(|stage| found.insert(*stage)));
    }
    found
}

impl Plan {
    /// Whether some stage waits until this one has handled all that there was at the start.
    pub fn is_awaited(&self, stage: usize) -> bool {
        self.stages.iter().any(|other| other.waits_for.contains(&stage))
    }

    /// The sources in rounds, for input that is all at hand. Read each round to its end and commit,
    /// before the next. A source is in the last round that it can be in.
    pub fn loading_rounds(&self) -> Vec<Vec<usize>> {
        let (mut rounds, mut left) =
            (Vec::new(), (0..self.pipeline.sources.len()).collect::<Vec<_>>());
        while !left.is_empty() {
            let waits = left.iter().flat_map(|source| &self.stages[*source].waits_for);
            let awaited: BTreeSet<_> = waits.flat_map(|it| needed_by(&self.stages, *it)).collect();
            rounds.insert(0, left.extract_if(.., |source| !awaited.contains(source)).collect());
        }
        rounds
    }
}
