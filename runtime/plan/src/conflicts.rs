//! Whether one revision can go on with another's offsets and state.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};

use crate::definition::{Action, Source, Subscription, Window};
use crate::lineage::{Lineage, NodeId};
use crate::state_kind::StateKind;
use crate::{Aggregation, Kind, Node, Operation, Plan};

/// One reason why a plan would orphan or misread what its predecessor has stored.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Conflict {
    pub reason: String,
    /// It is about how this source reads its records, and is void if it could never read one.
    pub source: Option<String>,
}

impl From<String> for Conflict {
    fn from(reason: String) -> Conflict {
        Conflict { reason, source: None }
    }
}

/// What a stage reads.
#[derive(PartialEq)]
struct StageInputs<'a> {
    subscription: Option<&'a Subscription>,
    upstream: Vec<&'a str>,
}

/// A node that remembers records.
struct Stateful<'a> {
    node: &'a Node,
    kind: StateKind<'a>,
    sides: BTreeMap<u16, Lineage>,
}

impl Plan {
    /// Empty if this plan can take over from `earlier`.
    pub fn conflicts_with(&self, earlier: &Plan) -> Vec<Conflict> {
        let [is, was] = [self, earlier].map(Plan::stage_inputs);
        if is != was {
            let [is, was] = [is, was].map(|stages| {
                list(stages.iter().map(|(name, reads)| format!("{name:?} (reading {reads})")), ", ")
            });
            return vec![format!("the stages would change from {was} to {is}").into()];
        }
        let mut conflicts = BTreeSet::new();
        if self.pipeline.tasks != earlier.pipeline.tasks {
            conflicts
                .insert("\"tasks\" would change, and state is divided by it".to_owned().into());
        }
        for source in &self.pipeline.sources {
            if earlier.source_named(&source.name).is_some_and(|(_, was)| was.end != source.end) {
                let reason = format!(
                    "source {:?} would have another \"end\", which is fixed when reading begins",
                    source.name
                );
                conflicts.insert(reason.into());
            }
        }
        let [is, was] = [self, earlier].map(Plan::stateful_nodes);
        let lasting = &self.references() & &earlier.references();
        let mut by_step = BTreeMap::new();
        for (location, was) in &was {
            let change = match is.get(location) {
                None => Some(format!("holds {}, which would be left behind", was.kind)),
                Some(is) => is.change_from(was, &lasting),
            };
            // A step's first nodes only prepare for its last, which users would recognise.
            by_step.extend(change.map(|change| (&was.node.step, change)));
            conflicts.extend(self.source_conflicts(earlier, was));
        }
        for (_, new) in is.iter().filter(|(location, _)| !was.contains_key(location)) {
            if let Some(table) = new.tables().find(|name| earlier.gives_table(name)) {
                let change = format!("would lack the rows that the table {table:?} has had so far");
                by_step.entry(&new.node.step).or_insert(change);
            }
        }
        let of_steps = by_step.into_iter().map(|(step, change)| format!("step {step:?} {change}"));
        conflicts.into_iter().chain(of_steps.map(Conflict::from)).collect()
    }

    fn stage_inputs(&self) -> BTreeMap<&str, StageInputs<'_>> {
        let stages = self.stages.iter().enumerate().map(|(index, stage)| {
            let mut upstream: Vec<_> = stage.upstream().map(|it| &*self.stages[it].name).collect();
            upstream.sort_unstable();
            let subscription = self.source_of(index).map(|source| &source.subscription);
            (stage.name.as_str(), StageInputs { subscription, upstream })
        });
        stages.collect()
    }

    /// By the names of its stage and itself.
    fn stateful_nodes(&self) -> BTreeMap<(&str, &str), Stateful<'_>> {
        let stateful = |id: NodeId| {
            let node = self.node(id);
            let state =
                Stateful { node, kind: node.operation.state_kind()?, sides: self.lineage(id) };
            Some(((&*self.stages[id.0].name, &*node.name), state))
        };
        self.node_ids().filter_map(stateful).collect()
    }

    fn source_named(&self, name: &str) -> Option<(usize, &Source)> {
        self.pipeline.sources.iter().enumerate().find(|(_, source)| source.name == name)
    }

    /// Whether a source or step is where a table begins.
    fn gives_table(&self, name: &str) -> bool {
        let step = self.pipeline.steps.iter().find(|step| step.name == name);
        self.source_named(name).is_some_and(|(_, source)| source.table)
            || step.is_some_and(|step| match step.action {
                Some(Action::Call(kind, _)) => kind == Kind::Aggregate && step.window.is_none(),
                _ => true,
            })
    }

    /// Changes to the sources behind `state` that would give it records of another meaning.
    fn source_conflicts(&self, earlier: &Plan, state: &Stateful<'_>) -> Vec<Conflict> {
        let names: BTreeSet<_> = state.sides.values().flat_map(|side| &side.sources).collect();
        let is_timed = state.kind.depends_on_time() || state.node.ttl.is_some();
        let orders_sources = matches!(state.kind, StateKind::Held { .. }) && names.len() > 1;
        let conflict = |name: &&String| {
            let ((position, is), (earlier_position, was)) =
                self.source_named(name).zip(earlier.source_named(name))?;
            let change = match () {
                () if is.value != was.value => "another \"value\", and so other payloads",
                () if is_timed && is.time != was.time => "another \"time\"",
                () if is_timed && is.time_reader.contradicts(&was.time_reader) => {
                    "a \"time_format\" or \"time_zone\" that reads the same text as another time"
                }
                () if orders_sources && position != earlier_position => {
                    "another place among the sources, which decides ties"
                }
                () => return None,
            };
            let step = &state.node.step;
            let reason = format!(
                "source {name:?} would have {change}, while step {step:?} holds its earlier records"
            );
            Some(Conflict { reason, source: Some(is.name.clone()) })
        };
        names.iter().filter_map(conflict).collect()
    }
}

impl Stateful<'_> {
    /// Worded to follow the step's name. `lasting` are the references that both plans have.
    fn change_from(&self, was: &Stateful<'_>, lasting: &BTreeSet<String>) -> Option<String> {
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
        let (mut lost, mut gained) = (BTreeSet::new(), BTreeSet::new());
        for (side, was) in &was.sides {
            let Some(is) = self.sides.get(side) else {
                return Some(format!("would lose its input from {}", quoted(&was.sources)));
            };
            if is.sources != was.sources {
                return Some(rewired(&was.sources, &is.sources));
            }
            if is.keys != was.keys {
                let [is, was] = [is, was].map(|side| list(&side.keys, " and "));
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

    /// What lies before the sides that it keeps as tables.
    fn tables(&self) -> impl Iterator<Item = &String> {
        let sides = self.kind.table_sides().iter().filter_map(|side| self.sides.get(side));
        sides.flat_map(|side| &side.references)
    }
}

fn rewired(from: &BTreeSet<String>, to: &BTreeSet<String>) -> String {
    format!(
        "holds records of {}, and would take those of {} in their place",
        quoted(from),
        quoted(to)
    )
}

fn quoted(names: &BTreeSet<String>) -> String {
    list(names.iter().map(|name| format!("{name:?}")), " and ")
}

fn list(items: impl IntoIterator<Item = impl Display>, between: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(between)
}

impl Display for StageInputs<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let topics = self.subscription.map(Subscription::as_str);
        f.write_str(&list(self.upstream.iter().copied().chain(topics), " and "))
    }
}
