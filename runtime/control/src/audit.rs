//! Reading the audit trail, and keeping it within bounds.

use std::sync::Arc;
use std::time::Duration;

use brooklet_catalog::Act;

use crate::types::{AuditEntry, Page};
use crate::{Caller, Control, Error};

const KEPT_FOR: Duration = Duration::from_secs(400 * 24 * 3600);
/// Writes of records, and refusals of callers who have no token.
const KEPT_ROUTINE: u32 = 100_000;
const PRUNE_EVERY: Duration = Duration::from_secs(600);
const CHUNK: u32 = 1_000;
/// A page ends early after so many chunks in which little was wanted.
const CHUNKS_A_PAGE: usize = 50;

#[derive(Default)]
pub struct AuditFilter {
    pub who: Option<String>,
    /// Of the pipeline, module, topic, window or token.
    pub name: Option<String>,
    /// Only entries whose id is below this.
    pub before: Option<i64>,
}

/// Newest first. A scoped token gets what it did itself, and what was done to its pipelines and topics.
pub async fn entries(
    control: &Control,
    caller: &Caller,
    filter: &AuditFilter,
    limit: usize,
) -> Result<Page<AuditEntry>, Error> {
    let is_own = |act: &Act| !caller.is_scoped() || act.who.as_ref() == Some(&caller.name);
    let is_wanted = |act: &Act| {
        let is_in_scope = match &*act.kind {
            "pipeline" => caller.has_pipeline(&act.name),
            "topic" => caller.may_write(&act.name),
            _ => false,
        };
        (is_own(act) || is_in_scope)
            && (filter.who.is_none() || filter.who == act.who)
            && filter.name.as_ref().is_none_or(|name| *name == act.name)
    };
    let (mut items, mut before) = (Vec::new(), filter.before.unwrap_or(i64::MAX));
    for _ in 0..CHUNKS_A_PAGE {
        let chunk = control.catalog.audit_entries(before, CHUNK).await?;
        let is_last = chunk.len() < CHUNK as usize;
        for brooklet_catalog::AuditEntry { id, at, act, status, detail } in chunk {
            if is_wanted(&act) {
                if items.len() == limit {
                    return Ok(Page { items, next: Some(before.to_string()) });
                }
                // Why someone else was refused may tell of what they have.
                let detail =
                    if is_own(&act) || status < Some(400) { detail } else { String::new() };
                let Act { who, address, action, kind, name } = act;
                items.push(AuditEntry { at, who, address, action, kind, name, status, detail });
            }
            before = id;
        }
        if is_last {
            return Ok(Page { items, next: None });
        }
    }
    Ok(Page { items, next: Some(before.to_string()) })
}

pub async fn keep_pruning(control: Arc<Control>) {
    loop {
        tokio::time::sleep(PRUNE_EVERY).await;
        if let Err(error) = control.catalog.prune_audit(KEPT_FOR, KEPT_ROUTINE).await {
            tracing::debug!("cannot prune the audit trail: {error}");
        }
    }
}
