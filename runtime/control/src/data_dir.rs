//! The folder that holds a node's identity and local state, and that only one node may use at a time.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use brooklet_plan::definition::check_name;
use brooklet_store::Stores;

const ID_FILE: &str = "node-id";
/// A task that comes back within this long replays only the tail of its changelog.
const UNUSED_STATE_KEPT: Duration = Duration::from_secs(3600);

#[derive(Debug, thiserror::Error)]
pub enum DataDirError {
    #[error("cannot use the data directory {}: {cause}", path.display())]
    Unusable { path: PathBuf, cause: io::Error },
    #[error(
        "another node is using the data directory {}; give each node its own with --data-dir",
        .0.display()
    )]
    InUse(PathBuf),
}

pub struct DataDir {
    path: PathBuf,
    /// Transactional ids derive from it, so a restart fences the node's own earlier life at once.
    pub node_id: String,
    /// Holds a lock of its own, so it is given up at a clean stop too.
    stores: Mutex<Option<Stores>>,
    lock: File,
}

impl DataDir {
    /// The state of all tasks together may keep `cache_bytes` in memory.
    pub fn open(path: PathBuf, cache_bytes: usize) -> Result<DataDir, DataDirError> {
        let unusable = |cause| DataDirError::Unusable { path: path.clone(), cause };
        fs::create_dir_all(&path).map_err(unusable)?;
        let lock = File::create(path.join("lock")).map_err(unusable)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(DataDirError::InUse(path)),
            Err(TryLockError::Error(cause)) => return Err(unusable(cause)),
        }
        let node_id = read_or_create_id(&path).map_err(unusable)?;
        let stores = Stores::open(&path.join("state"), cache_bytes)
            .map_err(|error| unusable(io::Error::other(error)))?;
        Ok(DataDir { path, node_id, stores: Mutex::new(Some(stores)), lock })
    }

    /// None once the node has stopped.
    pub(crate) fn stores(&self) -> Option<Stores> {
        self.stores.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Deletes, from time to time, the local state of tasks that have left this node.
    pub async fn keep_tidy(&self) {
        loop {
            tokio::time::sleep(UNUSED_STATE_KEPT / 12).await;
            let Some(stores) = self.stores() else { return };
            crate::blocking::blocking(move || stores.remove_unused(UNUSED_STATE_KEPT, |_| false))
                .await;
        }
    }

    /// For a clean stop, which must not wait until the last idle connection lets go of this value.
    pub fn release(&self) {
        self.stores.lock().unwrap_or_else(PoisonError::into_inner).take();
        if let Err(error) = self.lock.unlock() {
            tracing::warn!("cannot unlock {}: {error}", self.path.display());
        }
    }
}

fn read_or_create_id(folder: &Path) -> io::Result<String> {
    let path = folder.join(ID_FILE);
    match fs::read_to_string(&path) {
        Ok(text) => check_name(text.trim()).map(|()| text.trim().into()).map_err(|problem| {
            io::Error::other(format!("in its file {ID_FILE}, {problem}, or delete the file"))
        }),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let id = format!("{:012x}", fastrand::u64(..1 << 48));
            let unfinished = path.with_extension("new");
            let mut file = File::create(&unfinished)?;
            writeln!(file, "{id}")?;
            file.sync_all()?;
            fs::rename(unfinished, path)?;
            Ok(id)
        }
        Err(error) => Err(error),
    }
}
