//! What a file uses of the cluster around it, for the checks that only a node can make.

use brooklet_formats::Part;

use super::{Draft, FileLocation, Pipeline, Subscription, fill_secrets};

#[derive(Clone, Copy, Debug)]
pub enum Use<'a> {
    Source(&'a Subscription),
    Sink(&'a str),
    /// A topic under `[topics]`.
    Declared(&'a str),
    /// A schema subject that a sink names.
    Subject(&'a str),
    Secret(&'a str),
}

impl Pipeline {
    /// Each with the table and the key that name it.
    fn visit_uses(&self, mut visit: impl FnMut(Use<'_>, &FileLocation, &str)) {
        // A name that could not be read is empty, and has its mistake already.
        for source in self.sources.iter().filter(|it| !it.subscription.as_str().is_empty()) {
            let key = if source.location.has("pattern") { "pattern" } else { "topic" };
            visit(Use::Source(&source.subscription), &source.location, key);
        }
        for sink in self.sinks.iter().filter(|sink| !sink.topic.is_empty()) {
            visit(Use::Sink(&sink.topic), &sink.location, "topic");
            for part in Part::BOTH {
                if let Some(subject) = &sink.formats.of(part).subject {
                    visit(Use::Subject(subject), &sink.location, &part.setting("subject"));
                }
            }
        }
        for topic in self.topics.keys() {
            let location = self.topic_locations.get(topic).cloned().unwrap_or_default();
            visit(Use::Declared(topic), &location, "");
        }
        let of_sources = self.sources.iter().map(|source| (&source.params, &source.location));
        for (params, location) in
            of_sources.chain(self.steps.iter().map(|it| (&it.params, &it.location)))
        {
            // A name that is wrong ends this, as it ends the filling in.
            drop(fill_secrets(params, &mut |name| {
                visit(Use::Secret(name), location, "params");
                Ok(String::new())
            }));
        }
    }

    /// The first thing that `judge` has against it.
    pub fn objection(&self, mut judge: impl FnMut(Use<'_>) -> Option<String>) -> Option<String> {
        let mut first = None;
        self.visit_uses(|used, _, _| first = first.take().or_else(|| judge(used)));
        first
    }
}

impl Draft {
    /// Adds each mistake that `judge` finds, at its line. Returns whether there was any.
    pub fn judge(&mut self, mut judge: impl FnMut(Use<'_>) -> Option<String>) -> bool {
        let (Draft { pipeline, problems }, mut has_any) = (self, false);
        pipeline.visit_uses(|used, location, key| {
            let Some(mistake) = judge(used) else { return };
            // Kafka's refusal of a topic names the setting that it minds.
            let is_named =
                |setting: &&str| key.is_empty() && mistake.to_lowercase().contains(*setting);
            let setting = ["replication", "partitions", "config"].into_iter().find(is_named);
            location.report(problems, setting.unwrap_or(key), mistake);
            has_any = true;
        });
        has_any
    }
}
