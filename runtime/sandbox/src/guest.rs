//! One running copy of a module, and what becomes of its traps.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use brooklet_engine::function::Crash;
use wasmtime::component::ResourceTable;
use wasmtime::{Store, UpdateDeadline};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use crate::bindings::{self, ModulePre, host, wit};
use crate::budget::{Account, Budget, Footprint, Seat};
use crate::crash::{LastWords, explain};
use crate::journal::LogLevel;
use crate::limits::{HANDLES, Space, Stopwatch};
use crate::log::Log;
use crate::stop::Stop;
use crate::ticker::Ticker;
use crate::wasi;

/// A compiled module, ready to start.
#[derive(Clone)]
pub(crate) struct Code {
    pub(crate) linked: ModulePre<Host>,
    pub(crate) ticker: Arc<Ticker>,
    pub(crate) budget: Arc<Budget>,
}

/// Why a call ended early.
pub(crate) enum Interruption {
    Crash(Crash),
    /// It must wait for its turn at the budget.
    Queued,
}

impl From<Crash> for Interruption {
    fn from(crash: Crash) -> Interruption {
        Interruption::Crash(crash)
    }
}

/// What the host keeps for one guest.
pub(crate) struct Host {
    wasi: WasiCtx,
    table: ResourceTable,
    space: Space,
    stopwatch: Stopwatch,
    log: Log,
    panic: Option<LastWords>,
    pub(crate) rows: RowNotes,
    pub(crate) functions: FunctionNotes,
}

/// What the guest has said of its functions, each by name, beside their declarations.
#[derive(Default)]
pub(crate) struct FunctionNotes {
    pub(crate) state_parameters: BTreeMap<String, Vec<String>>,
    pub(crate) merging_in_any_order: BTreeSet<String>,
}

/// What the guest may ask, and has said, about the rows of the running call.
#[derive(Default)]
pub(crate) struct RowNotes {
    pub(crate) clocks: Vec<i64>,
    pub(crate) late: Vec<u32>,
    pub(crate) skipped: Vec<u32>,
}

// Epochs interrupt loops and the start of a function, but not a straight run of calls to the host.
// So each of those checks the time itself.

impl WasiView for Host {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        if self.stopwatch.check().is_err() {
            // This cannot trap, but the call that it serves does once its handles are gone.
            self.table = ResourceTable::new();
        }
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

impl host::Host for Host {
    fn log(&mut self, level: host::Level, text: String) -> wasmtime::Result<()> {
        let level = match level {
            host::Level::Debug => LogLevel::Debug,
            host::Level::Info => LogLevel::Info,
            host::Level::Warn => LogLevel::Warn,
            host::Level::Error => LogLevel::Error,
        };
        self.log.line(level, &text);
        Ok(self.stopwatch.check()?)
    }

    fn panicked(&mut self, message: String) -> wasmtime::Result<()> {
        self.panic = Some(LastWords::new(&message));
        Ok(self.stopwatch.check()?)
    }

    fn clocks(&mut self) -> wasmtime::Result<Vec<i64>> {
        self.stopwatch.check()?;
        Ok(self.rows.clocks.clone())
    }

    fn late(&mut self, rows: Vec<u32>) -> wasmtime::Result<()> {
        self.rows.late = rows;
        Ok(self.stopwatch.check()?)
    }

    fn skipped(&mut self, rows: Vec<u32>) -> wasmtime::Result<()> {
        self.rows.skipped = rows;
        Ok(self.stopwatch.check()?)
    }

    fn state_parameters(&mut self, marked: Vec<(String, Vec<String>)>) -> wasmtime::Result<()> {
        self.functions.state_parameters = marked.into_iter().collect();
        Ok(self.stopwatch.check()?)
    }

    fn merges_in_any_order(&mut self, names: Vec<String>) -> wasmtime::Result<()> {
        self.functions.merging_in_any_order = names.into_iter().collect();
        Ok(self.stopwatch.check()?)
    }
}

/// A trap poisons the whole store, so a guest that has crashed must be dropped.
pub(crate) struct Guest {
    store: Store<Host>,
    exports: bindings::Module,
    ticker: Arc<Ticker>,
    /// Its memory after its first call, which configures it.
    first_bytes: Option<usize>,
    called_at: Instant,
}

impl Guest {
    pub(crate) fn start(
        code: &Code,
        memory_bytes: usize,
        time: Duration,
        log: Log,
        account: Account,
    ) -> Result<Guest, Interruption> {
        let host = Host {
            wasi: wasi::context(&log),
            table: ResourceTable::new(),
            space: Space::new(memory_bytes, account),
            stopwatch: Stopwatch::new(time),
            log,
            panic: None,
            rows: RowNotes::default(),
            functions: FunctionNotes::default(),
        };
        let mut store = Store::new(code.linked.engine(), host);
        store.limiter(|host| &mut host.space);
        store.set_max_component_handles(HANDLES);
        // An honest reply fits in the guest's memory, and grows a little as the host's types.
        store.set_hostcall_fuel(memory_bytes.saturating_mul(2));
        store.epoch_deadline_callback(|mut store| {
            store.data_mut().stopwatch.check()?;
            Ok(UpdateDeadline::Continue(1))
        });
        let exports =
            supervise(&mut store, &code.ticker, 0, |store| code.linked.instantiate(store))?;
        Ok(Guest {
            store,
            exports,
            ticker: code.ticker.clone(),
            first_bytes: None,
            called_at: Instant::now(),
        })
    }

    /// Makes one call, with the time that `rows` rows are allowed.
    pub(crate) fn call<T>(
        &mut self,
        rows: usize,
        call: impl FnOnce(&wit::Guest, &mut Store<Host>) -> wasmtime::Result<T>,
    ) -> Result<T, Interruption> {
        let functions = self.exports.brooklet_function_functions();
        let reply = supervise(&mut self.store, &self.ticker, rows, |store| call(functions, store));
        self.first_bytes.get_or_insert(self.store.data().space.used_bytes);
        self.called_at = Instant::now();
        reply
    }

    fn footprint(&self) -> Footprint {
        let Space { used_bytes: bytes, grew_at, .. } = self.store.data().space;
        let growth = bytes - self.first_bytes.unwrap_or(bytes);
        Footprint { bytes, growth, grew_at, called_at: self.called_at }
    }
}

impl Seat for Mutex<Option<Guest>> {
    fn footprint(&self) -> Option<Footprint> {
        self.try_lock().ok()?.as_ref().map(Guest::footprint)
    }

    fn vacate_if(&self, is_unwanted: fn(Footprint) -> bool) -> bool {
        self.try_lock()
            .is_ok_and(|mut seat| seat.take_if(|guest| is_unwanted(guest.footprint())).is_some())
    }
}

/// Makes `attempt` until it is not broken off for want of memory. `on_waiting` is told if it is.
pub(crate) fn patiently<T>(
    account: &Account,
    on_waiting: impl Fn(),
    mut attempt: impl FnMut() -> Result<T, Interruption>,
) -> Result<T, Crash> {
    account.during(|| {
        loop {
            match attempt() {
                Ok(reply) => return Ok(reply),
                Err(Interruption::Crash(crash)) => return Err(crash),
                Err(Interruption::Queued) => on_waiting(),
            }
            account.await_turn().map_err(|stop| crash(&stop.into(), None))?;
        }
    })
}

fn supervise<T>(
    store: &mut Store<Host>,
    ticker: &Ticker,
    rows: usize,
    run: impl FnOnce(&mut Store<Host>) -> wasmtime::Result<T>,
) -> Result<T, Interruption> {
    store.data_mut().stopwatch.restart(rows);
    store.data_mut().rows = RowNotes::default();
    store.set_epoch_deadline(1);
    let _running = ticker.run();
    let result = run(store);
    let host = store.data_mut();
    host.log.flush();
    let panic = host.panic.take();
    let result = match (result, host.stopwatch.verdict()) {
        (result, Ok(())) => result,
        (Ok(_), Err(late)) => Err(late.into()),
        (Err(error), Err(late)) => Err(error.context(late)),
    };
    result.map_err(|error| match error.downcast_ref() {
        Some(Stop::Queued) => Interruption::Queued,
        _ => crash(&error, panic).into(),
    })
}

fn crash(error: &wasmtime::Error, panic: Option<LastWords>) -> Crash {
    Crash {
        reason: explain(error, panic),
        timed_out: matches!(error.downcast_ref(), Some(Stop::Time(_))),
        is_fatal: matches!(error.downcast_ref(), Some(Stop::Budget(_) | Stop::Starved(_))),
    }
}
