use std::collections::BTreeMap;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use brooklet_catalog::{Kind, Range};
use brooklet_control::Error as ControlError;
use brooklet_control::types::{Page, Topic};
use brooklet_plan::definition::TopicSpec;

use super::Problem;
use super::extract::{BodyLimit, Paging, TopicName, created_if};
use crate::app::{AppState, Calling};

const KIND: &str = "registered topic";

fn describe((name, spec): (String, TopicSpec)) -> Topic {
    let TopicSpec { partitions, replication, config } = spec;
    Topic {
        name,
        partitions: partitions.unwrap_or_default(),
        replication,
        config,
        not_applied: Vec::new(),
    }
}

fn not_applied(wanted: &TopicSpec, actual: &TopicSpec) -> Vec<String> {
    let settings = |TopicSpec { partitions, replication, config }: &TopicSpec| {
        let counts = [("partitions", partitions), ("replication", replication)].into_iter();
        let counts =
            counts.filter_map(|(name, count)| Some((name.to_owned(), count.as_ref()?.to_string())));
        BTreeMap::from_iter(counts.chain(config.clone()))
    };
    let actual = settings(actual);
    let differing =
        settings(wanted).into_iter().filter(|(name, value)| actual.get(name) != Some(value));
    let describe = |(name, value): (String, String)| match actual.get(&name) {
        Some(actual) => format!("{name} is {actual}, not {value}"),
        None => format!("{name} is not known to Kafka"),
    };
    differing.map(describe).collect()
}

/// List the registered topics
#[utoipa::path(get, path = "/v1/topics", tag = "topics", params(Paging),
    responses((status = 200, description = "A page", body = Page<Topic>)))]
pub(super) async fn list_topics(
    State(app): AppState,
    Calling(caller): Calling,
    paging: Paging,
) -> Result<Json<Page<Topic>>, Problem> {
    let topics = app.control.catalog.topics(Range { after: &paging.after, ..Range::ALL }).await?;
    let topics =
        topics.into_iter().filter(|(name, _)| caller.may_read(name)).map(describe).collect();
    Ok(Json(paging.page(topics, |topic: &Topic| topic.name.clone())))
}

/// Register a topic, and create it in Kafka if it is missing
#[utoipa::path(put, path = "/v1/topics/{name}", tag = "topics", params(("name" = String, Path)),
    request_body(content = Object, content_type = "application/json",
        description = "Any of `partitions`, `replication` and `config`",
        example = json!({"partitions": 4, "config": {"retention.ms": -1}})),
    responses(
        (status = 201, description = "Newly registered", body = Topic),
        (status = 200, description = "It was registered before", body = Topic)))]
pub(super) async fn put_topic(
    State(app): AppState,
    TopicName(name): TopicName,
    request: Request,
) -> Result<(StatusCode, Json<Topic>), Problem> {
    let text = BodyLimit::DEFINITION.read_text(request).await?;
    let text = if text.trim().is_empty() { "{}" } else { &text };
    let wanted = TopicSpec::from_json(text)
        .map_err(|problems| ControlError::in_definition("the topic", &problems))?;
    let (topic, spec) = (name.clone(), wanted.clone());
    let actual = app.control.kafka(move |cluster| {
        let partitions = Some(cluster.ensure_topic(&topic, &spec)?);
        let actual = cluster.as_they_are(&[(topic.clone(), spec)])?.remove(&topic);
        Ok::<_, ControlError>(TopicSpec { partitions, ..actual.unwrap_or_default() })
    });
    let actual = actual.await?;
    let is_new = app.control.catalog.put_topic(&name, &actual).await?;
    let not_applied = not_applied(&wanted, &actual);
    Ok(created_if(is_new, Topic { not_applied, ..describe((name, actual)) }))
}

/// Describe a registered topic
#[utoipa::path(get, path = "/v1/topics/{name}", tag = "topics", params(("name" = String, Path)),
    responses((status = 200, description = "The topic", body = Topic)))]
pub(super) async fn get_topic(
    State(app): AppState,
    TopicName(name): TopicName,
) -> Result<Json<Topic>, Problem> {
    let spec = app
        .control
        .catalog
        .topic(&name)
        .await?
        .ok_or_else(|| ControlError::not_found(KIND, &name))?;
    Ok(Json(describe((name, spec))))
}

/// Unregister a topic that no pipeline uses; it stays in Kafka
#[utoipa::path(delete, path = "/v1/topics/{name}", tag = "topics", params(("name" = String, Path)),
    responses((status = 204, description = "Unregistered")))]
pub(super) async fn delete_topic(
    State(app): AppState,
    Calling(caller): Calling,
    TopicName(name): TopicName,
) -> Result<StatusCode, Problem> {
    caller.ensure_replaceable(&app.control, Kind::Topic, &name).await?;
    let existed = app.control.catalog.delete_topic(&name).await?;
    Ok(existed
        .then_some(StatusCode::NO_CONTENT)
        .ok_or_else(|| ControlError::not_found(KIND, &name))?)
}
