//! Where a file names topics, for the checks that need a cluster.

use super::{Draft, Subscription};

#[derive(Clone, Copy, Debug)]
pub enum TopicUse<'a> {
    Read(&'a Subscription),
    Written(&'a str),
    /// Under `[topics]`.
    Declared(&'a str),
}

impl Draft {
    /// Adds each mistake that `judge` finds, at the line that names the topic.
    pub fn judge_topics(&mut self, mut judge: impl FnMut(TopicUse<'_>) -> Option<String>) {
        let Draft { pipeline, problems } = self;
        let read = pipeline.sources.iter().map(|source| {
            let key = if source.location.has("pattern") { "pattern" } else { "topic" };
            (TopicUse::Read(&source.subscription), &source.location, key)
        });
        let written =
            pipeline.sinks.iter().map(|it| (TopicUse::Written(&it.topic), &it.location, "topic"));
        let declared = pipeline.topic_locations.iter();
        let declared = declared.map(|(name, location)| (TopicUse::Declared(name), location, ""));
        for (used, location, key) in read.chain(written).chain(declared) {
            // One that could not be read has its mistake already.
            if matches!(used, TopicUse::Written(""))
                || matches!(used, TopicUse::Read(it) if it.as_str().is_empty())
            {
                continue;
            }
            let Some(mistake) = judge(used) else { continue };
            // Kafka's refusal names the setting that it minds.
            let names = |setting: &&str| mistake.to_lowercase().contains(*setting);
            let setting = ["replication", "partitions", "config"].into_iter().find(names);
            location.report(problems, setting.filter(|_| key.is_empty()).unwrap_or(key), mistake);
        }
    }
}
