//! A pipeline's revisions, and what changed from each to the next.

use std::time::Duration;

use brooklet_catalog::{Deployment, Reason, Revision};
use similar::TextDiff;

use crate::blocking::blocking;
use crate::plans::pinned_modules;
use crate::types::{Page, RevisionAction, RevisionDescription};
use crate::{Control, Error};

/// A page ends early once its files come to this much.
const PAGE_BYTES: usize = 8 << 20;
/// Read at a time, so that a long page of large files is never held whole.
const CHUNK: u32 = 16;
/// After this long, a diff settles for larger hunks.
const DIFF_TIME: Duration = Duration::from_millis(200);

/// At most `limit` revisions, newest first, from the first below `before`.
pub async fn revisions(
    control: &Control,
    name: &str,
    mut before: Option<u64>,
    limit: u32,
) -> Result<Page<RevisionDescription>, Error> {
    crate::plans::current(control, name).await?;
    let (mut items, mut bytes) = (Vec::new(), 0);
    while (items.len() as u32) < limit && bytes < PAGE_BYTES {
        let wanted = CHUNK.min(limit - items.len() as u32);
        // One more, to compare the last with.
        let read = control.catalog.revisions(name, before, wanted + 1).await?;
        let has_more = read.len() > wanted as usize;
        let chunk: Vec<_> = blocking(move || {
            let listed = read.iter().enumerate().take(wanted as usize);
            listed.map(|(index, revision)| describe(revision, read.get(index + 1))).collect()
        })
        .await;
        bytes += chunk.iter().map(|revision| revision.text.len()).sum::<usize>();
        before = chunk.last().map(|revision| revision.revision);
        items.extend(chunk);
        if !has_more {
            return Ok(Page { items, next: None });
        }
    }
    Ok(Page { items, next: before.map(|number| number.to_string()) })
}

fn describe(revision: &Revision, earlier: Option<&Revision>) -> RevisionDescription {
    let (action, rollback_to, reset_to) = match revision.reason.clone() {
        Reason::Deploy { .. } => (RevisionAction::Deploy, None, None),
        Reason::Rollback { to, .. } => (RevisionAction::Rollback, Some(to), None),
        Reason::Reset { to } => (RevisionAction::Reset, None, to),
    };
    RevisionDescription {
        revision: revision.number,
        deployed_at: revision.deployed_at,
        author: revision.author.clone(),
        action,
        rollback_to,
        reset: revision.reason.clears_state(),
        reset_to,
        text: revision.deployment.text.clone(),
        vars: revision.deployment.vars.clone(),
        modules: pinned_modules(&revision.deployment),
        diff: earlier.map(|earlier| diff(earlier, revision)),
    }
}

/// As a unified diff, of the parts `N/pipeline`, `N/pinned` and `N/schemas`.
pub fn diff(earlier: &Revision, later: &Revision) -> String {
    let part = |part: &str, text_of: fn(&Deployment) -> String| {
        let [old, new] = [earlier, later].map(|revision| text_of(&revision.deployment));
        let [from, to] = [earlier, later].map(|revision| format!("{}/{part}", revision.number));
        let lines = TextDiff::configure().timeout(DIFF_TIME).diff_lines(&old, &new);
        lines.unified_diff().missing_newline_hint(false).header(&from, &to).to_string()
    };
    let files = |deployment: &Deployment| {
        deployment.files.iter().map(|(path, text)| format!("file {path:?}\n{text}\n")).collect()
    };
    let text = |deployment: &Deployment| deployment.text.clone();
    [part("pipeline", text), part("pinned", pinned), part("schemas", files)].concat()
}

/// All that makes a revision beside its file, a line each.
fn pinned(deployment: &Deployment) -> String {
    // A deleted module's versions are counted again from 1, so the number alone may mislead.
    let modules = deployment.modules.iter().map(|module| {
        format!("module {}@{} (sha256 {:.12})\n", module.name, module.version, module.sha256)
    });
    let vars = deployment.vars.iter().map(|(name, value)| format!("var {name:?} = {value:?}\n"));
    let windows = deployment.windows.iter().map(|(name, json)| format!("window {name} = {json}\n"));
    let schemas = deployment.schemas.iter();
    let schemas = schemas.filter_map(|(name, it)| Some(format!("schema {name} = id {}\n", it.id?)));
    modules.chain(vars).chain(windows).chain(schemas).collect()
}
