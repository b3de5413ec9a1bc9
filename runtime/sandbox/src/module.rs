//! From uploaded bytes to a module that is known to fit.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use brooklet_engine::function::FunctionInfo;
use brooklet_engine::limits::MODULE_BYTES;
use brooklet_engine::text::{quote, shorten, suggest};
use sha2::{Digest, Sha256};
use wasmtime::component::{Component, HasSelf, Linker};
use wasmtime::{Config, Engine, WasmFeatures};

use crate::bindings::{self, ModulePre};
use crate::guest::{Code, Guest, Host, readable};
use crate::limits::{DESCRIBE_MEMORY_BYTES, DESCRIBE_TIME, STACK_BYTES};
use crate::log::Log;
use crate::ticker::Ticker;
use crate::{Error, Instance, Setup, declarations, wasi};

const INTERFACE: &str = "brooklet:function/functions@";

/// The SHA-256 of `bytes` in hexadecimal, which identifies a module.
pub fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Compiles modules. A process needs one; clones share everything.
#[derive(Clone)]
pub struct Sandbox {
    linker: Arc<Linker<Host>>,
    ticker: Arc<Ticker>,
    compiling: Arc<Mutex<()>>,
}

impl Sandbox {
    /// # Errors
    /// If wasmtime does not support this machine, or no thread can be started.
    pub fn new() -> Result<Sandbox, Error> {
        Self::start().map_err(|error| Error::Runtime(readable(&error)))
    }

    fn start() -> wasmtime::Result<Sandbox> {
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
            .max_wasm_stack(STACK_BYTES);
        let engine = Engine::new(&config)?;
        let mut linker = Linker::new(&engine);
        wasi::add_to_linker(&mut linker)?;
        bindings::host::add_to_linker::<_, HasSelf<_>>(&mut linker, |host| host)?;
        let ticker = Arc::new(Ticker::start(engine)?);
        Ok(Sandbox { linker: Arc::new(linker), ticker, compiling: Arc::default() })
    }

    /// Compiles a module and asks it for its functions. Waits while another one compiles.
    ///
    /// # Errors
    /// If the bytes are not a Brooklet module, each cause with a variant of its own.
    pub fn compile(&self, bytes: &[u8]) -> Result<Module, Error> {
        check_preamble(bytes)?;
        let _turn = self.compiling.lock().unwrap_or_else(PoisonError::into_inner);
        let component = Component::from_binary(self.linker.engine(), bytes)
            .map_err(|error| Error::Invalid(readable(&error)))?;
        check_world(&component)?;
        let linked = (self.linker.instantiate_pre(&component).and_then(ModulePre::new))
            .map_err(|error| Error::Interface(readable(&error)))?;
        let code = Code { linked, ticker: self.ticker.clone() };

        let start_failed = |crash: brooklet_engine::function::Crash| Error::Start(crash.reason);
        let mut guest = Guest::start(&code, DESCRIBE_MEMORY_BYTES, DESCRIBE_TIME, Log::new("", ""))
            .map_err(start_failed)?;
        let declared = guest.call(0, |functions, store| functions.call_describe(store));
        let functions = declarations::check(declared.map_err(start_failed)?)?;
        Ok(Module(Arc::new(Compiled { sha256: sha256(bytes), functions, code })))
    }
}

impl fmt::Debug for Sandbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sandbox").finish_non_exhaustive()
    }
}

fn check_preamble(bytes: &[u8]) -> Result<(), Error> {
    match bytes {
        _ if bytes.len() > MODULE_BYTES.get() => Err(Error::TooLarge { bytes: bytes.len() }),
        // After the magic number come a version and a layer, which is 0 for a core module.
        [0, b'a', b's', b'm', _, _, 0, 0, ..] => Err(Error::CoreModule),
        [0, b'a', b's', b'm', ..] => Ok(()),
        _ => Err(Error::NotWebAssembly),
    }
}

fn check_world(component: &Component) -> Result<(), Error> {
    let world = component.component_type();
    let versions: Vec<_> = world
        .exports(component.engine())
        .filter_map(|(name, _)| name.strip_prefix(INTERFACE))
        .collect();
    match versions.first() {
        None => Err(Error::OtherWorld),
        Some(_) if versions.iter().any(|version| version.starts_with("1.")) => Ok(()),
        Some(version) => Err(Error::OtherVersion(quote(version.as_bytes()))),
    }
}

/// A compiled module. Clones share its code.
#[derive(Clone)]
pub struct Module(Arc<Compiled>);

struct Compiled {
    sha256: String,
    functions: Vec<FunctionInfo>,
    code: Code,
}

impl Module {
    pub fn sha256(&self) -> &str {
        &self.0.sha256
    }

    pub fn functions(&self) -> &[FunctionInfo] {
        &self.0.functions
    }

    /// Starts one function, which checks its parameters.
    ///
    /// # Errors
    /// [`Error::UnknownFunction`], [`Error::Parameters`], or [`Error::Start`] if the module traps
    /// or passes a limit while it starts.
    pub fn instantiate(&self, setup: &Setup) -> Result<Instance, Error> {
        let functions = self.functions();
        let Some(info) = functions.iter().find(|info| info.name == setup.function) else {
            let hint = suggest(&setup.function, functions.iter().map(|info| info.name.as_str()));
            return Err(Error::UnknownFunction {
                name: shorten(&setup.function, 100).into(),
                hint,
            });
        };
        Instance::new(self.0.code.clone(), setup.clone(), info.reads_metadata)
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Module").field("sha256", &self.sha256()).finish_non_exhaustive()
    }
}
