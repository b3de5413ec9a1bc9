use std::fmt;

use serde::{Deserialize, Serialize};

/// One mistake in a pipeline file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    pub line: u32,
    pub message: String,
}

/// All of a file's mistakes, in order of line.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Problems(Vec<Problem>);

impl Problems {
    /// Past this the first ones need mending first, and the rest would only flood the reader.
    const KEPT: usize = 200;

    pub(crate) fn add(&mut self, line: u32, message: String) {
        let problem = Problem { line, message };
        if self.0.len() < Self::KEPT && !self.0.contains(&problem) {
            self.0.insert(self.0.partition_point(|other| other.line <= line), problem);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn as_slice(&self) -> &[Problem] {
        &self.0
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> =
            self.0.iter().map(|p| format!("line {}: {}", p.line, p.message)).collect();
        f.write_str(&lines.join("\n"))
    }
}

impl std::error::Error for Problems {}
