//! One running copy of a module, and what becomes of its traps.

use std::sync::Arc;
use std::time::Duration;

use brooklet_engine::function::Crash;
use wasmtime::component::ResourceTable;
use wasmtime::{Store, Trap, UpdateDeadline, WasmBacktrace};
use wasmtime_wasi::{I32Exit, WasiCtx, WasiCtxView, WasiView};

use crate::bindings::{self, ModulePre, host, wit};
use crate::limits::{HANDLES, Space, Stop, Stopwatch};
use crate::log::{Log, printable};
use crate::ticker::Ticker;
use crate::wasi;

/// How much of a message from a guest is kept.
pub(crate) const MESSAGE_BYTES: usize = 2048;

/// A compiled module, ready to start.
#[derive(Clone)]
pub(crate) struct Code {
    pub(crate) linked: ModulePre<Host>,
    pub(crate) ticker: Arc<Ticker>,
}

/// What the host keeps for one guest.
pub(crate) struct Host {
    wasi: WasiCtx,
    table: ResourceTable,
    space: Space,
    stopwatch: Stopwatch,
    log: Log,
    panic: Option<String>,
}

impl WasiView for Host {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

impl host::Host for Host {
    fn log(&mut self, level: host::Level, text: String) {
        self.log.line(level, &text);
    }

    fn panicked(&mut self, message: String) {
        self.panic = Some(printable(&message, MESSAGE_BYTES));
    }
}

/// A trap poisons the whole store, so a guest that has crashed must be dropped.
pub(crate) struct Guest {
    store: Store<Host>,
    exports: bindings::Module,
    ticker: Arc<Ticker>,
}

impl Guest {
    pub(crate) fn start(
        code: &Code,
        memory_bytes: usize,
        time: Duration,
        log: Log,
    ) -> Result<Guest, Crash> {
        let host = Host {
            wasi: wasi::context(&log),
            table: ResourceTable::new(),
            space: Space::new(memory_bytes),
            stopwatch: Stopwatch::new(time),
            log,
            panic: None,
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
        Ok(Guest { store, exports, ticker: code.ticker.clone() })
    }

    /// Makes one call, with the time that `rows` rows are allowed.
    pub(crate) fn call<T>(
        &mut self,
        rows: usize,
        call: impl FnOnce(&wit::Guest, &mut Store<Host>) -> wasmtime::Result<T>,
    ) -> Result<T, Crash> {
        let functions = self.exports.brooklet_function_functions();
        supervise(&mut self.store, &self.ticker, rows, |store| call(functions, store))
    }
}

fn supervise<T>(
    store: &mut Store<Host>,
    ticker: &Ticker,
    rows: usize,
    run: impl FnOnce(&mut Store<Host>) -> wasmtime::Result<T>,
) -> Result<T, Crash> {
    store.data_mut().stopwatch.restart(rows);
    store.set_epoch_deadline(1);
    let _running = ticker.run();
    let result = run(store);
    let host = store.data_mut();
    host.log.flush();
    let panic = host.panic.take();
    result.map_err(|error| Crash {
        reason: format!("the function {}", explain(&error, panic)),
        timed_out: matches!(error.downcast_ref(), Some(Stop::Time(_))),
    })
}

fn explain(error: &wasmtime::Error, panic: Option<String>) -> String {
    if let Some(stop) = error.downcast_ref::<Stop>() {
        return stop.to_string();
    }
    if let Some(message) = panic {
        return format!("panicked: {message}");
    }
    if let Some(I32Exit(status)) = error.downcast_ref() {
        return format!("exited with status {status}; return an error instead");
    }
    let place = innermost_function(error).map(|name| format!(" in {name}")).unwrap_or_default();
    match error.downcast_ref::<Trap>() {
        Some(Trap::StackOverflow) => {
            format!("overflowed its stack{place}; look for endless recursion")
        }
        // Rust keeps part of its stack at the start of memory, and runs off that end.
        Some(Trap::MemoryOutOfBounds) => {
            format!("overflowed its stack, or otherwise reached outside its memory{place}")
        }
        Some(trap) => format!("stopped{place}: {trap}"),
        None => {
            format!("was stopped: {}", printable(&error.root_cause().to_string(), MESSAGE_BYTES))
        }
    }
}

fn innermost_function(error: &wasmtime::Error) -> Option<String> {
    // A backtrace shows demangled names only as text, one frame a line: `0: 0x1f - module!name`.
    let backtrace = error.downcast_ref::<WasmBacktrace>()?.to_string();
    let (_, name) = backtrace.lines().find_map(|line| line.split_once('!'))?;
    Some(printable(name, 200))
}

/// One of wasmtime's errors and its causes, on one line. They may quote names from a module.
pub(crate) fn readable(error: &wasmtime::Error) -> String {
    let text = format!("{error:#}");
    let words: Vec<_> = text.split_whitespace().take(MESSAGE_BYTES).collect();
    printable(&words.join(" "), MESSAGE_BYTES)
}
