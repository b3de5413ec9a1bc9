//! One configured function, as the engine calls it.

use std::fmt;
use std::mem::take;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use brooklet_engine::function::{
    Accumulators, Crash, Event, Failure, Function, Groups, Outputs, Processed, Records,
};
use brooklet_plan::{FunctionInfo, Kind};
use brooklet_record::batch::Column;
use brooklet_record::time::Time;
use wasmtime::Store;

use crate::bindings::wit;
use crate::budget::Account;
use crate::columns::{self, EventLists, LentRecords, lend};
use crate::crash::MESSAGE_BYTES;
use crate::guest::{Code, Guest, Host, Interruption, patiently};
use crate::journal::printable;
use crate::log::Log;
use crate::mask::Mask;
use crate::stop::Stop;
use crate::{Error, Journal, LogLevel, lock};

/// Which function to run, and within what limits.
/// It is not `Debug`, because it may hold secrets.
#[derive(Clone)]
pub struct Setup {
    pub function: String,
    /// An object, or null for no parameters.
    pub params: serde_json::Value,
    /// The texts among those that must not show in its log or its errors.
    pub secrets: Vec<String>,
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

/// A running function. After a crash, or once its memory has been taken back, the next call starts
/// it afresh.
pub struct Instance {
    code: Code,
    setup: Setup,
    is_filter: bool,
    reads_metadata: bool,
    log: Log,
    mask: Mask,
    account: Account,
    guest: Arc<Mutex<Option<Guest>>>,
}

/// A reply in which a function may have failed some rows in its own words.
trait Reply {
    fn failures(&mut self) -> &mut [Failure];
}

impl Reply for Outputs {
    fn failures(&mut self) -> &mut [Failure] {
        &mut self.failures
    }
}

impl Reply for Accumulators {
    fn failures(&mut self) -> &mut [Failure] {
        &mut self.failures
    }
}

impl Reply for Processed {
    fn failures(&mut self) -> &mut [Failure] {
        &mut self.outputs.failures
    }
}

impl Instance {
    pub(crate) fn new(code: Code, setup: Setup, info: &FunctionInfo) -> Result<Instance, Error> {
        let (mask, account, guest) =
            (Mask::of(&setup.secrets), code.budget.account(), Arc::default());
        let log = Log::new(&setup.journal, &setup.pipeline, &setup.step, mask.clone());
        let (is_filter, reads_metadata) = (info.kind == Kind::Filter, info.reads_metadata);
        let instance =
            Instance { code, setup, is_filter, reads_metadata, log, mask, account, guest };
        let started =
            instance.patiently(|| instance.start()).map_err(|crash| Error::Start(crash.reason))?;
        *lock(&instance.guest) = Some(started.map_err(Error::Parameters)?);
        instance.code.budget.watch(Arc::<Mutex<_>>::downgrade(&instance.guest));
        Ok(instance)
    }

    /// Starts a guest and configures it. The inner error is its refusal of the parameters.
    fn start(&self) -> Result<Result<Guest, String>, Interruption> {
        let Setup { function, params, inputs, memory_bytes, time, .. } = &self.setup;
        let params = if params.is_null() { "{}".into() } else { params.to_string() };
        let inputs: Vec<_> = inputs.iter().map(String::as_str).collect();
        let mut guest =
            Guest::start(&self.code, *memory_bytes, *time, self.log.clone(), self.account.clone())?;
        let answer = guest
            .call(0, |guest, store| guest.call_configure(store, function, &params, &inputs))?;
        Ok(answer
            .map(|()| guest)
            .map_err(|refusal| self.mask.hide(&printable(&refusal, MESSAGE_BYTES)).into()))
    }

    fn patiently<T>(&self, attempt: impl FnMut() -> Result<T, Interruption>) -> Result<T, Crash> {
        let say_so = || self.log.line(LogLevel::Warn, &format!("the function {}", Stop::Queued));
        let outcome = patiently(&self.account, say_so, attempt);
        outcome.map_err(|crash| Crash { reason: self.mask.hide(&crash.reason).into(), ..crash })
    }

    fn call<Raw, T: Reply>(
        &mut self,
        rows: usize,
        call: impl Fn(&wit::Guest, &mut Store<Host>) -> wasmtime::Result<Raw>,
        adopt: fn(Raw, usize) -> Result<T, Crash>,
    ) -> Result<T, Crash> {
        let mut reply = self.patiently(|| {
            let resting = lock(&self.guest).take();
            let mut guest = match resting {
                Some(guest) => guest,
                None => self
                    .start()?
                    .map_err(|it| Crash::new(format!("after a restart, the function {it}")))?,
            };
            let reply = adopt(guest.call(rows, &call)?, rows)?;
            *lock(&self.guest) = Some(guest);
            Ok(reply)
        })?;
        for Failure { message, .. } in reply.failures() {
            *message = self.mask.hide(message).into();
        }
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
        self.call(
            groups.rows.len(),
            |guest, store| {
                let accumulators = lend(accumulators);
                let groups = wit::Groups { rows: &groups.rows, ends: &groups.ends };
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
        f.debug_struct("Instance").field("step", &self.setup.step).finish_non_exhaustive()
    }
}
