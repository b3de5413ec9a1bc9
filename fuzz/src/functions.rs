//! Functions that accept any bytes and give well-formed replies.

use brooklet_engine::function::{
    Accumulators, Crash, Event, Function, Groups, Outputs, Processed, Records, TimerChange,
    TimerKind,
};
use brooklet_plan::definition::{FunctionName, Window};
use brooklet_plan::{FunctionInfo, FunctionUse, Kind, Registry};
use brooklet_record::batch::Column;
use brooklet_record::time::{Span, Time};

/// A function's name is its kind. The module `plain` declares nothing more, and any other all it can.
pub struct Declarations;

impl Registry for Declarations {
    fn function(&mut self, name: &FunctionName) -> Result<FunctionInfo, String> {
        let kind = Kind::ALL.into_iter().find(|kind| kind.name() == name.function);
        let kind = kind.ok_or_else(|| format!("there is no function {name}"))?;
        let is_rich = name.module != "plain";
        let writes = is_rich && kind != Kind::Filter;
        Ok(FunctionInfo {
            name: name.function.clone(),
            kind,
            parameters: Vec::new(),
            outputs: if writes { vec!["other".into()] } else { Vec::new() },
            gives_many: writes || kind == Kind::Process,
            changes_keys: writes && kind != Kind::Aggregate,
            reads_metadata: is_rich,
            merges: is_rich && kind == Kind::Aggregate,
            retracts: is_rich && kind == Kind::Aggregate,
            state_parameters: Vec::new(),
            merges_in_any_order: false,
        })
    }

    fn configure(&mut self, _: &FunctionUse) -> Result<(), String> {
        Ok(())
    }

    fn window(&mut self, _: &str) -> Result<Window, String> {
        Ok(Window::Tumbling { size: Span::seconds(1), offset: Span::ZERO })
    }
}

/// Gives each record back, and keeps one constant as every accumulator and state.
pub struct Echo(pub Kind);

fn echo(records: Records<'_>) -> Outputs {
    let parents = (0..records.batch.len() as u32).collect();
    Outputs { parents, values: Some(records.batch.values().clone()), ..Outputs::default() }
}

fn constants(count: usize) -> Column {
    (0..count).map(|_| Some(&b"{}"[..])).collect()
}

impl Function for Echo {
    fn call_bytes(&self) -> usize {
        1 << 20
    }

    fn transform(&mut self, records: Records<'_>) -> Result<Outputs, Crash> {
        let outputs = echo(records);
        Ok(Outputs { values: outputs.values.filter(|_| self.0 != Kind::Filter), ..outputs })
    }

    fn fold(&mut self, held: &Column, _: Records<'_>, _: &Groups) -> Result<Accumulators, Crash> {
        Ok(Accumulators { accumulators: constants(held.len()), ..Accumulators::default() })
    }

    fn merge(&mut self, _: &Column, ends: &[u32]) -> Result<Accumulators, Crash> {
        Ok(Accumulators { accumulators: constants(ends.len()), ..Accumulators::default() })
    }

    fn finish(&mut self, records: Records<'_>) -> Result<Outputs, Crash> {
        Ok(echo(records))
    }

    fn join(&mut self, records: Records<'_>) -> Result<Outputs, Crash> {
        Ok(echo(records))
    }

    /// Each record sets a timer of each kind.
    fn process(
        &mut self,
        states: &Column,
        records: Records<'_>,
        events: &[Event],
        now: Time,
    ) -> Result<Processed, Crash> {
        let mut timers = Vec::new();
        for (row, (event, stamp)) in (0..).zip(events.iter().zip(records.batch.stamps())) {
            for (kind, from) in [(TimerKind::Event, stamp.time), (TimerKind::Wall, now)] {
                if event.timer.is_none() {
                    timers.push(TimerChange { row, kind, time: from + Span(5), set: true });
                }
            }
        }
        Ok(Processed {
            states: constants(states.len()),
            outputs: echo(records),
            timers,
            late: Vec::new(),
        })
    }
}
