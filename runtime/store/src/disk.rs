//! One task's committed state on disk.
//!
//! Its directory holds a tree and a file with the format's version. Without that file the
//! directory counts for nothing, so deleting it condemns the store at once, even on a full disk.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use lsm_tree::config::{
    BloomConstructionPolicy, FilterPolicy, FilterPolicyEntry, PartitioningPolicy, PinningPolicy,
};
use lsm_tree::{
    AbstractTree, AnyTree, Config, DescriptorTable, Guard, SeqNo, SequenceNumberCounter, Slice,
};

use crate::Error;
use crate::compactor::Compactor;
use crate::position::Mark;

/// The tree's own limit, less the byte that [`stored_key`] adds.
pub(crate) const MAX_KEY_BYTES: usize = u16::MAX as usize - 1;

const FORMAT_FILE: &str = "format";
const FORMAT: &str = "brooklet-store 1\n";

/// Comes before every key of the state.
const ENTRY_TAG: u8 = 1;
const MARK_KEY: [u8; 1] = [0];

const MAX_OPEN_FILES: usize = 256;

/// What all the trees of a node share.
#[derive(Clone)]
pub(crate) struct TreeCaches {
    blocks: Arc<lsm_tree::Cache>,
    files: Arc<DescriptorTable>,
}

impl TreeCaches {
    pub(crate) fn new(bytes: usize) -> TreeCaches {
        TreeCaches {
            blocks: Arc::new(lsm_tree::Cache::with_capacity_bytes(bytes as u64)),
            files: Arc::new(DescriptorTable::new(MAX_OPEN_FILES)),
        }
    }
}

pub(crate) struct Disk {
    dir: PathBuf,
    caches: TreeCaches,
    /// None until there is something to write.
    tree: Option<AnyTree>,
    compactor: Compactor,
}

impl Disk {
    /// Opens what is in `dir`, or wipes it if it cannot be trusted.
    pub(crate) fn open(dir: PathBuf, caches: TreeCaches) -> Result<(Disk, Option<Mark>), Error> {
        let mut disk = Disk { dir, caches, tree: None, compactor: Compactor::default() };
        let mark = disk.recover().unwrap_or_else(|error| {
            tracing::warn!(%error, "wiping unreadable local state");
            None
        });
        if mark.is_none() {
            disk.wipe()?;
        }
        disk.touch();
        Ok((disk, mark))
    }

    fn recover(&mut self) -> Result<Option<Mark>, Error> {
        if !fs::read(self.dir.join(FORMAT_FILE)).is_ok_and(|format| format == FORMAT.as_bytes()) {
            return Ok(None);
        }
        let tree = self.tree.insert(self.open_tree().map_err(Error::tree(&self.dir))?);
        let mark = tree.get(MARK_KEY, SeqNo::MAX).map_err(Error::tree(&self.dir))?;
        Ok(mark.and_then(|bytes| Mark::decode(&bytes)))
    }

    fn open_tree(&self) -> lsm_tree::Result<AnyTree> {
        let next_write = SequenceNumberCounter::default();
        let filter = FilterPolicyEntry::Bloom(BloomConstructionPolicy::BitsPerKey(10.0));
        // Filters and indexes come in small blocks through the shared cache, which bounds them.
        let tree = Config::new(self.dir.join("tree"), next_write.clone(), Default::default())
            .use_cache(self.caches.blocks.clone())
            .use_descriptor_table(Some(self.caches.files.clone()))
            .filter_policy(FilterPolicy::all(filter))
            .filter_block_partitioning_policy(PartitioningPolicy::all(true))
            .index_block_partitioning_policy(PartitioningPolicy::all(true))
            .filter_block_pinning_policy(PinningPolicy::all(false))
            .index_block_pinning_policy(PinningPolicy::all(false))
            .open()?;
        next_write.set(tree.get_highest_persisted_seqno().map_or(1, |last| last + 1));
        Ok(tree)
    }

    pub(crate) fn get(&self, key: &[u8]) -> Result<Option<Slice>, Error> {
        let Some(tree) = self.tree.as_ref().filter(|_| key.len() <= MAX_KEY_BYTES) else {
            return Ok(None);
        };
        tree.get(stored_key(key), SeqNo::MAX).map_err(Error::tree(&self.dir))
    }

    /// Visits the entries from `start` on, for as long as `visit` returns true.
    pub(crate) fn scan(
        &self,
        start: &[u8],
        mut visit: impl FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<(), Error> {
        let Some(tree) = &self.tree else { return Ok(()) };
        let seek = stored_key(&start[..start.len().min(MAX_KEY_BYTES)]);
        for entry in tree.range(seek.., SeqNo::MAX, None) {
            let (key, value) = entry.into_inner().map_err(Error::tree(&self.dir))?;
            if key[1..] >= *start && !visit(&key[1..], &value) {
                break;
            }
        }
        Ok(())
    }

    /// Writes changes, which are in key order, and the mark: all of that or nothing.
    pub(crate) fn write(
        &mut self,
        changes: &[(&[u8], Option<&[u8]>)],
        mark: Option<&Mark>,
    ) -> Result<(), Error> {
        let tree = match &self.tree {
            Some(tree) => tree,
            None => {
                let tree = self.open_tree().map_err(Error::tree(&self.dir))?;
                fs::write(self.dir.join(FORMAT_FILE), FORMAT).map_err(Error::io(&self.dir))?;
                self.tree.insert(tree)
            }
        };
        ingest(tree, changes, mark)
            .and_then(|()| self.compactor.start(tree))
            .map_err(Error::tree(&self.dir))
    }

    /// Makes sure that the store is wiped when it is next opened.
    pub(crate) fn condemn(&self) {
        // If even this fails, the tree still holds what its last whole write left.
        let _ = fs::remove_file(self.dir.join(FORMAT_FILE));
    }

    pub(crate) fn wipe(&mut self) -> Result<(), Error> {
        self.release();
        remove(&self.dir).map_err(Error::io(&self.dir))
    }

    /// Lets go of the directory, so that it can be opened again or deleted.
    pub(crate) fn release(&mut self) {
        if let Err(error) = self.compactor.stop().map_err(Error::tree(&self.dir)) {
            tracing::warn!(%error, "local state will be wiped");
            self.condemn();
        }
        self.tree = None;
        self.touch();
    }

    fn touch(&self) {
        // At worst the store is deleted early, and restored.
        let _ = File::open(self.dir.join(FORMAT_FILE))
            .and_then(|file| file.set_modified(SystemTime::now()));
    }
}

/// When the store in `dir` was last opened or closed; none if there is no store worth keeping.
pub(crate) fn last_used(dir: &Path) -> Option<SystemTime> {
    fs::metadata(dir.join(FORMAT_FILE)).and_then(|file| file.modified()).ok()
}

/// Deletes a store, in such an order that half of one is never opened.
pub(crate) fn remove(dir: &Path) -> io::Result<()> {
    let unless_absent = |outcome: io::Result<()>| match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    };
    if !dir.is_dir() {
        return unless_absent(fs::remove_file(dir));
    }
    unless_absent(fs::remove_file(dir.join(FORMAT_FILE)))?;
    fs::remove_dir_all(dir)
}

fn ingest(
    tree: &AnyTree,
    changes: &[(&[u8], Option<&[u8]>)],
    mark: Option<&Mark>,
) -> lsm_tree::Result<()> {
    let mut table = tree.ingestion()?;
    if let Some(mark) = mark {
        table.write(MARK_KEY, mark.encode())?;
    }
    for (key, value) in changes {
        match value {
            Some(value) => table.write(stored_key(key), *value)?,
            None => table.write_tombstone(stored_key(key))?,
        }
    }
    table.finish()
}

fn stored_key(key: &[u8]) -> Vec<u8> {
    [&[ENTRY_TAG], key].concat()
}
