//! What a node's stores share, and which of them are open.

use std::collections::HashSet;
use std::fs::File;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use crate::budget::{Budget, lock};
use crate::disk::TreeCaches;

pub(crate) struct Node {
    pub(crate) budget: Budget,
    pub(crate) tasks_dir: PathBuf,
    pub(crate) tree_caches: TreeCaches,
    pub(crate) room_needed: u64,
    pub(crate) open: Mutex<HashSet<String>>,
    pub(crate) _lock_file: File,
}

/// The sole right to a task's directory.
pub(crate) struct Claim {
    pub(crate) node: Arc<Node>,
    pub(crate) name: String,
}

impl Drop for Claim {
    fn drop(&mut self) {
        lock(&self.node.open).remove(&self.name);
    }
}
