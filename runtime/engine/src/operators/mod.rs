//! The operations that nodes perform, one a file.

mod adoption;
mod call;
mod context;
mod diagnosis;
mod discards;
mod expiry;
mod guest;
mod key;
mod latest;
mod order;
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

pub(crate) use adoption::adopted_key;
pub(crate) use context::{Context, Failed};
pub(crate) use source::event_time;

use crate::batch::Batch;
use crate::function::Crash;
use crate::plan::{Node, Operation};
use crate::state::StateError;
use crate::state::space::Space;
use crate::task::{Output, Progress, Setup};
use crate::time::Time;
use crate::wire::Malformed;

/// Why a piece of work ended early.
#[derive(Debug)]
pub(crate) enum Stop {
    /// The operator will be asked again, for one record at a time. It must therefore have changed
    /// and given nothing for the records of the call that crashed.
    Crash(Crash),
    State(StateError),
}

impl From<StateError> for Stop {
    fn from(error: StateError) -> Stop {
        Stop::State(error)
    }
}

impl From<Malformed> for Stop {
    fn from(error: Malformed) -> Stop {
        Stop::State(error.into())
    }
}

/// An operator keeps what it must remember in the context's state, and puts its records in
/// [`Context::given`]. It is advanced to a record's watermark before it receives that record.
pub(crate) trait Operator {
    /// Handles the first records of `input`, at least one, and returns how many. It stops before a
    /// record that must wait for due work. If it handles all, it may take the batch.
    fn receive(&mut self, input: &mut Batch, cx: &mut Context<'_>) -> Result<usize, Stop>;

    /// Does about [`Context::limit`] items of the work that is due, and returns how many it did.
    fn advance(&mut self, _: Progress, _: &mut Context<'_>) -> Result<usize, Stop> {
        Ok(0)
    }

    /// How far its output has come, when nothing is due.
    fn outgoing(&self, incoming: Progress, _: &Context<'_>) -> Progress {
        incoming
    }

    /// Takes a step towards having nothing of `key`, and returns whether it is there.
    fn forget(&mut self, _key: &[u8], _watermark: Time, _: &mut Context<'_>) -> Result<bool, Stop> {
        Ok(true)
    }

    /// When, by the wall clock, it next has work.
    fn deadline(&self) -> Option<Time> {
        None
    }

    fn before_commit(&mut self, _outgoing: Progress, _: &mut Output) {}
}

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
        operation => matches!(operation, Operation::Latest { .. } | Operation::TableJoin { .. }),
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
            Box::new(source::Source { space, index: source, needs_time })
        }
        Operation::Inbox { .. } => Box::new(PassOn),
        Operation::Send { id, stage, inbox, broadcast } => Box::new(send::Send::new(
            (id, task),
            (stage, inbox),
            setup.task_counts[stage],
            broadcast,
        )),
        Operation::Sink { sink } => {
            Box::new(sink::Sink { index: sink, max_bytes: setup.sink_bytes[sink] })
        }
        Operation::Call { call, table, .. } => {
            let tables = if table { outputs_read(nodes, index) } else { Vec::new() };
            Box::new(call::Caller { call, tables })
        }
        Operation::Key(check) => Box::new(key::Key { check, spelling: setup.plan.keys.spelling }),
        Operation::Order { table_sides, ranked_sides } => {
            Box::new(order::Order { space, table_sides, ranked_sides })
        }
        Operation::Latest { sides } => {
            Box::new(latest::Latest::new(space, sides, setup.plan.pipeline.delete_retention))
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
