//! From uploaded bytes to a module that is known to fit.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use brooklet_plan::{FunctionInfo, check_declarations};
use brooklet_record::limits::MODULE_BYTES;
use brooklet_record::text::{quote, shorten, suggest};
use sha2::{Digest, Sha256};
use wasmtime::component::{Component, HasSelf, Linker};

use crate::bindings::{self, ModulePre};
use crate::budget::Budget;
use crate::compiler::{self, Compiler};
use crate::crash::readable;
use crate::guest::{Code, Guest, Host, patiently};
use crate::log::Log;
use crate::mask::Mask;
use crate::ticker::Ticker;
use crate::{Error, Instance, Journal, Setup, columns, limits, wasi};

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
    compiler: Arc<Compiler>,
    budget: Arc<Budget>,
}

impl Sandbox {
    /// A sandbox that keeps nothing on disk.
    ///
    /// # Errors
    /// If wasmtime does not support this machine, or no thread can be started.
    pub fn new() -> Result<Sandbox, Error> {
        Self::with_cache(None)
    }

    /// A sandbox that keeps compiled modules in `dir`, which it makes. One that cannot be used, or
    /// that other users can reach, brings a warning and is left alone.
    ///
    /// # Errors
    /// As for [`Sandbox::new`].
    pub fn with_cache(dir: Option<PathBuf>) -> Result<Sandbox, Error> {
        Self::start(dir).map_err(|error| Error::Runtime(readable(&error)))
    }

    fn start(cache_dir: Option<PathBuf>) -> wasmtime::Result<Sandbox> {
        let engine = compiler::engine()?;
        let mut linker = Linker::new(&engine);
        wasi::add_to_linker(&mut linker)?;
        bindings::host::add_to_linker::<_, HasSelf<_>>(&mut linker, |host| host)?;
        let compiler = Arc::new(Compiler::new(engine.clone(), cache_dir));
        Ok(Sandbox {
            linker: Arc::new(linker),
            ticker: Arc::new(Ticker::start(engine)?),
            compiler,
            budget: Budget::start()?,
        })
    }

    /// Sets the memory that all of its functions share. The default is half of what the process may have.
    pub fn set_memory_budget(&self, bytes: usize) {
        self.budget.set_limit(bytes);
    }

    /// How much of that budget they are using, and the budget.
    pub fn memory_use(&self) -> (usize, usize) {
        (self.budget.used(), self.budget.limit())
    }

    /// Compiles a module and asks it for its functions. Waits while another one compiles.
    ///
    /// # Errors
    /// If the bytes are not a Brooklet module, each cause with a variant of its own.
    pub fn compile(&self, bytes: &[u8]) -> Result<Module, Error> {
        check_preamble(bytes)?;
        let sha256 = sha256(bytes);
        let (code, functions) = self.compiler.compile(bytes, &sha256, |component| {
            let code = self.link(&component)?;
            describe(&code).map(|functions| (code, functions))
        })?;
        Ok(Module(Arc::new(Compiled { sha256, functions, code })))
    }

    fn link(&self, component: &Component) -> Result<Code, Error> {
        check_world(component)?;
        let linked = (self.linker.instantiate_pre(component).and_then(ModulePre::new))
            .map_err(|error| Error::Interface(readable(&error)))?;
        Ok(Code { linked, ticker: self.ticker.clone(), budget: self.budget.clone() })
    }
}

fn describe(code: &Code) -> Result<Vec<FunctionInfo>, Error> {
    let (memory_bytes, time) = limits::while_describing();
    let (log, account) =
        (Log::new(&Journal::default(), "", "", Mask::default()), code.budget.account());
    let ask = || {
        Guest::start(code, memory_bytes, time, log.clone(), account.clone())?.call(
            0,
            |functions, store| {
                let declared = functions.call_describe(&mut *store)?;
                Ok((declared, std::mem::take(&mut store.data_mut().functions)))
            },
        )
    };
    let (declared, mut notes) =
        patiently(&account, || (), ask).map_err(|crash| Error::Start(crash.reason))?;
    let info = |declared| columns::function_info(declared, &mut notes);
    let functions: Vec<_> = declared.into_iter().map(info).collect();
    check_declarations(&functions).map_err(Error::Declarations)?;
    Ok(functions)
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
        Instance::new(self.0.code.clone(), setup.clone(), info)
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Module").field("sha256", &self.sha256()).finish_non_exhaustive()
    }
}
