//! `/topics`: those that are registered or that a pipeline uses, and the latest records of each.

use std::collections::BTreeSet;
use std::time::Duration;

use axum::response::Response;
use brooklet_catalog::Range;
use brooklet_control::{Error as ControlError, usage};
use brooklet_plan::definition::{TopicSpec, check_topic_name};
use maud::{Markup, html};

use super::frame::{Pace, Page, Visit};
use super::parts::{heading, nothing, table, users};
use super::{latest, results};
use crate::api::Problem;

/// The list is shown without partitions rather than wait longer for Kafka.
const KAFKA_PATIENCE: Duration = Duration::from_secs(2);

pub(super) async fn list_page(visit: Visit) -> Response {
    visit.show(list(&visit).await)
}

pub(super) async fn topic_page(visit: Visit) -> Response {
    visit.show(topic(&visit).await)
}

async fn list(visit: &Visit) -> Result<Page, Problem> {
    let registered = visit.app.control.catalog.topics(Range::ALL).await?;
    let pipelines = visit.caller.pipelines(&visit.app.control).await?;
    let specs = registered.clone();
    let ask =
        visit.app.control.kafka(move |it| Some((it.topics().ok()?, it.as_they_are(&specs).ok()?)));
    let (in_kafka, actual) = tokio::time::timeout(KAFKA_PATIENCE, ask).await.ok().flatten().unzip();
    let partitions = |name: &str| {
        html! {
            @match in_kafka.as_ref().map(|topics| topics.get(name)) {
                Some(Some(partitions)) => (partitions),
                Some(None) => span.tag.warning { "not in Kafka" },
                None => span.unknown title="Kafka did not answer" { "unknown" },
            }
        }
    };
    let mut topics =
        usage::topic_users(&visit.app.control, &pipelines, &in_kafka.clone().unwrap_or_default())
            .await?;
    topics.extend(Vec::from_iter(
        registered
            .iter()
            .filter(|it| !topics.contains_key(&it.0))
            .map(|it| (it.0.clone(), BTreeSet::new())),
    ));
    topics.retain(|name, _| visit.caller.may_read(name));
    let registration = |name: &String| match registered.iter().any(|it| it.0 == *name) {
        true => settings(actual.as_ref().and_then(|actual| actual.get(name))),
        false => "not registered".into(),
    };
    let may_write = visit.viewer.may_write();
    let head = html! {
        th { "Topic" } th.number { "Partitions" } th { "Used by" } th { "Registration" }
        th { span.unseen { "Actions" } }
    };
    let rows = html! { @for (name, users) in &topics { (row(name, &registration(name), partitions(name), users, may_write && visit.caller.may_write(name))) } };
    let about = html! { "The topics that pipelines use, and those registered here. Open one to see its records." };
    let content = html! {
        (heading("Topics", about, html! {}))
        @if may_write { (register()) }
        section.card #topics {
            @if topics.is_empty() {
                (nothing("No topics yet", html! {
                    "Registering a topic creates it in Kafka if it is missing. A pipeline can also \
                     read any topic that Kafka already has."
                }))
            } @else {
                (table("Topics", head, rows))
            }
        }
    };
    Ok(Page::new("Topics", Pace::Slow, content))
}

fn register() -> Markup {
    html! {
        form.card.padded.fields #register data-form="topic" data-keep aria-label="Register a topic" {
            label.wide { "Name" input name="name" required autocomplete="off" placeholder="sensor.data"; }
            label { "Partitions" input name="partitions" type="number" min="1" placeholder="Broker's default"; }
            label { "Replication" input name="replication" type="number" min="1" placeholder="Broker's default"; }
            button.primary { "Register" }
            div role="alert" {}
        }
    }
}

fn row(
    name: &str,
    registration: &str,
    partitions: Markup,
    pipelines: &BTreeSet<String>,
    may_write: bool,
) -> Markup {
    let users = users(pipelines);
    html! {
        tr id={ "topic-" (name) } {
            th scope="row" { a href={ "/topics/" (name) } { (name) } }
            td.number { (partitions) }
            td { @match &users { Some(users) => (users), None => span.muted { "–" }, } }
            td.prose.muted { (registration) }
            td.number {
                @if may_write && users.is_none() {
                    button.danger data-action={ "DELETE /v1/topics/" (name) }
                        data-ask={ "Unregister the topic " (name) "?" }
                        data-consequence="It stays in Kafka, with its records."
                        data-done={ "Unregistered the topic " (name) "." } { "Unregister" }
                }
            }
        }
    }
}

/// Those that Kafka has now, if it has told.
fn settings(spec: Option<&TopicSpec>) -> String {
    let Some(spec) = spec else { return "registered".into() };
    let replication = spec.replication.map(|copies| format!("replication {copies}"));
    let config = spec.config.iter().map(|(name, value)| format!("{name} = {value}"));
    ["registered".into()]
        .into_iter()
        .chain(replication)
        .chain(config)
        .collect::<Vec<_>>()
        .join(", ")
}

async fn topic(visit: &Visit) -> Result<Page, Problem> {
    let name = visit.segment("name");
    check_topic_name(name).map_err(|_| ControlError::not_found("topic", name))?;
    let latest = latest::of_topics(&visit.app.control, &visit.app.latest_results, vec![name])
        .await
        .pop()
        .flatten();
    let advice = html! {
        "To send some from a file: "
        code { "brooklet produce " (name) " FILE --brokers " (visit.app.control.cluster.brokers()) }
    };
    let content = html! {
        div.heading #heading { div { p.crumbs { a href="/topics" { "Topics" } " /" } h1 { (name) } } }
        section.card #records {
            header { h2 { "Latest records" } p.meta { "Committed only, the last written first" } }
            (results::show("Latest records", latest.as_deref(), nothing("No records yet", advice)))
        }
        @if visit.viewer.may_write() && visit.caller.may_write(name) {
            form.card.padded.stack #send data-form="records" data-keep aria-label="Send records" {
                input type="hidden" name="topic" value=(name);
                label {
                    "Send records, one a line"
                    textarea name="records" rows="3" required spellcheck="false"
                        placeholder=(r#"{"key": "a", "value": {"n": 1}}"#) {}
                }
                div role="alert" {}
                div.row { button.primary { "Send" } }
            }
        }
    };
    Ok(Page::new(name, Pace::Quick, content))
}
