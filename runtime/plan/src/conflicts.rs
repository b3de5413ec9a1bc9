//! Why a step could not go on with the state that it has in an earlier revision.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use brooklet_formats::Format;

use crate::definition::{Source, Start, Window};
use crate::lineage::{Lineage, NodeId};
use crate::state_kind::StateKind;
use crate::{Aggregation, FunctionUse, Kind, Node, Operation, Plan};

/// One reason why a plan would orphan or misread what its predecessor has stored.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Conflict {
    pub reason: String,
    /// The step whose state stands in the way. None where only a reset helps.
    pub step: Option<String>,
    pub unless: Option<Unless>,
}

/// What would make a conflict void, and only the running pipeline can tell.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unless {
    /// This source could never read a record.
    NothingRead(String),
    NothingHeld,
}

impl Conflict {
    /// `change` is worded to follow the step's name.
    pub(crate) fn at(step: &str, change: impl Display) -> Conflict {
        Conflict {
            reason: format!("step {step:?} {change}"),
            step: Some(step.into()),
            unless: None,
        }
    }
}

impl From<String> for Conflict {
    fn from(reason: String) -> Conflict {
        Conflict { reason, step: None, unless: None }
    }
}

/// A node that remembers records.
pub(crate) struct Stateful<'a> {
    pub(crate) node: &'a Node,
    pub(crate) stage: &'a str,
    pub(crate) kind: StateKind<'a>,
    pub(crate) sides: BTreeMap<u16, Lineage>,
    function: Option<&'a FunctionUse>,
}

impl Plan {
    /// In the order of their stages. A broadcast table's node comes once for each that has it.
    pub(crate) fn stateful_nodes(&self) -> Vec<Stateful<'_>> {
        let stateful = |id: NodeId| {
            let (node, stage) = (self.node(id), &*self.stages[id.0].name);
            let function = node.operation.function().map(|it| &self.functions[it]);
            let kind = node.operation.state_kind()?;
            Some(Stateful { node, stage, kind, sides: self.lineage(id), function })
        };
        self.node_ids().filter_map(stateful).collect()
    }

    pub(crate) fn source_named(&self, name: &str) -> Option<&Source> {
        self.pipeline.sources.iter().find(|source| source.name == name)
    }

    /// Whether a source or step is where a table begins.
    pub(crate) fn gives_table(&self, name: &str) -> bool {
        let step = self.pipeline.steps.iter().find(|step| step.name == name);
        self.source_named(name).is_some_and(|source| source.table)
            || step.is_some_and(|step| match step.call_kind() {
                Some(kind) => kind == Kind::Aggregate && step.window.is_none(),
                _ => true,
            })
    }

    fn sources_of<'a>(
        &'a self,
        state: &Stateful<'_>,
    ) -> impl Iterator<Item = &'a Source> + use<'a> {
        let names = Lineage::of_all(&state.sides).sources;
        self.pipeline.sources.iter().filter(move |source| names.contains(&source.name))
    }

    /// What [`Plan::former_inputs`] must be after `earlier`, which has this plan's names.
    pub(crate) fn inputs_lost_since(&self, earlier: &Plan) -> BTreeMap<String, BTreeSet<String>> {
        let mut lost = earlier.former_inputs.clone();
        for state in earlier.stateful_nodes() {
            let read = earlier.sources_of(&state).map(|it| it.subscription.as_str().to_owned());
            lost.entry(state.node.name.clone()).or_default().extend(read);
        }
        let still_lost = |state: Stateful<'_>| {
            let mut topics = lost.remove(&state.node.name)?;
            self.sources_of(&state).for_each(|it| _ = topics.remove(it.subscription.as_str()));
            (!topics.is_empty()).then(|| (state.node.name.clone(), topics))
        };
        self.stateful_nodes().into_iter().filter_map(still_lost).collect()
    }

    /// A new source that would give `state` records which it has had, as after a source's removal
    /// is rolled back.
    pub(crate) fn repeated_input(&self, earlier: &Plan, state: &Stateful<'_>) -> Option<Conflict> {
        let had = earlier.former_inputs.get(&state.node.name)?;
        let source = self.sources_of(state).find(|it| {
            earlier.source_named(&it.name).is_none()
                && it.start == Start::Earliest
                && had.contains(it.subscription.as_str())
        })?;
        let change = format!(
            "has had records of {:?}, which the source {:?} would read again; a later \"start\" \
             for that source keeps them from counting twice",
            source.subscription.as_str(),
            source.name
        );
        Some(Conflict::at(state.node.owner(), change))
    }

    /// Changes to the sources behind `state` that would give it records of another meaning.
    pub(crate) fn source_conflicts(&self, earlier: &Plan, state: &Stateful<'_>) -> Vec<Conflict> {
        let mut names = Lineage::of_all(&state.sides).sources;
        names.retain(|name| self.source_named(name).is_some());
        let rank = |plan: &Plan, name: &str| {
            let mut own = plan.pipeline.sources.iter().filter(|it| names.contains(&it.name));
            own.position(|source| source.name == name)
        };
        let is_timed = state.kind.depends_on_time() || state.node.ttl.is_some();
        let orders_sources = matches!(state.kind, StateKind::Held { .. });
        let is_decoded = |source: &Source| source.formats.key.format() != Format::Json;
        let conflict = |name: &String| {
            let (is, was) = self.source_named(name).zip(earlier.source_named(name))?;
            let change = match () {
                () if is.formats.is_debezium != was.formats.is_debezium => {
                    "another \"envelope\", and so other keys"
                }
                () if is.value != was.value => "another \"value\", and so other payloads",
                () if is.key.is_none() && is_decoded(is) != is_decoded(was) => {
                    "another \"key_format\", and so other keys"
                }
                () if is_timed && is.time != was.time => "another \"time\"",
                () if is_timed && is.time_reader.contradicts(&was.time_reader) => {
                    "a \"time_format\" or \"time_zone\" that reads the same text as another time"
                }
                () if orders_sources && rank(self, name) != rank(earlier, name) => {
                    "another place among the sources, which decides ties"
                }
                () => return None,
            };
            let step = state.node.owner();
            let reason = format!(
                "source {name:?} would have {change}, while step {step:?} holds its earlier records"
            );
            let unless = Some(Unless::NothingRead(name.clone()));
            Some(Conflict { reason, step: Some(step.into()), unless })
        };
        names.iter().filter_map(conflict).collect()
    }
}

impl Stateful<'_> {
    /// Worded to follow the step's name. `lasting` are the references that both plans have.
    pub(crate) fn change_from(
        &self,
        was: &Stateful<'_>,
        lasting: &BTreeSet<String>,
    ) -> Option<String> {
        if self.kind != was.kind {
            return Some(format!("would change from {} to {}", was.kind, self.kind));
        }
        if self.node.ttl.is_some() != was.node.ttl.is_some() {
            return Some(
                "would gain or lose its \"ttl\", by which all of its keys are kept".into(),
            );
        }
        if self.stops_updates_of(was) {
            let window =
                "would change \"emit\" to \"final\", and its open windows are laid out for updates";
            return Some(window.into());
        }
        // A process stores nothing by side, so its inputs may shift as one comes or goes.
        if self.kind == StateKind::Process && self.sides.len() != was.sides.len() {
            let [is, was] = [self, was].map(|it| [(0, Lineage::of_all(&it.sides))].into());
            return self.change_of_inputs(&is, &was, lasting);
        }
        self.change_of_inputs(&self.sides, &was.sides, lasting)
    }

    fn change_of_inputs(
        &self,
        is: &BTreeMap<u16, Lineage>,
        was: &BTreeMap<u16, Lineage>,
        lasting: &BTreeSet<String>,
    ) -> Option<String> {
        let (mut lost, mut gained) = (BTreeSet::new(), BTreeSet::new());
        for (side, was) in was {
            let Some(is) = is.get(side) else {
                return Some(format!("would lose its input from {}", quoted(&was.sources)));
            };
            // A stream may gain or lose a source, and with it that source's way to the key.
            let has_other_sources = is.sources != was.sources;
            if has_other_sources
                && (self.kind.takes_rows_on(*side) || !are_nested(&is.sources, &was.sources))
            {
                return Some(rewired(&was.sources, &is.sources));
            }
            if is.keys != was.keys && !(has_other_sources && are_nested(&is.keys, &was.keys)) {
                let [is, was] = [is, was].map(|side| list(&side.keys));
                return Some(format!("is keyed by {was}, and would be keyed by {is}"));
            }
            let [is_before, was_before] = [is, was].map(|side| &side.references & lasting);
            if self.kind.table_sides().contains(side) && is_before != was_before {
                return Some(rewired(&was_before, &is_before));
            }
            lost.extend(&(&was.references - &is.references) & lasting);
            gained.extend(&(&is.references - &was.references) & lasting);
        }
        // A step that is only put in, or only passed over, changes no more than new code does.
        (!lost.is_empty() && !gained.is_empty()).then(|| match lost == gained {
            true => format!("would have {} on another of its inputs", quoted(&lost)),
            false => rewired(&lost, &gained),
        })
    }

    /// Its function would make something else of the state that is there.
    pub(crate) fn change_of_meaning(&self, was: &Stateful<'_>) -> Option<Conflict> {
        let (is, was) = self.function.zip(was.function)?;
        let change = match (&is.sql, &was.sql) {
            (None, None) => change_of_parameter(is, was)?,
            (Some(is), Some(was)) if matches!(self.kind, StateKind::Totals { .. }) => {
                let new = is.aggregates.iter().find(|it| !was.aggregates.contains(it))?;
                format!("has no window, and its new {new} would lack the records so far")
            }
            (Some(_), Some(_)) => return None,
            _ => format!("holds the state of {}, which {} cannot read", was.name, is.name),
        };
        Some(Conflict {
            unless: Some(Unless::NothingHeld),
            ..Conflict::at(self.node.owner(), change)
        })
    }

    /// A sliding window caches merges that only updates keep fresh, and only a session's updates
    /// delete the sessions that have been given and were then merged away.
    fn stops_updates_of(&self, was: &Stateful<'_>) -> bool {
        let updates = |state: &Stateful<'_>| {
            matches!(
                state.node.operation,
                Operation::Aggregate(Aggregation {
                    window: Some(Window::Sliding { .. } | Window::Session { .. }),
                    updates: true,
                    ..
                })
            )
        };
        updates(was) && !updates(self)
    }

    /// Whether it only notes which partition last gave each key, for a sink or for rows in order.
    pub(crate) fn is_bookkeeping(&self) -> bool {
        matches!(&self.node.operation, Operation::Latest { sides, ordered_sides }
            if sides == ordered_sides || self.node.step.contains("/from-"))
    }

    /// What lies before the sides that it keeps as tables.
    pub(crate) fn tables(&self) -> impl Iterator<Item = &String> {
        let sides = self.kind.table_sides().iter().filter_map(|side| self.sides.get(side));
        sides.flat_map(|side| &side.references)
    }
}

/// One that decides what the state means, and has another value.
fn change_of_parameter(is: &FunctionUse, was: &FunctionUse) -> Option<String> {
    let mut marked = is.info.state_parameters.iter().chain(&was.info.state_parameters);
    // Another function may have no use for it.
    let is_shared = |name: &String| {
        is.name.function == was.name.function
            || [is, was].iter().all(|it| it.params.get(name).is_some())
    };
    let name = marked.find(|name| is.params[name] != was.params[name] && is_shared(name))?;
    let (is, was) = (&is.params[name], &was.params[name]);
    Some(format!("holds state for {name} = {was}, and would go on with {name} = {is}"))
}

fn are_nested<T: Ord>(one: &BTreeSet<T>, other: &BTreeSet<T>) -> bool {
    one.is_subset(other) || other.is_subset(one)
}

fn rewired(from: &BTreeSet<String>, to: &BTreeSet<String>) -> String {
    format!(
        "holds records of {}, and would take those of {} in their place",
        quoted(from),
        quoted(to)
    )
}

fn quoted(names: &BTreeSet<String>) -> String {
    list(names.iter().map(|name| format!("{name:?}")))
}

fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(" and ")
}
