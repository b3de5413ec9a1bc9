//! This node's compiled modules.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use brooklet_catalog::{Catalog, Deployment, ModuleVersion, PinnedModule, Upload};
use brooklet_sandbox::{Journal, Module, Sandbox, sha256, stock};
use bytes::Bytes;
use tokio::sync::OnceCell;

use crate::blocking::blocking;
use crate::{Error, ErrorKind, ModuleSet, Secrets};

/// Long enough for an upload to be followed by its deployment.
const KEEP_UNUSED: Duration = Duration::from_secs(120);

#[derive(Debug, thiserror::Error)]
pub enum LibraryError {
    #[error(transparent)]
    Catalog(#[from] brooklet_catalog::Error),
    #[error(transparent)]
    Sandbox(#[from] brooklet_sandbox::Error),
    #[error(transparent)]
    Kafka(#[from] brooklet_kafka::Error),
    /// What was accepted once no longer is: trying again will not help.
    #[error("{0}")]
    Unusable(String),
}

pub struct Library {
    sandbox: Sandbox,
    catalog: Catalog,
    journal: Journal,
    secrets: Secrets,
    compiled: Mutex<HashMap<String, Cached>>,
    /// Set, for each of the stock modules, once the catalog is known to have it.
    stock_registered: Vec<OnceCell<()>>,
}

struct Cached {
    module: Arc<OnceCell<Module>>,
    asked_for: Instant,
}

pub fn is_stock(name: &str) -> bool {
    stock::MODULES.iter().any(|(stock, _)| *stock == name)
}

impl Library {
    pub async fn open(
        cache_dir: PathBuf,
        catalog: Catalog,
        secrets: Secrets,
    ) -> Result<Library, brooklet_sandbox::Error> {
        let sandbox = blocking(|| Sandbox::with_cache(Some(cache_dir))).await?;
        let stock_registered = stock::MODULES.iter().map(|_| OnceCell::new()).collect();
        let (journal, compiled) = Default::default();
        Ok(Library { sandbox, catalog, journal, secrets, compiled, stock_registered })
    }

    pub fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    /// What the functions on this node have logged lately.
    pub(crate) fn journal(&self) -> &Journal {
        &self.journal
    }

    /// Makes sure that the catalog has this release's bytes of the wanted stock modules. None is
    /// compiled until a pipeline uses it.
    pub async fn register_stock(&self, wanted: impl Fn(&str) -> bool) -> Result<(), LibraryError> {
        for (index, registered) in self.stock_registered.iter().enumerate() {
            let (name, bytes) = stock::MODULES[index];
            if wanted(name) {
                registered.get_or_try_init(|| self.register_if_new(name, bytes)).await?;
            }
        }
        Ok(())
    }

    async fn register_if_new(&self, name: &str, bytes: &'static [u8]) -> Result<(), LibraryError> {
        let sha256 = blocking(move || sha256(bytes)).await;
        if !self.catalog.has_module(name, &sha256).await? {
            let functions = &stock::functions(name);
            let upload =
                Upload { name, sha256: &sha256, bytes, functions, stock: true, owner: None };
            self.catalog.put_module(upload).await?;
        }
        Ok(())
    }

    /// Checks a user's module and makes it the name's latest version. True if it was not already.
    pub async fn upload(
        &self,
        name: &str,
        bytes: Bytes,
        owner: Option<&str>,
    ) -> Result<(ModuleVersion, bool), LibraryError> {
        self.register_stock(|stock| stock == name).await?;
        let hashed = bytes.clone();
        let sha256 = blocking(move || sha256(&hashed)).await;
        match self.catalog.module(name, None).await? {
            Some(latest) if latest.sha256 == sha256 => Ok((latest, false)),
            Some(latest) if latest.stock => Err(brooklet_catalog::Error::Stock(latest.name).into()),
            _ => self.store(name, &sha256, bytes, owner).await,
        }
    }

    async fn store(
        &self,
        name: &str,
        sha256: &str,
        bytes: Bytes,
        owner: Option<&str>,
    ) -> Result<(ModuleVersion, bool), LibraryError> {
        let cell = self.cell(sha256);
        let functions = cell.get_or_try_init(|| self.compile(bytes.clone())).await?.functions();
        let upload = Upload { name, sha256, bytes: &bytes, functions, stock: false, owner };
        let (stored, is_new) = self.catalog.put_module(upload).await?;
        if is_new {
            tracing::info!(module = name, version = stored.version, "module uploaded");
        }
        Ok((stored, is_new))
    }

    /// Checks a module as an upload under that name would, and does not store it.
    pub(crate) async fn stand_in(&self, name: &str, bytes: Bytes) -> Result<Module, LibraryError> {
        match is_stock(name) {
            true => Err(brooklet_catalog::Error::Stock(name.into()).into()),
            false => self.compile(bytes).await,
        }
    }

    pub(crate) async fn compile(&self, bytes: Bytes) -> Result<Module, LibraryError> {
        let sandbox = self.sandbox.clone();
        Ok(blocking(move || sandbox.compile(&bytes)).await?)
    }

    fn cache(&self) -> MutexGuard<'_, HashMap<String, Cached>> {
        self.compiled.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Callers that want the same bytes share a cell, and so one compilation.
    fn cell(&self, sha256: &str) -> Arc<OnceCell<Module>> {
        let asked_for = Instant::now();
        let mut cache = self.cache();
        let cached =
            cache.entry(sha256.into()).or_insert(Cached { module: Arc::default(), asked_for });
        cached.asked_for = asked_for;
        cached.module.clone()
    }

    pub(crate) fn drop_unused(&self, in_use: &BTreeSet<String>) {
        self.cache().retain(|sha256, cached| {
            in_use.contains(sha256) || cached.asked_for.elapsed() < KEEP_UNUSED
        });
    }

    async fn load(&self, pinned: &PinnedModule) -> Result<Module, LibraryError> {
        let name = format!("{}@{}", pinned.name, pinned.version);
        let fetch = || async {
            let bytes = self.catalog.module_bytes(&pinned.sha256).await?;
            let deleted = || LibraryError::Unusable(format!("the module {name} was deleted"));
            self.compile(bytes.ok_or_else(deleted)?.into()).await.map_err(|error| {
                LibraryError::Unusable(format!("the module {name} does not compile: {error}"))
            })
        };
        self.cell(&pinned.sha256).get_or_try_init(fetch).await.cloned()
    }

    /// The pinned modules and windows.
    pub(crate) async fn module_set(
        &self,
        deployment: &Deployment,
    ) -> Result<ModuleSet, LibraryError> {
        let mut set = ModuleSet::default();
        set.set_journal(self.journal.clone());
        set.set_secrets(self.secrets.clone());
        for pinned in &deployment.modules {
            set.insert(&pinned.name, pinned.written_version, self.load(pinned).await?);
        }
        for name in deployment.windows.keys() {
            if let Some(window) = deployment.window(name)? {
                set.insert_window(name, window);
            }
        }
        Ok(set)
    }
}

impl From<LibraryError> for Error {
    fn from(error: LibraryError) -> Error {
        match error {
            LibraryError::Catalog(error) => error.into(),
            LibraryError::Kafka(error) => error.into(),
            LibraryError::Sandbox(error @ brooklet_sandbox::Error::Runtime(_)) => {
                Error::new(ErrorKind::Internal, error)
            }
            refusal => Error::new(ErrorKind::Invalid, refusal),
        }
    }
}
