//! The WASI that a guest sees: no files, network, environment or sleep, a clock that stands still,
//! and the same random numbers at every start.

use std::time::Duration;

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use wasmtime::StoreContextMut;
use wasmtime::component::{Linker, Resource};
use wasmtime_wasi::p2::DynPollable;
use wasmtime_wasi::{HostMonotonicClock, HostWallClock, WasiCtx, WasiView};

use crate::log::{Log, Stream};
use crate::stop::Stop;

/// Must be the version that wasmtime-wasi defines; guests' older versions resolve to it.
const VERSION: &str = "0.2.12";
/// The context denies these too, but with an error number that explains nothing.
const WAYS_TO_THE_NETWORK: [(&str, &str); 3] = [
    ("tcp-create-socket", "create-tcp-socket"),
    ("udp-create-socket", "create-udp-socket"),
    ("ip-name-lookup", "resolve-addresses"),
];
/// A host call cannot be interrupted, so each must be short.
const RANDOM_BYTES_PER_CALL: u64 = 1 << 20;

pub(crate) fn add_to_linker<T: WasiView>(linker: &mut Linker<T>) -> wasmtime::Result<()> {
    wasmtime_wasi::p2::add_to_linker_sync(linker)?;
    linker.allow_shadowing(true);
    let mut clock = linker.instance(&format!("wasi:clocks/monotonic-clock@{VERSION}"))?;
    clock.func_wrap("subscribe-duration", refuse_sleep)?;
    clock.func_wrap("subscribe-instant", refuse_sleep)?;
    for (interface, function) in WAYS_TO_THE_NETWORK {
        let mut sockets = linker.instance(&format!("wasi:sockets/{interface}@{VERSION}"))?;
        sockets.func_new(function, |_, _, _, _| Err(Stop::Network.into()))?;
    }
    linker.allow_shadowing(false);
    Ok(())
}

fn refuse_sleep<T>(
    _: StoreContextMut<'_, T>,
    _: (u64,),
) -> wasmtime::Result<(Resource<DynPollable>,)> {
    Err(Stop::Sleep.into())
}

pub(crate) fn context(log: &Log) -> WasiCtx {
    WasiCtx::builder()
        .stdout(log.pipe(Stream::Stdout))
        .stderr(log.pipe(Stream::Stderr))
        .allow_tcp(false)
        .allow_udp(false)
        .allow_ip_name_lookup(false)
        .wall_clock(StoppedClock)
        .monotonic_clock(StoppedClock)
        .secure_random(Xoshiro256PlusPlus::seed_from_u64(1))
        .insecure_random(Xoshiro256PlusPlus::seed_from_u64(2))
        .insecure_random_seed(3)
        .max_random_size(RANDOM_BYTES_PER_CALL)
        .build()
}

struct StoppedClock;

impl HostWallClock for StoppedClock {
    fn resolution(&self) -> Duration {
        Duration::from_nanos(1)
    }

    fn now(&self) -> Duration {
        Duration::ZERO
    }
}

impl HostMonotonicClock for StoppedClock {
    fn resolution(&self) -> u64 {
        1
    }

    /// Go's runtime takes 0 for a broken clock, and refuses to start.
    fn now(&self) -> u64 {
        1_000_000_000
    }
}
