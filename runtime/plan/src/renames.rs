//! Which of an earlier revision's sources, steps and sinks each of a later one's goes on from.
//!
//! That is the one which its `was` names, or else the one of its own name. A plan remembers the
//! names that each has had, so going back to an earlier file undoes a rename, and a `was` that has
//! been carried out may stay in the file. Names may be swapped or used again, so each also has an
//! identity, which a rollback goes by.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::definition::{FileLocation, Pipeline, Problems, Source, Subscription};
use crate::former_names::{FormerNames, Names, Pairs};
use crate::{Operation, Plan};

/// Only the names that change. One that is taken by something else is set aside as `NAME (before)`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Renames {
    steps: Pairs,
    sinks: Pairs,
}

#[derive(Clone, Copy)]
struct Named<'a> {
    name: &'a String,
    was: Option<&'a String>,
    location: &'a FileLocation,
}

/// Its sources, steps and sinks.
fn named(pipeline: &Pipeline) -> [Vec<Named<'_>>; 3] {
    let of = |name, was, location| Named { name, was, location };
    [
        pipeline.sources.iter().map(|it| of(&it.name, it.was.as_ref(), &it.location)).collect(),
        pipeline.steps.iter().map(|it| of(&it.name, it.was.as_ref(), &it.location)).collect(),
        pipeline.sinks.iter().map(|it| of(&it.name, it.was.as_ref(), &it.location)).collect(),
    ]
}

fn pair(earlier: &[Named<'_>], former: &Names, later: &[Named<'_>], known: &Pairs) -> Pairs {
    let was_called = |name, other| former.get(name).is_some_and(|names| names.contains(other));
    let earlier = BTreeSet::from_iter(earlier.iter().map(|it| it.name));
    let by_was = later
        .iter()
        .filter_map(|it| Some((it.was.filter(|was| !was_called(it.name, *was))?, it.name)));
    let by_name = later.iter().map(|it| (it.name, it.name));
    let undone = former.iter().flat_map(|(name, names)| names.iter().map(move |it| (name, it)));
    let mut open = BTreeSet::from_iter(later.iter().map(|it| it.name));
    let mut pairs = Pairs::new();
    for (from, to) in known.iter().chain(by_was).chain(by_name).chain(undone) {
        if earlier.contains(from) && !pairs.contains_key(from) && open.remove(to) {
            pairs.insert(from.clone(), to.clone());
        }
    }
    pairs
}

/// A source goes on only where it can keep some offsets. One that is merely called otherwise must
/// not read its topic a second time.
fn pair_sources(mut pairs: Pairs, earlier: &[Source], later: &[Source]) -> Pairs {
    let subscription = |sources: &[Source], name: &str| {
        sources.iter().find(|it| it.name == name).map(|it| it.subscription.clone())
    };
    pairs.retain(|from, to| match (subscription(earlier, from), subscription(later, to)) {
        (Some(Subscription::Topic(from)), Some(Subscription::Topic(to))) => from == to,
        _ => true,
    });
    for source in later {
        let is_left =
            |it: &&Source| !pairs.contains_key(&it.name) && it.subscription == source.subscription;
        if let [only] = Vec::from_iter(earlier.iter().filter(is_left))[..]
            && !pairs.values().any(|name| *name == source.name)
        {
            pairs.insert(only.name.clone(), source.name.clone());
        }
    }
    pairs
}

/// Of sources and steps, and of sinks. `known` are the identities that the later ones are to have.
fn pairs(earlier: &Plan, later: &Pipeline, known: Option<&FormerNames>) -> [Pairs; 2] {
    let (was, is, former) = (named(&earlier.pipeline), named(later), &earlier.former_names);
    let known = known.map(|known| former.same_as_in(known)).unwrap_or_default();
    let sources = pair(&was[0], &former.steps, &is[0], &known[0]);
    let mut steps = pair_sources(sources, &earlier.pipeline.sources, &later.sources);
    steps.extend(pair(&was[1], &former.steps, &is[1], &known[0]));
    [steps, pair(&was[2], &former.sinks, &is[2], &known[1])]
}

impl FormerNames {
    /// `restored` is of the revision that a rollback goes back to.
    pub(crate) fn of(
        pipeline: &Pipeline,
        earlier: Option<&Plan>,
        restored: Option<&FormerNames>,
    ) -> FormerNames {
        let [sources, steps, sinks] = named(pipeline);
        let all = [[sources, steps].concat(), sinks];
        let earlier_plans = earlier.map_or(0, |plan| plan.former_names.earlier_plans + 1);
        let [steps, sinks] = all.each_ref().map(|named| {
            let written =
                named.iter().filter_map(|it| Some((it.name.clone(), [it.was?.clone()].into())));
            Names::from_iter(written)
        });
        let identities = all.map(|named| {
            named.iter().map(|it| (it.name.clone(), (it.name.clone(), earlier_plans))).collect()
        });
        let mut former = FormerNames { steps, sinks, identities, earlier_plans };
        let Some(earlier) = earlier else { return former };
        let inherited = &earlier.former_names;
        let own = [(&mut former.steps, &inherited.steps), (&mut former.sinks, &inherited.sinks)];
        let pairs = pairs(earlier, pipeline, restored);
        for (kind, ((own, inherited_names), pairs)) in own.into_iter().zip(pairs).enumerate() {
            for (from, to) in pairs {
                let names = inherited_names.get(&from).into_iter().flatten().chain([&from]);
                own.entry(to.clone()).or_default().extend(names.filter(|it| **it != to).cloned());
                let identity = inherited.identities[kind].get(&from);
                former.identities[kind].extend(identity.map(|identity| (to, identity.clone())));
            }
            own.retain(|_, names| !names.is_empty());
        }
        former
    }
}

impl Renames {
    /// `restarted` sources go on from none.
    pub(crate) fn between(earlier: &Plan, later: &Plan, restarted: &BTreeSet<String>) -> Renames {
        let changes = |mut pairs: Pairs, earlier: &[Vec<Named<'_>>], later: &[Vec<Named<'_>>]| {
            for Named { name, .. } in earlier.concat() {
                if later.iter().flatten().any(|it| it.name == name) {
                    pairs.entry(name.clone()).or_insert_with(|| format!("{name} (before)"));
                }
            }
            pairs.retain(|from, to| from != to);
            pairs
        };
        let (was, is) = (named(&earlier.pipeline), named(&later.pipeline));
        let [mut steps, sinks] = pairs(earlier, &later.pipeline, Some(&later.former_names));
        steps.retain(|from, to| {
            earlier.source_named(from).is_none()
                || !(restarted.contains(from) || restarted.contains(to))
        });
        Renames {
            steps: changes(steps, &was[..2], &is[..2]),
            sinks: changes(sinks, &was[2..], &is[2..]),
        }
    }

    pub fn is_empty(&self) -> bool {
        *self == Renames::default()
    }

    /// The later name of a source or step.
    pub fn step<'a>(&'a self, name: &'a str) -> &'a str {
        self.steps.get(name).map_or(name, String::as_str)
    }

    fn sink<'a>(&'a self, name: &'a str) -> &'a str {
        self.sinks.get(name).map_or(name, String::as_str)
    }

    /// `rest` begins with a source or step, as `from` names it.
    fn reference(&self, rest: &str) -> String {
        let (name, rest) = rest.split_at(rest.find(['.', '/']).unwrap_or(rest.len()));
        format!("{}{rest}", self.step(name))
    }

    /// The later name of a node. Its role may name one of its step's inputs.
    pub fn node(&self, name: &str) -> String {
        let Some((owner, role)) = name.split_once('/') else { return self.step(name).into() };
        match (role, role.strip_prefix("from-"), role.strip_prefix("key/")) {
            ("sink", ..) => format!("{}/sink", self.sink(owner)),
            (_, Some(input), _) => format!("{}/from-{}", self.sink(owner), self.reference(input)),
            (_, _, Some(input)) => format!("{}/key/{}", self.step(owner), self.reference(input)),
            _ => format!("{}/{role}", self.step(owner)),
        }
    }

    /// `plan` under the later names, as far as a comparison of state looks.
    pub(crate) fn apply_to(&self, plan: &Plan) -> Plan {
        let mut plan = plan.clone();
        let Plan { pipeline, functions, stages, former_inputs, .. } = &mut plan;
        *former_inputs = std::mem::take(former_inputs)
            .into_iter()
            .map(|(node, it)| (self.node(&node), it))
            .collect();
        let sources = pipeline.sources.iter_mut().map(|it| &mut it.name);
        let steps = pipeline.steps.iter_mut().map(|it| &mut it.name);
        for name in sources.chain(steps).chain(functions.iter_mut().map(|it| &mut it.step)) {
            *name = self.step(name).into();
        }
        for node in stages.iter_mut().flat_map(|stage| &mut stage.nodes) {
            node.name = self.node(&node.name);
            node.step = match node.operation {
                Operation::Sink { .. } => self.sink(&node.step).into(),
                _ => self.node(&node.step),
            };
        }
        plan
    }
}

pub(crate) fn check_former_names(pipeline: &Pipeline, problems: &mut Problems) {
    for named in named(pipeline) {
        let mut heirs = BTreeMap::new();
        for Named { name, was, location } in named {
            if let Some((was, other)) = was.and_then(|was| Some((was, heirs.insert(was, name)?))) {
                let message = format!("{other:?} was {was:?} too, and only one can go on from it");
                location.report(problems, "was", message);
            }
        }
    }
}
