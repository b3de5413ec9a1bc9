//! The modules and windows that a caller may see, and which pipelines use a version or a topic.

use std::collections::{BTreeMap, BTreeSet};

use brooklet_catalog::{Kind, ModuleVersion, Range, Revision};
use brooklet_plan::definition::Window;

use crate::plans::{self, layout_of};
use crate::types::UsedVersion;
use crate::{Caller, Control, Error};

/// The latest version of each.
pub async fn modules(
    control: &Control,
    caller: &Caller,
    range: Range<'_>,
) -> Result<Vec<ModuleVersion>, Error> {
    let hidden = caller.hidden(control, Kind::Module).await?;
    let mut modules = control.catalog.modules(with_room_for(&hidden, range)).await?;
    modules.retain(|module| !hidden.contains(&module.name));
    Ok(modules)
}

pub async fn windows(
    control: &Control,
    caller: &Caller,
    range: Range<'_>,
) -> Result<Vec<(String, Window)>, Error> {
    let hidden = caller.hidden(control, Kind::Window).await?;
    let mut windows = control.catalog.windows(with_room_for(&hidden, range)).await?;
    windows.retain(|(name, _)| !hidden.contains(name));
    Ok(windows)
}

fn with_room_for<'a>(hidden: &BTreeSet<String>, range: Range<'a>) -> Range<'a> {
    Range { limit: range.limit.saturating_add(hidden.len() as u32), ..range }
}

/// Every version of a module, newest first.
pub async fn module_versions(
    control: &Control,
    name: &str,
    pipelines: &[Revision],
) -> Result<Vec<UsedVersion>, Error> {
    let describe = |module: ModuleVersion| {
        let pins = |pipeline: &&Revision| {
            pipeline
                .deployment
                .modules
                .iter()
                .any(|it| it.name == name && it.version == module.version)
        };
        UsedVersion {
            used_by: pipelines.iter().filter(pins).map(|it| it.pipeline.clone()).collect(),
            version: module.version,
            sha256: module.sha256,
            size_bytes: module.size_bytes,
            uploaded_at: module.uploaded_at,
        }
    };
    Ok(control.catalog.module_versions(name).await?.into_iter().map(describe).collect())
}

/// By topic, the pipelines that name it, reject records to it, or read it through a pattern.
/// `in_kafka` has each topic's number of partitions.
pub async fn topic_users(
    control: &Control,
    pipelines: &[Revision],
    in_kafka: &BTreeMap<String, u32>,
) -> Result<BTreeMap<String, BTreeSet<String>>, Error> {
    let mut users = BTreeMap::<_, BTreeSet<_>>::new();
    for revision in pipelines {
        let layout = layout_of(&revision.deployment.layout)?;
        let mut topics = revision.deployment.topics.clone();
        topics.extend([layout.dead_letter_topic(), layout.late_topic()]);
        // One that cannot be planned reads nothing, and its status says why.
        if let Ok(plan) = plans::at_hand(control, revision).await {
            let read = plan
                .pipeline
                .sources
                .iter()
                .flat_map(|it| layout.partitions_of(it, &plan, in_kafka));
            topics.extend(read.flatten().map(|(topic, _)| topic.to_string()));
        }
        for topic in topics {
            users.entry(topic).or_default().insert(revision.pipeline.clone());
        }
    }
    Ok(users)
}
