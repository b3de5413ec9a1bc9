//! Notices changes to a pipeline file, its schemas and the source of its modules.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::SystemTime;

use crate::project::{PipelineFile, source_files};

/// Each file's time of change and length.
type Snapshot = BTreeMap<PathBuf, (Option<SystemTime>, u64)>;

/// Polls: projects are small, and this works on every file system and with every editor.
pub(super) struct Watch {
    roots: Vec<PathBuf>,
    deployed: Snapshot,
    last_seen: Snapshot,
}

impl Watch {
    pub(super) fn new(file: &PipelineFile) -> Watch {
        let modules = file.draft.pipeline.modules.values().map(|path| file.dir.join(path));
        let schemas = file.schema_files.keys().map(|path| file.dir.join(path));
        Watch::of(modules.chain(schemas).chain([file.path.clone()]).collect())
    }

    fn of(roots: Vec<PathBuf>) -> Watch {
        let deployed = snapshot(&roots);
        Watch { roots, last_seen: deployed.clone(), deployed }
    }

    /// A changed file, once nothing has changed since the last call: saving takes several steps.
    pub(super) fn settled_change(&mut self) -> Option<PathBuf> {
        let now = snapshot(&self.roots);
        if now != self.last_seen {
            self.last_seen = now;
            return None;
        }
        let mut paths = now.keys().chain(self.deployed.keys());
        let changed = paths.find(|path| now.get(*path) != self.deployed.get(*path)).cloned();
        self.deployed = now;
        changed
    }
}

fn snapshot(roots: &[PathBuf]) -> Snapshot {
    let describe = |file: PathBuf| {
        let metadata = file.metadata().ok()?;
        Some((file.components().collect(), (metadata.modified().ok(), metadata.len())))
    };
    roots.iter().flat_map(|root| source_files(root)).filter_map(describe).collect()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn source_counts_as_a_change_once_it_settles_and_output_never() {
        let project = tempfile::tempdir().unwrap();
        let path = |name: &str| project.path().join(name);
        fs::create_dir(path("target")).unwrap();
        let mut watch = Watch::of(vec![project.path().into()]);
        let mut three_polls = || [(); 3].map(|()| watch.settled_change());

        for name in ["target/built.rs", "results.jsonl", "Cargo.lock", ".#lib.rs"] {
            fs::write(path(name), "x").unwrap();
        }
        assert_eq!(three_polls(), [None, None, None]);
        fs::write(path("lib.rs"), "x").unwrap();
        assert_eq!(three_polls(), [None, Some(path("lib.rs")), None]);
        fs::remove_file(path("lib.rs")).unwrap();
        assert_eq!(three_polls(), [None, Some(path("lib.rs")), None]);
    }
}
