//! From WebAssembly to native code: one module at a time, in a child process, through a cache.
//!
//! Wasmtime promises nothing about the time or memory that compiling takes, and one function can
//! take gigabytes. The child is this same program, so only a program that has called
//! [`enable_child_compiler`] has one. Any other, such as a test, compiles in its own process.

mod cache;
mod child;
mod native;
mod parent;

use std::path::PathBuf;
use std::sync::Mutex;

use wasmtime::Engine;
use wasmtime::component::Component;

use self::cache::Cache;
use self::native::NativeCode;
use crate::crash::readable;
use crate::{Error, lock};

pub use self::cache::user_cache;
pub use self::child::enable_child_compiler;
pub(crate) use self::native::engine;

pub(crate) struct Compiler {
    engine: Engine,
    cache: Option<Cache>,
    turn: Mutex<()>,
}

impl Compiler {
    pub(crate) fn new(engine: Engine, cache_dir: Option<PathBuf>) -> Compiler {
        let cache = cache_dir.and_then(|dir| Cache::open(dir, &engine));
        Compiler { engine, cache, turn: Mutex::default() }
    }

    /// Hands the component to `accept`, and keeps its code for next time if that succeeds. A
    /// module that was kept waits for no other.
    pub(crate) fn compile<T>(
        &self,
        wasm: &[u8],
        sha256: &str,
        accept: impl FnOnce(Component) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let kept = self.cache.as_ref().and_then(|cache| cache.load(sha256));
        if let Some(Ok(component)) = kept.map(|code| self.load(&code)) {
            return accept(component);
        }
        let code = {
            let _turn = lock(&self.turn);
            if child::is_enabled() {
                parent::compile_in_child(wasm)?
            } else {
                let compiled = self.engine.precompile_component(wasm);
                NativeCode(compiled.map_err(|error| Error::Invalid(readable(&error)))?)
            }
        };
        let accepted = accept(self.load(&code)?)?;
        if let Some(cache) = &self.cache {
            cache.store(sha256, &code);
        }
        Ok(accepted)
    }

    #[expect(unsafe_code)]
    fn load(&self, code: &NativeCode) -> Result<Component, Error> {
        // SAFETY: The bytes are wasmtime's own output, unchanged. A `NativeCode` comes only from
        // compiling here, from a child that ended well, or from a cache entry whose seal holds.
        unsafe { Component::deserialize(&self.engine, &code.0) }
            .map_err(|error| Error::Runtime(readable(&error)))
    }
}
