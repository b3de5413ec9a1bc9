//! Signs of a mistake in a pipeline file that only its records can show.
//!
//! Each node keeps its own, in the task's checkpoint. `brooklet run` and a node's status add those
//! of all tasks up, and so name the same mistakes in the same words.

use std::collections::{BTreeMap, BTreeSet};

use brooklet_json::paths_in;
use brooklet_plan::definition::Rekey;
use brooklet_plan::{Call, Node, Operation, Plan};
use brooklet_record::batch::Batch;
use brooklet_record::fields::{self, Field};
use serde::{Deserialize, Serialize};

use crate::StepCounters;

/// What became of a node's records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Tally {
    pub(crate) received: u64,
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) late: u64,
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) failed: u64,
    /// Records whose search for a partner has ended.
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) sought: u64,
    /// No fewer than have found one. A join of streams counts each pair as two.
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) paired: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Tally {
    pub(crate) fn note_search(&mut self, sought: usize, paired: usize) {
        self.sought += sought as u64;
        self.paired += paired as u64;
    }

    fn counts(&mut self) -> [&mut u64; 5] {
        [&mut self.received, &mut self.late, &mut self.failed, &mut self.sought, &mut self.paired]
    }

    fn add(&mut self, mut other: Tally) {
        let pairs = self.counts().into_iter().zip(other.counts());
        pairs.for_each(|(own, other)| *own = own.saturating_add(*other));
    }
}

/// Whether records have a field that the file names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Sighting {
    NoRecordYet,
    /// With a clause that says what they have in its place.
    Never(String),
    Seen,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct NodeFindings {
    #[serde(flatten)]
    tally: Tally,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    fields: BTreeMap<String, Sighting>,
    /// As SQL does.
    #[serde(skip)]
    ignores_case: bool,
}

/// By the name of each node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Findings(pub(crate) BTreeMap<String, NodeFindings>);

/// The fields of a record's value that a node reads. A function's is its parameter `field`.
fn fields_read<'a>(plan: &'a Plan, node: &'a Node) -> Vec<&'a str> {
    match &node.operation {
        Operation::Source { source, .. } => {
            let source = &plan.pipeline.sources[*source];
            let named = [&source.time, &source.key].into_iter().flatten();
            let named = named.flat_map(Field::value_names).chain(source.value.as_deref());
            // It is given bytes that are yet to be decoded.
            named.filter(|_| source.formats.is_plain()).collect()
        }
        Operation::Key(check) => match &check.rekey {
            Some(Rekey::Field(field)) => field.value_names().collect(),
            _ => Vec::new(),
        },
        Operation::Refer { field } => field.value_names().collect(),
        Operation::Call { call: Call::Finish | Call::Join, .. } | Operation::Send { .. } => {
            Vec::new()
        }
        operation => {
            let function = operation.function().map(|function| &plan.functions[function]);
            let in_sql =
                function.and_then(|it| it.sql.as_ref()).into_iter().flat_map(|it| &it.fields);
            let parameter = function.and_then(|it| it.params["field"].as_str());
            in_sql.map(String::as_str).chain(parameter).collect()
        }
    }
}

impl NodeFindings {
    /// Goes on from `saved`, for the fields that the node reads now.
    pub(crate) fn restore(plan: &Plan, node: &Node, saved: Option<&NodeFindings>) -> NodeFindings {
        let sighting = |field: &str| {
            let known = saved.and_then(|saved| saved.fields.get(field).cloned());
            (field.to_owned(), known.unwrap_or(Sighting::NoRecordYet))
        };
        let ignores_case =
            node.operation.function().is_some_and(|it| plan.functions[it].sql.is_some());
        let fields = fields_read(plan, node).into_iter().map(sighting).collect();
        NodeFindings {
            tally: saved.map(|saved| saved.tally).unwrap_or_default(),
            fields,
            ignores_case,
        }
    }

    /// Looks for the fields that no record has had yet, also inside the field `within`.
    pub(crate) fn look_at(&mut self, batch: &Batch, within: Option<&str>) {
        for (field, sighting) in self.fields.iter_mut().filter(|(_, it)| **it != Sighting::Seen) {
            let inner = within.map(|within| format!("{within}.{field}"));
            for value in batch.values.iter().flatten() {
                let has = |path: &String| fields::find(value, path).map(|found| found.is_some());
                let has_alike = || paths_in(value).iter().any(|it| it.eq_ignore_ascii_case(field));
                let is_alike =
                    self.ignores_case && *sighting == Sighting::NoRecordYet && has_alike();
                match has(field).map(|has| has || is_alike) {
                    Ok(false) if !inner.iter().any(|inner| has(inner) == Ok(true)) => {
                        if *sighting == Sighting::NoRecordYet {
                            let payload = within.and_then(|it| fields::find(value, it).ok()?);
                            let payload = payload.map_or(value, |payload| payload.raw());
                            *sighting = Sighting::Never(fields::suggest_field(field, payload));
                        }
                    }
                    Ok(_) => {
                        *sighting = Sighting::Seen;
                        break;
                    }
                    Err(_) => {}
                }
            }
        }
    }

    /// Adds to the tally. Past `memory` records it is halved, so that it tells of the latest.
    pub(crate) fn count(&mut self, tally: Tally, memory: u64) {
        self.tally.add(tally);
        while self.tally.received > memory {
            self.tally.counts().into_iter().for_each(|count| *count /= 2);
        }
    }

    pub(crate) fn forget_tally(&mut self) {
        self.tally = Tally::default();
    }

    /// Each is worded to follow the step's name.
    fn mistakes(&self) -> impl Iterator<Item = String> {
        let Tally { received, late, failed, sought, paired } = self.tally;
        let shares = [
            (failed, received, "fail; their dead letters say why"),
            (late, received, "are late; check the source's \"time\" and \"grace\""),
            (sought.saturating_sub(paired), sought, "find no partner; check both sides' keys"),
        ];
        let most = shares.into_iter().filter(|(part, whole, _)| *part > *whole / 2 && *whole > 0);
        let most = most.map(|(part, whole, fate)| {
            format!("most records ({}%) {fate}", part.min(whole).saturating_mul(100) / whole)
        });
        let unseen = self.fields.iter().filter_map(|(field, sighting)| match sighting {
            Sighting::Never(hint) => Some(format!("no record has had the field {field:?}{hint}")),
            _ => None,
        });
        unseen.chain(most)
    }
}

impl Findings {
    /// Takes in another task's.
    pub fn add(&mut self, other: &Findings) {
        for (node, theirs) in &other.0 {
            let own = self.0.entry(node.clone()).or_default();
            own.tally.add(theirs.tally);
            for (field, sighting) in &theirs.fields {
                let known = own.fields.entry(field.clone()).or_insert(Sighting::NoRecordYet);
                *known = sighting.max(known).clone();
            }
        }
    }

    /// What a user should be told, given the counters of each step.
    pub fn notices(&self, steps: &BTreeMap<String, StepCounters>) -> BTreeSet<String> {
        let of_nodes = self.0.iter().flat_map(|(node, findings)| {
            let step = node.split('/').next().unwrap_or_default();
            findings.mistakes().map(move |mistake| format!("{step:?}: {mistake}"))
        });
        let ambiguous = steps.iter().filter(|(_, counters)| counters.ambiguous_times > 0);
        let ambiguous = ambiguous.map(|(source, counters)| {
            format!(
                "{source:?}: times in the hour that repeats when clocks go back: {}. Each was \
                 taken as the occurrence nearest to the times before it; an offset would settle it",
                counters.ambiguous_times
            )
        });
        of_nodes.chain(ambiguous).collect()
    }
}
