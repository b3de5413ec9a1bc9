//! One configured function, as the engine calls it.

use std::fmt;
use std::mem::take;
use std::time::Duration;

use brooklet_engine::function::{
    Accumulators, Crash, Event, Function, Groups, Outputs, Processed, Records,
};
use brooklet_plan::{FunctionInfo, Kind};
use brooklet_record::batch::Column;
use brooklet_record::time::Time;
use wasmtime::Store;

use crate::bindings::wit;
use crate::columns::{self, EventLists, LentRecords, lend};
use crate::crash::MESSAGE_BYTES;
use crate::guest::{Code, Guest, Host};
use crate::journal::printable;
use crate::log::Log;
use crate::{Error, Journal};

/// Which function to run, and within what limits.
#[derive(Clone, Debug)]
pub struct Setup {
    pub function: String,
    /// An object, or null for no parameters.
    pub params: serde_json::Value,
    /// The names of the step's inputs, which a record's `side` indexes.
    pub inputs: Vec<String>,
    pub memory_bytes: usize,
    /// The CPU time of one call, to which each row adds a few microseconds.
    pub time: Duration,
    /// Takes the function's log lines, under `pipeline` and `step`.
    pub journal: Journal,
    pub pipeline: String,
    pub step: String,
}

/// A running function. After a crash, the next call starts it afresh.
pub struct Instance {
    code: Code,
    setup: Setup,
    is_filter: bool,
    reads_metadata: bool,
    log: Log,
    guest: Option<Guest>,
}

impl Instance {
    pub(crate) fn new(code: Code, setup: Setup, info: &FunctionInfo) -> Result<Instance, Error> {
        let log = Log::new(&setup.journal, &setup.pipeline, &setup.step);
        let (is_filter, reads_metadata) = (info.kind == Kind::Filter, info.reads_metadata);
        let mut instance = Instance { code, setup, is_filter, reads_metadata, log, guest: None };
        let started = instance.start().map_err(|crash| Error::Start(crash.reason))?;
        instance.guest = Some(started.map_err(Error::Parameters)?);
        Ok(instance)
    }

    /// Starts a guest and configures it. The inner error is its refusal of the parameters.
    fn start(&self) -> Result<Result<Guest, String>, Crash> {
        let Setup { function, params, inputs, memory_bytes, time, .. } = &self.setup;
        let params = if params.is_null() { "{}".into() } else { params.to_string() };
        let inputs: Vec<_> = inputs.iter().map(String::as_str).collect();
        let mut guest = Guest::start(&self.code, *memory_bytes, *time, self.log.clone())?;
        let answer = guest
            .call(0, |guest, store| guest.call_configure(store, function, &params, &inputs))?;
        Ok(answer.map(|()| guest).map_err(|refusal| printable(&refusal, MESSAGE_BYTES)))
    }

    fn call<Reply, T>(
        &mut self,
        rows: usize,
        call: impl FnOnce(&wit::Guest, &mut Store<Host>) -> wasmtime::Result<Reply>,
        adopt: fn(Reply, usize) -> Result<T, Crash>,
    ) -> Result<T, Crash> {
        let mut guest = match self.guest.take() {
            Some(guest) => guest,
            None => self.start()?.map_err(|refusal| Crash {
                reason: format!("after a restart, the function {refusal}"),
                timed_out: false,
            })?,
        };
        let reply = adopt(guest.call(rows, call)?, rows)?;
        self.guest = Some(guest);
        Ok(reply)
    }
}

impl Function for Instance {
    fn call_bytes(&self) -> usize {
        // Decoded values and the reply take several times the room of the call.
        self.setup.memory_bytes / 16
    }

    fn transform(&mut self, records: Records<'_>) -> Result<Outputs, Crash> {
        let lent = LentRecords::new(records, self.reads_metadata);
        self.call(
            records.batch.len(),
            |guest, store| guest.call_transform(store, lent.lend()),
            if self.is_filter { columns::choices } else { columns::outputs },
        )
    }

    fn fold(
        &mut self,
        accumulators: &Column,
        records: Records<'_>,
        groups: &Groups,
    ) -> Result<Accumulators, Crash> {
        let lent = LentRecords::new(records, self.reads_metadata);
        let retracted = columns::retracted(records.batch);
        let groups = wit::Groups { rows: &groups.rows, ends: &groups.ends };
        self.call(
            groups.rows.len(),
            |guest, store| {
                let accumulators = lend(accumulators);
                let reply =
                    guest.call_fold(&mut *store, accumulators, lent.lend(), groups, &retracted)?;
                Ok((reply, take(&mut store.data_mut().rows.skipped)))
            },
            |(reply, skipped), rows| {
                Ok(Accumulators { skipped, ..columns::accumulators(reply, rows)? })
            },
        )
    }

    fn merge(&mut self, accumulators: &Column, ends: &[u32]) -> Result<Accumulators, Crash> {
        self.call(
            accumulators.len(),
            |guest, store| guest.call_merge(store, lend(accumulators), ends),
            columns::accumulators,
        )
    }

    fn finish(&mut self, records: Records<'_>) -> Result<Outputs, Crash> {
        let lent = LentRecords::new(records, true);
        self.call(
            records.batch.len(),
            |guest, store| guest.call_finish(store, lent.lend()),
            columns::outputs,
        )
    }

    fn join(&mut self, records: Records<'_>) -> Result<Outputs, Crash> {
        let lent = LentRecords::new(records, self.reads_metadata);
        self.call(
            records.batch.len(),
            |guest, store| guest.call_join(store, lent.lend(), lend(records.batch.partners())),
            columns::outputs,
        )
    }

    fn process(
        &mut self,
        states: &Column,
        records: Records<'_>,
        events: &[Event],
        now: Time,
    ) -> Result<Processed, Crash> {
        let lent = LentRecords::new(records, true);
        let events = EventLists::new(events);
        self.call(
            records.batch.len(),
            |guest, store| {
                let clocks = records.batch.stamps().iter().map(|stamp| stamp.clock.0);
                store.data_mut().rows.clocks = clocks.collect();
                let reply = guest.call_process(
                    &mut *store,
                    lend(states),
                    lent.lend(),
                    events.lend(),
                    now.0,
                )?;
                Ok((reply, take(&mut store.data_mut().rows.late)))
            },
            |(reply, late), rows| Ok(Processed { late, ..columns::processed(reply, rows)? }),
        )
    }
}

impl fmt::Debug for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Instance").field("setup", &self.setup).finish_non_exhaustive()
    }
}
