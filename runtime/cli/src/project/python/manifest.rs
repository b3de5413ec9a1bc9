//! What a build needs from a `pyproject.toml`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use brooklet_record::limits::PIPELINE_FILE_BYTES;
use serde::Deserialize;

use crate::project::text_file;

pub(super) const FILE: &str = "pyproject.toml";

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Manifest {
    pub(super) project: Project,
    tool: Tools,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(super) struct Project {
    pub(super) dependencies: Vec<String>,
    pub(super) optional_dependencies: BTreeMap<String, Vec<String>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Tools {
    brooklet: Settings,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    sdk: Option<PathBuf>,
}

impl Manifest {
    pub(super) fn read(dir: &Path) -> Result<Manifest> {
        let path = dir.join(FILE);
        let text = text_file::read(&path, &PIPELINE_FILE_BYTES)?;
        toml::from_str(&text).map_err(|error| {
            let line = text_file::line_at(&text, error.span().map_or(0, |span| span.start));
            anyhow!("{}:{line}: {}", path.display(), error.message())
        })
    }

    /// The folder that holds the SDK's `python` and `wit`, from the project's own.
    pub(super) fn sdk(&self) -> &Path {
        self.tool.brooklet.sdk.as_deref().unwrap_or(Path::new("sdk"))
    }
}
