//! What becomes of one revision's offsets and state under the next.

use std::collections::{BTreeMap, BTreeSet};

use brooklet_record::text::{quote, suggest};

use crate::conflicts::Stateful;
use crate::definition::{JoinKind, Subscription};
use crate::lineage::Lineage;
use crate::state_kind::StateKind;
use crate::{Conflict, Operation, Plan, Renames, Unless};

#[derive(Clone, Debug)]
pub struct Succession {
    pub renames: Renames,
    /// Empty if the later plan can take over.
    pub conflicts: Vec<Conflict>,
    /// The state must be moved into another layout, whatever the number of tasks.
    pub reshapes: bool,
    /// Each source, and each step that has state or had some.
    pub parts: Vec<Part>,
    /// Each comes after those that it reads.
    pub newcomers: Vec<Newcomer>,
    /// The later name of each earlier node that goes on.
    kept: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    pub name: String,
    pub is_source: bool,
    /// Its name in the earlier plan, if it goes on from there.
    pub was: Option<String>,
    pub fate: Fate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Kept,
    New,
    Dropped,
}

/// A node with windows, or a join of streams, that begins while its sources have long been read.
#[derive(Clone, Debug)]
pub struct Newcomer {
    pub node: String,
    /// Those that go on.
    pub sources: BTreeSet<String>,
    /// The nodes with state that lie before it.
    pub upstream: BTreeSet<String>,
}

/// What must stay the same for a stage to go on in its topics.
#[derive(PartialEq)]
struct Shape<'a> {
    subscription: Option<&'a Subscription>,
    upstream: BTreeSet<&'a str>,
    inboxes: BTreeSet<&'a str>,
}

/// The two plans, under the later one's names.
struct Comparison<'a> {
    is: &'a Plan,
    was: &'a Plan,
    /// The steps that begin again with no state, or end.
    dropped: BTreeSet<&'a str>,
    /// By step. Its first nodes only prepare for its last, which users would recognise.
    changes: BTreeMap<&'a str, Conflict>,
    conflicts: BTreeSet<Conflict>,
    /// The nodes whose state is not carried on.
    lost: BTreeSet<&'a str>,
}

impl Plan {
    /// `dropped` names the sources and steps whose offsets or state the user gives up.
    pub fn succession(&self, earlier: &Plan, dropped: &BTreeSet<String>) -> Succession {
        let renames = Renames::between(earlier, self, dropped);
        let was = renames.apply_to(earlier);
        // A name that both plans have means the step which holds state under it now.
        let later_names = dropped.iter().map(|name| renames.step(name));
        let (changes, conflicts, lost) = Default::default();
        let mut comparison = Comparison {
            is: self,
            was: &was,
            dropped: later_names.collect(),
            changes,
            conflicts,
            lost,
        };
        let [is_stateful, was_stateful] = [self, &was].map(Plan::stateful_nodes);
        comparison.compare_sources();
        let has_moved = comparison.compare_state(&is_stateful, &was_stateful);

        let nodes = BTreeSet::from_iter(self.node_ids().map(|id| &self.node(id).name));
        let names = earlier.node_ids().map(|id| (&earlier.node(id).name, was.node(id)));
        let kept = names.filter(|(_, node)| {
            nodes.contains(&node.name)
                && !comparison.lost.contains(&*node.name)
                && !comparison.dropped.contains(node.owner())
        });
        let kept = BTreeMap::from_iter(kept.map(|(name, node)| (name.clone(), node.name.clone())));
        let carried = was_stateful.iter().map(|it| &*it.node.name);
        let carried = carried.filter(|name| kept.values().any(|kept| kept == name)).collect();
        let (newcomers, must_learn_start) = comparison.newcomers(&is_stateful, &carried);
        let reshapes = has_moved
            || must_learn_start
            || !renames.is_empty()
            || was_stateful.iter().any(|it| !carried.contains(&*it.node.name))
            || self.shapes() != was.shapes();
        let parts = comparison.parts(earlier, [&is_stateful, &was_stateful], &carried);
        Succession {
            conflicts: comparison.into_conflicts(),
            renames,
            reshapes,
            parts,
            newcomers,
            kept,
        }
    }

    /// Refuses a name among `dropped` that neither plan has.
    pub fn check_dropped(&self, earlier: &Plan, dropped: &BTreeSet<String>) -> Result<(), String> {
        let known = [self, earlier].into_iter().flat_map(|plan| {
            let sources = plan.pipeline.sources.iter().map(|it| &*it.name);
            sources.chain(plan.pipeline.steps.iter().map(|it| &*it.name))
        });
        let known = BTreeSet::from_iter(known);
        let Some(name) = dropped.iter().find(|name| !known.contains(name.as_str())) else {
            return Ok(());
        };
        let (shown, hint) = (quote(name.as_bytes()), suggest(name, known.iter().copied()));
        Err(format!("there is no source or step {shown} whose state to drop{hint}"))
    }

    fn has_step(&self, name: &str) -> bool {
        self.pipeline.steps.iter().any(|step| step.name == name)
    }

    fn shapes(&self) -> BTreeMap<&str, Shape<'_>> {
        let stages = self.stages.iter().enumerate().map(|(index, stage)| {
            let inboxes =
                stage.nodes.iter().filter(|node| matches!(node.operation, Operation::Inbox { .. }));
            let shape = Shape {
                subscription: self.source_of(index).map(|source| &source.subscription),
                upstream: stage.upstream().map(|it| &*self.stages[it].name).collect(),
                inboxes: inboxes.map(|node| &*node.name).collect(),
            };
            (stage.name.as_str(), shape)
        });
        stages.collect()
    }
}

impl Succession {
    /// The later name of an earlier node, unless its state is not carried on.
    pub fn successor_of(&self, node: &str) -> Option<&str> {
        self.kept.get(node).map(String::as_str)
    }

    /// The earlier name of a later source, or step with state, that goes on.
    pub fn predecessor_of(&self, name: &str) -> Option<&str> {
        self.parts.iter().filter(|part| part.name == name).find_map(|part| part.was.as_deref())
    }
}

impl<'a> Comparison<'a> {
    fn compare_sources(&mut self) {
        for source in &self.is.pipeline.sources {
            if self.was.source_named(&source.name).is_some_and(|was| was.end != source.end) {
                let reason = format!(
                    "source {:?} would have another \"end\", which is fixed when reading begins",
                    source.name
                );
                self.conflicts.insert(reason.into());
            }
            let earlier = self.was.source_named(&source.name);
            if source.applies_events() && earlier.is_some_and(|was| !was.applies_events()) {
                self.conflicts.insert(Conflict {
                    reason: format!(
                        "source {:?} would apply Debezium's events to a table whose earlier rows it \
                         has not kept",
                        source.name
                    ),
                    step: Some(source.name.clone()),
                    unless: Some(Unless::NothingRead(source.name.clone())),
                });
            }
        }
    }

    /// Returns whether some state would be in another stage.
    fn compare_state(&mut self, is: &[Stateful<'a>], was: &[Stateful<'a>]) -> bool {
        let lasting = &self.is.references() & &self.was.references();
        let mut has_moved = false;
        for earlier in was {
            let (name, step) = (&*earlier.node.name, earlier.node.owner());
            let namesakes = || is.iter().filter(|it| it.node.name == name);
            let later = namesakes().find(|it| it.stage == earlier.stage).or(namesakes().next());
            let stages = was.iter().filter(|it| it.node.name == name).map(|it| it.stage);
            has_moved |= !stages.eq(namesakes().map(|it| it.stage));
            let change = match later {
                None if self.is.has_step(step) => {
                    Some(format!("holds {}, which would be left behind", earlier.kind))
                }
                None => Some(format!(
                    "holds {}, which would be left behind; if it has been renamed, give it was = {step:?}",
                    earlier.kind
                )),
                Some(later) => later.change_from(earlier, &lasting),
            };
            self.lost.extend(change.as_ref().map(|_| name));
            if !earlier.is_bookkeeping() {
                let meaning = || later?.change_of_meaning(earlier);
                let repeated = || self.is.repeated_input(self.was, later?);
                let conflict = change
                    .map(|change| Conflict::at(step, change))
                    .or_else(repeated)
                    .or_else(meaning);
                self.changes.extend(conflict.map(|conflict| (step, conflict)));
                self.conflicts.extend(self.is.source_conflicts(self.was, earlier));
            }
        }
        for new in is.iter().filter(|it| was.iter().all(|was| was.node.name != it.node.name)) {
            if let Some(table) = new.tables().find(|name| self.was.gives_table(name)) {
                let change = format!(
                    "would lack the rows that the table {table:?} has had so far; a second source \
                     on its topic would give it all of them"
                );
                let step = new.node.owner();
                self.changes.entry(step).or_insert_with(|| Conflict::at(step, change));
            }
        }
        has_moved
    }

    /// Also whether one of them must know how far the input had been read when it began.
    fn newcomers(&self, is: &[Stateful<'_>], carried: &BTreeSet<&str>) -> (Vec<Newcomer>, bool) {
        let (mut newcomers, mut must_learn_start) = (Vec::new(), false);
        for state in is.iter().filter(|it| !carried.contains(&*it.node.name)) {
            let Lineage { mut sources, stateful: upstream, .. } = Lineage::of_all(&state.sides);
            sources.retain(|name| self.was.source_named(name).is_some());
            let could_mislead = match state.kind {
                _ if sources.is_empty() => continue,
                StateKind::Windows { .. } => true,
                StateKind::StreamJoin { kind, .. } => kind != JoinKind::Inner,
                _ => continue,
            };
            must_learn_start |= could_mislead;
            newcomers.push(Newcomer { node: state.node.name.clone(), sources, upstream });
        }
        (newcomers, must_learn_start)
    }

    fn parts(
        &self,
        earlier: &Plan,
        stateful: [&[Stateful<'_>]; 2],
        carried: &BTreeSet<&str>,
    ) -> Vec<Part> {
        let holders = |nodes: &'_ [Stateful<'_>], only_carried: bool| {
            let nodes = nodes.iter().filter(|it| !it.is_bookkeeping());
            let nodes = nodes.filter(|it| !only_carried || carried.contains(&*it.node.name));
            BTreeSet::from_iter(nodes.map(|it| it.node.owner().to_owned()))
        };
        let ([holds, held], keeps) =
            (stateful.map(|it| holders(it, false)), holders(stateful[1], true));
        let names = |plan: &Plan| {
            let sources = plan.pipeline.sources.iter().map(|it| (true, it.name.clone()));
            let steps = plan.pipeline.steps.iter().map(|it| (false, it.name.clone()));
            Vec::from_iter(sources.chain(steps))
        };
        let (mut parts, later) = (Vec::new(), names(self.is));
        for ((is_source, own), (_, name)) in names(earlier).into_iter().zip(names(self.was)) {
            let goes_on = later.contains(&(is_source, name.clone()));
            if goes_on && (is_source || keeps.contains(&name)) {
                parts.push(Part { name, is_source, was: Some(own), fate: Fate::Kept });
            } else if is_source || held.contains(&name) {
                parts.push(Part { name: own, is_source, was: None, fate: Fate::Dropped });
            }
        }
        for (is_source, name) in later {
            let is_kept = parts.iter().any(|part| part.name == name && part.fate == Fate::Kept);
            if !is_kept && (is_source || holds.contains(&name)) {
                parts.push(Part { name, is_source, was: None, fate: Fate::New });
            }
        }
        parts
    }

    fn into_conflicts(self) -> Vec<Conflict> {
        let conflicts = self.conflicts.into_iter().chain(self.changes.into_values());
        let standing = conflicts
            .filter(|it| it.step.as_deref().is_none_or(|step| !self.dropped.contains(step)));
        // Users know a step that has been set aside by the name that it had.
        let by_own_name = |step: String| step.split(' ').next().unwrap_or_default().to_owned();
        standing.map(|it| Conflict { step: it.step.map(by_own_name), ..it }).collect()
    }
}
