//! Creating, describing and deleting topics.

mod config;
mod create;

use std::collections::BTreeMap;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};
use kafka_protocol::messages::{DeleteRecordsRequest, DeleteTopicsRequest};

use crate::cluster::REQUEST_TIMEOUT;
use crate::connection::{Call, topic_name};
use crate::error::RequestError;
use crate::lookups::Share;
use crate::{Cluster, Partition, Result};

pub use self::config::TopicConfig;
pub use self::create::NewTopic;

/// How long a controller may take over a change.
const CHANGE_MILLIS: i32 = 10_000;

impl Cluster {
    /// The embedded broker cannot delete; its topics go when it does.
    pub fn delete_topics(&self, names: &[String]) -> Result<()> {
        if names.is_empty() || self.is_embedded() {
            return Ok(());
        }
        let request = DeleteTopicsRequest::default()
            .with_topic_names(names.iter().map(|name| topic_name(name)).collect())
            .with_timeout_ms(CHANGE_MILLIS);
        self.ask_controller(&request, |answer| {
            let absent = ResponseError::UnknownTopicOrPartition.code();
            answer.responses.iter().filter(|it| it.error_code != absent).try_for_each(|it| {
                let name = it.name.as_ref().map_or("", |name| name.as_str());
                RequestError::check(it.error_code, || format!("deleting the topic {name:?}"))
            })
        })
    }

    /// Has Kafka drop the records before these offsets.
    pub fn purge(&self, before: &BTreeMap<Partition, i64>) -> Result<()> {
        let request = |share: &Share<'_>| {
            let topics = share.iter().map(|(name, partitions)| {
                let partitions = partitions.iter().map(|(number, _)| {
                    let offset = before[&((*name).into(), number.cast_unsigned())];
                    DeleteRecordsPartition::default()
                        .with_partition_index(*number)
                        .with_offset(offset)
                });
                DeleteRecordsTopic::default()
                    .with_name(topic_name(name))
                    .with_partitions(partitions.collect())
            });
            // The leader drops them at once. Its followers are not waited for.
            DeleteRecordsRequest::default().with_topics(topics.collect()).with_timeout_ms(0)
        };
        let partitions = Vec::from_iter(before.keys().filter(|_| !self.is_embedded()).cloned());
        self.ask_leaders(&partitions, "purging", request, |_| Vec::new()).map(drop)
    }

    fn ask_controller<R: Call, T>(
        &self,
        request: &R,
        judge: impl Fn(R::Response) -> Result<T, RequestError>,
    ) -> Result<T> {
        // A cluster that is down is known sooner than a change may take.
        self.look_up(|brokers, budget| brokers.controller(budget.left()))?;
        self.keep_trying(3 * REQUEST_TIMEOUT, |brokers, budget| {
            let controller = brokers.controller(budget.left())?;
            brokers.call_while(&controller, request, budget.left(), |_| true).and_then(&judge)
        })
    }
}
