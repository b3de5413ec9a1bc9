use std::fs::{self, File, TryLockError};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::budget::{Budget, lock};
use crate::claim::{Claim, Node};
use crate::disk::{self, Disk, TreeCaches};
use crate::{Error, TaskStore};

/// Free disk that merging tables may need, on top of room to write out the caches.
const MERGE_ROOM_BYTES: u64 = 256 << 20;

/// Stands for `/` in the name of a store's directory.
const SLASH: &str = "@";

/// The stores of one node's tasks, in one directory, with one bound on their memory.
#[derive(Clone)]
pub struct Stores(Arc<Node>);

impl Stores {
    /// `cache_bytes` bounds all caches together. Only uncommitted changes, which cannot be written
    /// out, can take them past it.
    pub fn open(dir: &Path, cache_bytes: usize) -> Result<Stores, Error> {
        fs::create_dir_all(dir).map_err(Error::io(dir))?;
        let lock_file = File::create(dir.join("lock")).map_err(Error::io(dir))?;
        lock_file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::Locked(dir.to_owned()),
            TryLockError::Error(error) => Error::io(dir)(error),
        })?;
        let tasks_dir = dir.join("tasks");
        if fs::read_dir(&tasks_dir).is_err() {
            disk::remove(&tasks_dir)
                .and_then(|()| fs::create_dir(&tasks_dir))
                .map_err(Error::io(&tasks_dir))?;
        }
        let tree_bytes = cache_bytes / 4;
        Ok(Stores(Arc::new(Node {
            budget: Budget::new(cache_bytes - tree_bytes),
            tasks_dir,
            tree_caches: TreeCaches::new(tree_bytes),
            room_needed: MERGE_ROOM_BYTES.saturating_add(cache_bytes as u64),
            open: Mutex::default(),
            _lock_file: lock_file,
        })))
    }

    /// Opens the store of a task, named like `topic-name/3`. One that is unreadable, has failed or
    /// is in another format comes back empty.
    pub fn task(&self, name: &str) -> Result<TaskStore, Error> {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-/".contains(&byte);
        if matches!(name, "" | "." | "..") || name.len() > 255 || !name.bytes().all(allowed) {
            return Err(Error::BadName(name.to_owned()));
        }
        if !lock(&self.0.open).insert(name.to_owned()) {
            return Err(Error::InUse(name.to_owned()));
        }
        let claim = Claim { node: self.0.clone(), name: name.to_owned() };
        let dir = self.0.tasks_dir.join(name.replace('/', SLASH));
        let (disk, mark) = Disk::open(dir, self.0.tree_caches.clone())?;
        TaskStore::new(claim, disk, mark)
    }

    /// Deletes the stores that are not open, and have not been for `older_than` or are `gone`.
    /// One that cannot be deleted is logged and left for the next time.
    pub fn remove_unused(&self, older_than: Duration, gone: impl Fn(&str) -> bool) {
        if let Err(error) = self.try_remove_unused(older_than, gone) {
            tracing::warn!(%error, "cannot delete unused local state");
        }
    }

    fn try_remove_unused(
        &self,
        older_than: Duration,
        gone: impl Fn(&str) -> bool,
    ) -> Result<(), Error> {
        let mut outcome = Ok(());
        for entry in fs::read_dir(&self.0.tasks_dir).map_err(Error::io(&self.0.tasks_dir))? {
            let entry = entry.map_err(Error::io(&self.0.tasks_dir))?;
            let (dir, name) = (entry.path(), entry.file_name());
            let name = name.to_string_lossy().replace(SLASH, "/");
            let is_gone = gone(&name);
            // Held while deleting, so that nobody opens the store meanwhile.
            let open = lock(&self.0.open);
            let is_old = disk::last_used(&dir)
                .is_none_or(|time| time.elapsed().unwrap_or_default() >= older_than);
            if !open.contains(&name) && (is_gone || is_old) {
                outcome = outcome.and(disk::remove(&dir).map_err(Error::io(&dir)));
            }
        }
        outcome
    }

    /// Whether the disk has room to write out every cache, and 256 MiB more.
    pub fn has_room(&self) -> bool {
        rustix::fs::statvfs(&self.0.tasks_dir)
            .is_ok_and(|disk| disk.f_bavail.saturating_mul(disk.f_frsize) >= self.0.room_needed)
    }

    /// About how much memory the open stores' entries take.
    pub fn cached_bytes(&self) -> usize {
        self.0.budget.used()
    }
}
