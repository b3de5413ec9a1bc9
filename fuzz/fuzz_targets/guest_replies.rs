//! Whatever a function replies, the engine does not panic, and its state stays readable.
//!
//! The input picks a pipeline, and says how to spoil each reply of its otherwise honest functions.

#![no_main]

use std::sync::{Arc, Mutex};

use arbitrary::{Arbitrary, Unstructured};
use brooklet_engine::function::{
    Accumulators, Crash, Event, Failure, Function, Groups, Outputs, Processed, Records, TimerChange,
};
use brooklet_engine::local::{Local, Options};
use brooklet_engine::{Output, TaskError};
use brooklet_fuzz::functions::Echo;
use brooklet_fuzz::pipelines::{NOW, PLANS, records};
use brooklet_record::batch::Column;
use brooklet_record::time::{Span, Time};

/// The input that is left. Once it has run out, every choice is 0, which spoils nothing.
#[derive(Clone)]
struct Script(Arc<Mutex<std::vec::IntoIter<u8>>>);

impl Script {
    fn byte(&self) -> u8 {
        self.0.lock().expect("a panic ends the run").next().unwrap_or(0)
    }

    /// Small more often than not, as only small indexes get past the checks.
    fn number<T: for<'a> Arbitrary<'a> + From<u8>>(&self) -> T {
        match self.byte() {
            small @ ..128 => small.into(),
            _ => {
                let bytes = [(); 8].map(|()| self.byte());
                T::arbitrary(&mut Unstructured::new(&bytes)).expect("numbers need no more")
            }
        }
    }

    /// Often as long as `fitting`, for the same reason.
    fn list<T>(&self, fitting: usize, item: impl Fn(&Script) -> T) -> Vec<T> {
        let length = self.byte().checked_sub(192).map_or(fitting, usize::from);
        (0..length).map(|_| item(self)).collect()
    }

    fn column(&self, fitting: usize) -> Result<Column, Crash> {
        if self.byte() >= 224 {
            let (data, ends) = (self.list(4, Script::byte), self.list(fitting, Script::number));
            return Column::from_parts(data, ends).map_err(Crash::malformed);
        }
        let cell = |script: &Script| (script.byte() < 192).then(|| script.list(0, Script::byte));
        Ok(self.list(fitting, cell).iter().map(Option::as_deref).collect())
    }

    fn failures(&self) -> Vec<Failure> {
        self.list(1, |script| Failure { index: script.number(), message: "failed".into() })
    }

    fn crash(&self) -> Crash {
        Crash { timed_out: self.byte() >= 128, ..Crash::new("crashed".into()) }
    }

    fn spoil_outputs(&self, mut reply: Outputs) -> Result<Outputs, Crash> {
        loop {
            let count = reply.parents.len();
            match self.byte() % 16 {
                1 => reply.parents = self.list(count, Script::number),
                2 => reply.values = Some(self.column(count)?),
                3 => reply.values = None,
                4 => reply.keys = Some(self.column(count)?),
                5 => reply.headers = Some(self.column(count)?),
                6 => reply.times = Some(self.list(count, Script::number)),
                7 => reply.routes = Some(self.list(count, Script::number)),
                8 => reply.failures = self.failures(),
                9 => return Err(self.crash()),
                _ => return Ok(reply),
            }
        }
    }

    fn spoil_accumulators(&self, mut reply: Accumulators) -> Result<Accumulators, Crash> {
        loop {
            match self.byte() % 8 {
                1 => reply.accumulators = self.column(reply.accumulators.len())?,
                2 => reply.failures = self.failures(),
                3 => return Err(self.crash()),
                4 => reply.skipped = self.list(1, Script::number),
                _ => return Ok(reply),
            }
        }
    }

    fn spoil_processed(&self, mut reply: Processed) -> Result<Processed, Crash> {
        loop {
            match self.byte() % 8 {
                1 => reply.states = self.column(reply.states.len())?,
                2 => reply.outputs = self.spoil_outputs(reply.outputs)?,
                3 => {
                    let rows = self.list(1, Script::number);
                    let [kinds, sets] = [(); 2].map(|()| self.list(rows.len(), Script::byte));
                    let times = self.list(rows.len(), Script::number);
                    reply.timers = TimerChange::from_lists(&rows, &kinds, &times, &sets)?;
                }
                4 => reply.late = self.list(1, Script::number),
                _ => return Ok(reply),
            }
        }
    }
}

struct Spoiled(Echo, Script);

impl Function for Spoiled {
    fn call_bytes(&self) -> usize {
        self.0.call_bytes()
    }

    fn transform(&mut self, records: Records<'_>) -> Result<Outputs, Crash> {
        self.1.spoil_outputs(self.0.transform(records)?)
    }

    fn fold(
        &mut self,
        accumulators: &Column,
        records: Records<'_>,
        groups: &Groups,
    ) -> Result<Accumulators, Crash> {
        self.1.spoil_accumulators(self.0.fold(accumulators, records, groups)?)
    }

    fn merge(&mut self, accumulators: &Column, ends: &[u32]) -> Result<Accumulators, Crash> {
        self.1.spoil_accumulators(self.0.merge(accumulators, ends)?)
    }

    fn finish(&mut self, records: Records<'_>) -> Result<Outputs, Crash> {
        self.1.spoil_outputs(self.0.finish(records)?)
    }

    fn join(&mut self, records: Records<'_>) -> Result<Outputs, Crash> {
        self.1.spoil_outputs(self.0.join(records)?)
    }

    fn process(
        &mut self,
        states: &Column,
        records: Records<'_>,
        events: &[Event],
        now: Time,
    ) -> Result<Processed, Crash> {
        self.1.spoil_processed(self.0.process(states, records, events, now)?)
    }
}

fn run(script: &Script) -> Result<(), TaskError> {
    let plan = &PLANS[usize::from(script.byte()) % PLANS.len()];
    let spoiled = |kind| Box::new(Spoiled(Echo(kind), script.clone())) as Box<dyn Function>;
    let functions = plan.functions.iter().map(|function| spoiled(function.info.kind)).collect();
    let options = Options { tasks: 1, now: NOW, traced: Vec::new() };
    let mut local = Local::new(plan.clone(), functions, options)?;
    let emit = &mut |output: Output| {
        // Reading every row checks the columns that the engine built from the replies.
        output.sinks.iter().for_each(|(_, batch)| assert_eq!(batch.rows().count(), batch.len()));
    };
    let feed = local.add_partition(0, "in", 0);
    for batch in records().chunks(6) {
        local.feed(feed, batch, emit)?;
        local.restart(emit)?;
    }
    local.set_time(NOW + Span(10), emit)?;
    local.finish(emit)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    match run(&Script(Arc::new(Vec::from(input).into_iter().into()))) {
        Ok(()) | Err(TaskError::Halted(_) | TaskError::StepFailed { .. }) => {}
        Err(error) => panic!("a reply broke the task: {error}"),
    }
});
