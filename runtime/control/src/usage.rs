//! Which pipelines use a module's version, or a topic.

use std::collections::{BTreeMap, BTreeSet};

use brooklet_catalog::Revision;

use crate::plans::{self, layout_of};
use crate::types::UsedVersion;
use crate::{Control, Error};

/// Every version of a module, newest first.
pub async fn module_versions(
    control: &Control,
    name: &str,
    pipelines: &[Revision],
) -> Result<Vec<UsedVersion>, Error> {
    let describe = |module: brooklet_catalog::ModuleVersion| {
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
