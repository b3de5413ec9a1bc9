//! Native code, and the settings under which it is compiled and run.

use std::num::NonZeroUsize;

use wasmtime::{Config, Engine, WasmBacktraceDetails, WasmFeatures};

use crate::crash::CAPTURED_FRAMES;
use crate::limits::STACK_BYTES;

pub(crate) fn engine() -> wasmtime::Result<Engine> {
    let turned_off = WasmFeatures::THREADS
        | WasmFeatures::SHARED_EVERYTHING_THREADS
        | WasmFeatures::GC
        | WasmFeatures::MEMORY64
        | WasmFeatures::RELAXED_SIMD;
    let mut config = Config::new();
    config
        .wasm_features(turned_off, false)
        .cranelift_nan_canonicalization(true)
        .epoch_interruption(true)
        .max_wasm_stack(STACK_BYTES)
        .wasm_backtrace_details(WasmBacktraceDetails::Disable)
        .wasm_backtrace_max_frames(NonZeroUsize::new(CAPTURED_FRAMES));
    // Lets `perf` name the functions of guests.
    if std::env::var_os("BROOKLET_PERF_MAP").is_some() {
        config.profiler(wasmtime::ProfilingStrategy::PerfMap);
    }
    Engine::new(&config)
}

/// What wasmtime compiled for us. Loading it runs it outside the sandbox, so nothing that a user
/// sent may ever become one.
pub(super) struct NativeCode(pub(super) Vec<u8>);
