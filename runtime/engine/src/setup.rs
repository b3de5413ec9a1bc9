//! What a task is told once, when it starts.

use std::sync::Arc;

use brooklet_plan::Plan;

/// What all tasks of a pipeline have in common.
#[derive(Clone, Debug)]
pub struct Setup {
    pub plan: Arc<Plan>,
    /// By stage.
    pub task_counts: Vec<u32>,
    /// The largest record that each sink's topic takes.
    pub sink_bytes: Vec<usize>,
    /// The sources and steps whose records are copied to [`Output::traces`].
    pub traced: Vec<String>,
    /// About how many of a node's latest records its [`Findings`] tell of.
    pub findings_memory: u64,
}
