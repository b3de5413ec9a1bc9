//! Showing a topic's records by the formats that pipelines give it.

use brooklet_catalog::Range;
use brooklet_formats::{Decoder, Formats};
use brooklet_kafka::{Cluster, StoredRecord};

use crate::{Control, Error, ErrorKind, plans};

/// The formats that some pipeline gives a topic. A sink's come first.
pub async fn formats_of(control: &Control, topic: &str) -> Formats {
    let plans = match control.catalog.pipelines(Range::ALL).await {
        Ok(revisions) => {
            let mut plans = Vec::new();
            for revision in &revisions {
                plans.extend(plans::at_hand(control, revision).await);
            }
            plans
        }
        // Topics can be read and written while the database is down, as pipelines run on.
        Err(_) => control.pools.plans(),
    };
    let (mut of_sinks, mut of_sources) = (Vec::new(), Vec::new());
    for plan in &plans {
        let sinks = plan.pipeline.sinks.iter().filter(|sink| sink.topic == topic);
        of_sinks.extend(sinks.map(|sink| sink.formats_to_read()));
        let sources = plan.pipeline.sources.iter().filter(|it| it.subscription.matches(topic));
        of_sources.extend(sources.map(|source| source.formats.clone()));
    }
    of_sinks.into_iter().chain(of_sources).find(|it| !it.is_plain()).unwrap_or_default()
}

/// A topic's latest records, as JSON wherever its formats or their own framing allow.
pub async fn latest_records(
    control: &Control,
    topic: &str,
    count: usize,
) -> Result<Vec<StoredRecord>, Error> {
    let formats = formats_of(control, topic).await;
    let (payloads, topic) = (control.schemas.payloads(), topic.to_owned());
    let read = move |cluster: &Cluster| {
        let mut records = cluster.latest(&topic, count)?;
        let each = records.iter_mut().map(|stored| &mut stored.record).collect();
        let decoded = Decoder::for_display(&formats, &payloads).read_all(each, &topic);
        decoded.map(|_| records).map_err(|cause| Error::new(ErrorKind::Unavailable, cause))
    };
    control.kafka(read).await
}
