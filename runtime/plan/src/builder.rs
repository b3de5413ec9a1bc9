//! Walks a pipeline from its sources to its sinks, adding nodes and stages.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use brooklet_record::fields::TimeReader;
use brooklet_record::text::{quote, suggest};
use brooklet_record::time::Span;

use crate::definition::{
    Draft, FileLocation, FunctionName, OnError, Pipeline, Problems, Source, Start, Step,
    Subscription, Window,
};
use crate::flow::{Arrival, Flow, KeyShape, Meaning, Outlet};
use crate::loading::{self, LookupInputs};
use crate::renames::check_former_names;
use crate::{
    Call, FunctionInfo, FunctionUse, Heritage, Input, Kind, Node, Operation, Plan, RowGuard, Stage,
    Ttl, id_of,
};

pub(crate) struct Builder<'a> {
    pub(crate) pipeline: &'a Pipeline,
    pub(crate) registry: &'a mut dyn Registry,
    pub(crate) heritage: &'a Heritage,
    pub(crate) lookups: Vec<LookupInputs>,
    pub(crate) problems: Problems,
    pub(crate) functions: Vec<FunctionUse>,
    pub(crate) stages: Vec<Stage>,
    /// What each source and step gives; none where a mistake has been reported.
    flows: BTreeMap<&'a str, Option<Flow>>,
    /// The re-keyed flows that several steps take, by the step that re-keys each.
    pub(crate) shared: BTreeMap<&'a str, Flow>,
    /// Functions are not asked to check their parameters.
    is_rehearsal: bool,
}

/// The source, step or sink that nodes are being added for.
#[derive(Clone, Copy)]
pub(crate) struct Owner<'a> {
    pub(crate) name: &'a str,
    pub(crate) location: &'a FileLocation,
    pub(crate) on_error: Option<OnError>,
    pub(crate) ttl: Option<Span>,
}

impl<'a> From<&'a Step> for Owner<'a> {
    fn from(step: &'a Step) -> Owner<'a> {
        Owner { name: &step.name, location: &step.location, on_error: step.on_error, ttl: step.ttl }
    }
}

impl<'a> From<&'a Source> for Owner<'a> {
    fn from(source: &'a Source) -> Owner<'a> {
        Owner { name: &source.name, location: &source.location, on_error: None, ttl: None }
    }
}

/// Without a heritage, the plan begins with no state.
pub(crate) fn build(
    draft: Draft,
    registry: &mut dyn Registry,
    heritage: Option<&Heritage>,
) -> Result<Plan, Problems> {
    let Draft { pipeline, problems } = draft;
    let no_heritage = Heritage::default();
    let (is_first, heritage) = (heritage.is_none(), heritage.unwrap_or(&no_heritage));
    // Which sources need an in-place stage shows only once all steps are planned.
    let mut rehearsal = Builder::new(&pipeline, registry, heritage, Problems::default());
    rehearsal.is_rehearsal = true;
    rehearsal.walk(&BTreeSet::new());
    let trusting = rehearsal.stages.iter().filter(|stage| stage.trusts_partitions);
    let in_place = trusting.filter_map(|stage| stage.source).filter(|_| !heritage.is_unplanned);
    let in_place = in_place.collect();

    let mut builder = Builder::new(&pipeline, registry, heritage, problems);
    if is_first {
        builder.check_starts();
    }
    check_former_names(builder.pipeline, &mut builder.problems);
    builder.walk(&in_place);
    builder.check_spaces();
    let Builder { problems, functions, mut stages, lookups, .. } = builder;
    if !problems.is_empty() {
        return Err(problems);
    }
    loading::set_waits(&mut stages, &lookups);
    let (former_names, former_inputs) = Default::default();
    let mut plan =
        Plan { pipeline, functions, stages, keys: heritage.keys, former_names, former_inputs };
    plan.inherit(heritage);
    Ok(plan)
}

/// The source or step in `NAME` or `NAME.OUTPUT`.
pub(crate) fn producer(reference: &str) -> &str {
    reference.split_once('.').map_or(reference, |(name, _)| name)
}

impl<'a> Builder<'a> {
    fn new(
        pipeline: &'a Pipeline,
        registry: &'a mut dyn Registry,
        heritage: &'a Heritage,
        problems: Problems,
    ) -> Builder<'a> {
        let (functions, stages, lookups, flows, shared, is_rehearsal) = Default::default();
        Builder {
            pipeline,
            registry,
            heritage,
            lookups,
            problems,
            functions,
            stages,
            flows,
            shared,
            is_rehearsal,
        }
    }

    /// `in_place` are the sources whose records go on in a stage of that kind.
    fn walk(&mut self, in_place: &BTreeSet<usize>) {
        let sources = &self.pipeline.sources;
        let flows = Vec::from_iter((0..sources.len()).map(|index| self.source(index)));
        for (index, (source, flow)) in sources.iter().zip(flows).enumerate() {
            let flow = flow.map(|flow| match in_place.contains(&index) {
                _ if source.keeps_envelopes() => self.follow_changes(index, flow),
                true => {
                    let flow = self.end_step(flow);
                    self.send_to_owners(source, flow)
                }
                false => self.end_step(flow),
            });
            self.flows.insert(&source.name, flow);
        }
        self.steps();
        (0..self.pipeline.sinks.len()).for_each(|sink| drop(self.sink(sink)));
    }

    pub(crate) fn refuse<T>(
        &mut self,
        owner: Owner<'_>,
        key: &str,
        message: impl Display,
    ) -> Option<T> {
        owner.location.report(&mut self.problems, key, message);
        None
    }

    fn source(&mut self, index: usize) -> Option<Flow> {
        let source = &self.pipeline.sources[index];
        let owner = Owner::from(source);
        let stage = self.add_stage(&source.name, Some(index), false);
        let mut keeps_key = source.key.is_none();
        let mut inputs = Vec::new();
        if let Some(name) = &source.decode {
            let function =
                self.function(owner, "decode", Kind::Map, name, &source.params, Vec::new())?;
            keeps_key &= !self.functions[function].info.changes_keys;
            let operation = Operation::Call { function, call: Call::Decode, table: false };
            inputs.push(self.add_node(owner, "decode", stage, operation, Vec::new()).input);
        }
        let operation = Operation::Source { source: index, needs_time: false };
        let one_topic = matches!(source.subscription, Subscription::Topic(_));
        let outlets = vec![self.add_node(owner, "source", stage, operation, inputs)];
        if source.table && one_topic && keeps_key && !source.applies_events() {
            let nodes = self.stages[stage].nodes.iter_mut();
            nodes.for_each(|node| node.row_guard = Some(RowGuard::Drops));
        }
        Some(Flow {
            outlets,
            meaning: if source.table { Meaning::Table } else { Meaning::Stream },
            partitioned: one_topic && keeps_key,
            key_shape: KeyShape::of(source),
            arrival: Arrival::ByPartition,
            placed_in: Vec::from_iter(keeps_key.then_some(stage)),
            broadcast: source.broadcast,
            grace: source.grace,
            clocks: [index].into(),
            ..Flow::default()
        })
    }

    /// A start is Kafka's time, so there is no `time_format` to say that a number is seconds.
    fn check_starts(&mut self) {
        for source in &self.pipeline.sources {
            if let Start::At(time) = source.start
                && TimeReader::default().read(time.0.to_string().as_bytes()).is_err()
            {
                let message = format!(
                    "start: {} would be {time}; write epoch milliseconds or an RFC 3339 time",
                    time.0
                );
                source.location.report(&mut self.problems, "start", message);
            }
        }
    }

    /// Plans each step once all that it reads are planned.
    fn steps(&mut self) {
        let mut waiting: Vec<&Step> = Vec::new();
        for step in &self.pipeline.steps {
            if self.flows.contains_key(step.name.as_str()) {
                self.refuse::<()>(
                    step.into(),
                    "",
                    "a source has the same name; rename one of them",
                );
            } else {
                waiting.push(step);
            }
        }
        while !waiting.is_empty() {
            let names: BTreeSet<&str> = waiting.iter().map(|step| step.name.as_str()).collect();
            let blocker = |step: &'a Step| {
                step.from
                    .iter()
                    .chain(&step.with)
                    .map(|from| producer(from))
                    .find(|from| names.contains(from))
            };
            let ready: Vec<&Step> =
                waiting.extract_if(.., |step| blocker(step).is_none()).collect();
            if ready.is_empty() {
                for step in waiting.drain(..) {
                    let from = blocker(step).unwrap_or_default();
                    let message = format!(
                        "it reads {from:?}, which depends on a circle of steps; break the circle"
                    );
                    self.refuse::<()>(step.into(), "from", message);
                    self.flows.insert(&step.name, None);
                }
            }
            for step in ready {
                let flow = self.step(step).map(|flow| self.end_step(flow));
                self.flows.insert(&step.name, flow);
            }
        }
    }

    pub(crate) fn end_step(&mut self, flow: Flow) -> Flow {
        for outlet in &flow.outlets {
            self.stages[outlet.stage].nodes[outlet.input.node].ends_step = true;
        }
        flow
    }

    /// The flows that `references` name, or none if any is wrong. Each is reported.
    pub(crate) fn inputs(
        &mut self,
        owner: Owner<'_>,
        key: &str,
        references: &[String],
    ) -> Option<Vec<Flow>> {
        let flows: Vec<_> =
            references.iter().map(|reference| self.input(owner, key, reference)).collect();
        if references.iter().collect::<BTreeSet<_>>().len() < references.len() {
            return self.refuse(
                owner,
                key,
                format!("{key:?} names an input twice, which would double its records"),
            );
        }
        flows.into_iter().collect::<Option<Vec<_>>>().filter(|flows| !flows.is_empty())
    }

    fn input(&mut self, owner: Owner<'_>, key: &str, reference: &str) -> Option<Flow> {
        let name = producer(reference);
        let Some(flow) = self.flows.get(name) else {
            let sources = self.pipeline.sources.iter().map(|source| source.name.as_str());
            let known = sources.chain(self.pipeline.steps.iter().map(|step| step.name.as_str()));
            let hint = suggest(name, known.filter(|known| *known != owner.name));
            return self.refuse(
                owner,
                key,
                format!("there is no source or step {}{hint}", quote(name.as_bytes())),
            );
        };
        let mut flow = flow.clone()?;
        if let Some((_, output)) = reference.split_once('.') {
            let is_step = self.pipeline.steps.iter().any(|step| step.name == name);
            let function = self.functions.iter().find(|function| is_step && function.step == name);
            let outputs = function.map_or(&[][..], |function| &function.info.outputs);
            let Some(index) = outputs.iter().position(|declared| declared == output) else {
                let hint = suggest(output, outputs.iter().map(String::as_str));
                return self.refuse(
                    owner,
                    key,
                    format!("{name:?} has no output {}{hint}", quote(output.as_bytes())),
                );
            };
            flow.outlets.iter_mut().for_each(|outlet| outlet.input.output = index as u16 + 1);
        }
        Some(flow)
    }

    /// Resolves and configures a function, and returns its index in the plan.
    pub(crate) fn function(
        &mut self,
        owner: Owner<'_>,
        key: &str,
        kind: Kind,
        name: &FunctionName,
        params: &serde_json::Value,
        inputs: Vec<String>,
    ) -> Option<usize> {
        let info = match self.registry.function(name) {
            Ok(info) if info.kind == kind => info,
            Ok(info) => {
                let (is, wanted) = (info.kind.name(), kind.name());
                return self.refuse(
                    owner,
                    key,
                    format!("{name} is of the kind {is}, and {key:?} needs the kind {wanted}"),
                );
            }
            Err(problem) => return self.refuse(owner, key, problem),
        };
        let (step, params, limits) = (owner.name.into(), params.clone(), self.pipeline.limits);
        let function =
            FunctionUse { step, name: name.clone(), info, params, inputs, limits, sql: None };
        if !self.is_rehearsal
            && let Err(problem) = self.registry.configure(&function)
        {
            let key = if owner.location.has("params") { "params" } else { key };
            self.refuse::<()>(owner, key, format!("{name} {problem}"));
        }
        self.functions.push(function);
        Some(self.functions.len() - 1)
    }

    pub(crate) fn add_stage(
        &mut self,
        name: &str,
        source: Option<usize>,
        single_task: bool,
    ) -> usize {
        self.stages.push(Stage {
            name: name.into(),
            source,
            clock_peers: Vec::new(),
            waits_for: BTreeSet::new(),
            looks_up_in: BTreeSet::new(),
            trusts_partitions: false,
            is_in_place: false,
            follows: Vec::new(),
            single_task,
            routes_joined_tuples: false,
            nodes: Vec::new(),
        });
        self.stages.len() - 1
    }

    pub(crate) fn add_node(
        &mut self,
        owner: Owner<'_>,
        role: &str,
        stage: usize,
        operation: Operation,
        inputs: Vec<Input>,
    ) -> Outlet {
        let holds_watermark = inputs.is_empty() || inputs.iter().any(|input| input.holds_watermark);
        let name = format!("{}/{role}", owner.name);
        let expires =
            operation.state_kind().is_some() && !matches!(operation, Operation::Order { .. });
        let ttl = owner.ttl.map(|span| Ttl { span, stored: span });
        let nodes = &mut self.stages[stage].nodes;
        nodes.push(Node {
            name,
            step: owner.name.into(),
            ends_step: false,
            ttl: ttl.filter(|_| expires),
            row_guard: None,
            is_replicated: false,
            joined_parts: None,
            operation,
            inputs,
            on_error: owner.on_error.unwrap_or(self.pipeline.on_error),
        });
        Outlet {
            stage,
            input: Input { node: nodes.len() - 1, output: 0, side: None, holds_watermark },
        }
    }

    /// Puts a node after `flow` in every stage where it comes out. That is one stage if the flow
    /// is partitioned; a node that needs no key is simply repeated.
    pub(crate) fn then(
        &mut self,
        owner: Owner<'_>,
        role: &str,
        flow: Flow,
        operation: Operation,
    ) -> Flow {
        let may_fail = matches!(
            operation,
            Operation::Call { .. } | Operation::Key(_) | Operation::Sink { .. }
        );
        let is_guarded = may_fail && flow.meaning != Meaning::Stream && flow.partitioned;
        let add =
            |stage| self.add_node(owner, role, stage, operation.clone(), flow.inputs_in(stage));
        let flow = Flow { outlets: flow.stages().into_iter().map(add).collect(), ..flow };
        if is_guarded {
            self.guard(&flow, &RowGuard::Drops);
        }
        flow
    }

    /// Names are stored as 32-bit hashes. Two that agree are unlikely, and must not share state.
    fn check_spaces(&mut self) {
        let stages: Vec<&str> = self.stages.iter().map(|stage| stage.name.as_str()).collect();
        let nodes = self
            .stages
            .iter()
            .map(|stage| stage.nodes.iter().map(|node| node.name.as_str()).collect());
        for names in nodes.chain([stages]) {
            let mut seen = BTreeMap::new();
            for name in names {
                if let Some(other) = seen.insert(id_of(name), name) {
                    self.problems.add(
                        1,
                        format!(
                            "{other:?} and {name:?} would share their state; rename one of them"
                        ),
                    );
                }
            }
        }
    }
}

/// What the planner must ask about things outside the file. Errors are shown to the user.
pub trait Registry {
    /// What the function's module declares. The error is a whole sentence.
    fn function(&mut self, name: &FunctionName) -> Result<FunctionInfo, String>;

    /// Lets the function check its parameters. The error follows the function's name, as in
    /// `needs the parameter "field"`.
    fn configure(&mut self, function: &FunctionUse) -> Result<(), String>;

    /// A registered window. The error is a whole sentence.
    fn window(&mut self, name: &str) -> Result<Window, String>;
}

impl Plan {
    /// Checks a file against the functions and windows that it names.
    pub fn new(draft: Draft, registry: &mut dyn Registry) -> Result<Plan, Problems> {
        build(draft, registry, None)
    }

    /// The same for a revision that is to go on with an earlier one's state.
    pub fn succeeding(
        heritage: &Heritage,
        draft: Draft,
        registry: &mut dyn Registry,
    ) -> Result<Plan, Problems> {
        build(draft, registry, Some(heritage))
    }
}
