//! The operations that nodes perform, one a file.

mod adoption;
mod call;
mod context;
mod diagnosis;
mod discards;
mod expiry;
mod foreign_key;
mod guest;
mod key;
mod latest;
mod operator;
mod order;
mod partial;
mod prefold;
mod process;
mod row_guard;
mod schedule;
mod send;
mod sink;
mod source;
mod stream_join;
mod table;
mod window;

use std::collections::BTreeSet;

use brooklet_formats::Decoder;
use brooklet_plan::{Node, Operation};
use brooklet_record::batch::Batch;

use crate::Setup;
use crate::repartition::Route;
use crate::state::space::Space;

pub(crate) use adoption::adopted_key;
pub(crate) use context::{Context, Failed};
pub(crate) use latest::merge_horizons;
pub(crate) use operator::{Operator, Stop};
pub(crate) use row_guard::is_latest_row;
pub(crate) use source::event_times;
pub(crate) use window::change_entry;

/// An inbox's records are ready as they are.
struct PassOn;

impl Operator for PassOn {
    fn receive(&mut self, input: &mut Batch, cx: &mut Context<'_>) -> Result<usize, Stop> {
        Ok(cx.pass_on(input))
    }
}

/// The outputs of a node that later nodes take, and always the unnamed one.
fn outputs_read(nodes: &[Node], index: usize) -> Vec<u16> {
    let inputs = nodes.iter().flat_map(|node| &node.inputs).filter(|input| input.node == index);
    let outputs: BTreeSet<u16> = inputs.map(|input| input.output).chain([0]).collect();
    outputs.into_iter().collect()
}

/// The sinks that take a node's rows as a table, through no other state.
fn table_sinks(nodes: &[Node], index: usize) -> Vec<usize> {
    let gives_rows = match &nodes[index].operation {
        Operation::Aggregate(aggregation) => aggregation.window.is_none(),
        operation => matches!(
            operation,
            Operation::Latest { .. }
                | Operation::TableJoin { .. }
                | Operation::ForeignKeyJoin { .. }
        ),
    };
    let (mut reached, mut sinks) = (Vec::from_iter(gives_rows.then_some(index)), Vec::new());
    for (position, node) in nodes.iter().enumerate() {
        if node.inputs.iter().any(|input| reached.contains(&input.node)) {
            match node.operation {
                Operation::Call { table: true, .. } | Operation::Key(_) => reached.push(position),
                Operation::Sink { sink } => sinks.push(sink),
                _ => {}
            }
        }
    }
    sinks
}

pub(crate) fn build(nodes: &[Node], index: usize, setup: &Setup, task: u32) -> Box<dyn Operator> {
    let node = &nodes[index];
    let space = Space::named(&node.name);
    let expires = node.ttl.is_some();
    let mut operator: Box<dyn Operator> = match node.operation.clone() {
        Operation::Source { source, needs_time } => {
            let formats = &setup.plan.pipeline.sources[source].formats;
            let decoder = (!formats.is_plain()).then(|| Decoder::new(formats, &setup.payloads));
            Box::new(source::Source { space, index: source, needs_time, decoder })
        }
        Operation::ApplyEvents { source } => Box::new(source::ApplyEvents { space, source }),
        Operation::KeyChanges { source } => {
            Box::new(source::KeyChanges { space, source, next_expiry: None })
        }
        Operation::Inbox { .. } => Box::new(PassOn),
        Operation::Send { id, stage, inbox, broadcast, folds_for } => {
            let route = Route { inbox: Space(inbox), sender: id };
            let mut receivers = setup.plan.stages[stage].nodes.iter();
            let has_truncates = receivers.any(|it| {
                it.step == node.step && matches!(it.operation, Operation::ApplyEvents { .. })
            });
            let prefold = folds_for.map(|aggregation| prefold::Prefold::new(aggregation.window));
            Box::new(send::Send { route, task, stage, broadcast, has_truncates, prefold })
        }
        Operation::Sink { sink } => Box::new(sink::Sink { index: sink }),
        Operation::Call { call, table, .. } => {
            let tables = if table { outputs_read(nodes, index) } else { Vec::new() };
            Box::new(call::Caller { call, tables })
        }
        Operation::Key(check) => Box::new(key::Key { check, spelling: setup.plan.keys.spelling }),
        Operation::Order { table_sides, ranked_sides } => {
            Box::new(order::Order { space, table_sides, ranked_sides })
        }
        Operation::Latest { sides, ordered_sides } => {
            let retention = setup.plan.pipeline.delete_retention;
            Box::new(latest::Latest::new(space, (sides, ordered_sides), retention))
        }
        Operation::Changes => Box::new(table::Changes { space }),
        Operation::Aggregate(aggregation) => {
            Box::new(window::Aggregate::new(space, aggregation, expires))
        }
        Operation::StreamJoin { kind, before, after } => {
            Box::new(stream_join::StreamJoin::new(space, kind, before, after))
        }
        Operation::Lookup { kind, broadcast } => Box::new(table::Lookup { space, kind, broadcast }),
        Operation::TableJoin { kind } => Box::new(table::TableJoin { space, kind }),
        Operation::Refer { field } => Box::new(foreign_key::Refer { space, field }),
        Operation::Referrers => Box::new(foreign_key::Referrers { space }),
        Operation::ForeignKeyJoin { kind } => Box::new(foreign_key::Join { space, kind }),
        Operation::Process { .. } => Box::new(process::Process::new(space, expires)),
    };
    if let Some(ttl) = node.ttl {
        operator = Box::new(expiry::Expiring { operator, space, ttl });
    }
    if let Some(parts) = node.joined_parts {
        let sinks = table_sinks(nodes, index);
        operator = Box::new(adoption::Adopting { operator, space, parts, sinks, is_listed: false });
    }
    if let Some(guard) = node.row_guard.clone() {
        operator = Box::new(row_guard::Guarded { operator, space, guard, may_have_marks: None });
    }
    operator
}
