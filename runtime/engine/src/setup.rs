//! What a task is told once, when it starts.

use std::collections::BTreeMap;
use std::sync::Arc;

use brooklet_formats::Payloads;
use brooklet_plan::{Placement, Plan};
use brooklet_record::time::Span;

/// What all tasks of a pipeline have in common.
#[derive(Clone, Debug)]
pub struct Setup {
    pub plan: Arc<Plan>,
    /// By stage.
    pub placements: Vec<Placement>,
    /// What the sources' records hold.
    pub payloads: Payloads,
    /// By sink.
    pub sinks: Vec<SinkRules>,
    /// The sources and steps whose records are copied to [`Output::traces`].
    pub traced: Vec<String>,
    /// About how many of a node's latest records its [`Findings`] tell of.
    pub findings_memory: u64,
}

/// What a sink's topic takes. Any other record would fail its transaction, and every retry of it.
#[derive(Clone, Debug, Default)]
pub struct SinkRules {
    pub record_bytes: usize,
    pub needs_key: bool,
    /// Otherwise results are only checked against the sink's format, and stay JSON.
    pub is_encoded: bool,
    /// None where there is no topic, as in a test.
    pub partitions: Option<u32>,
    /// A timestamp is raised so that it is no older than this.
    pub oldest_timestamp: Option<Span>,
    /// The fingerprints of records that a broker has refused, with its reasons.
    pub refused: BTreeMap<u64, String>,
}

impl SinkRules {
    pub fn up_to(record_bytes: usize) -> SinkRules {
        SinkRules { record_bytes, ..SinkRules::default() }
    }
}
