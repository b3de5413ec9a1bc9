//! Records in and out of any topic of the cluster, registered or not.

use axum::Json;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use brooklet_control::blocking::blocking;
use brooklet_control::types::{LineError, Records, Written};
use brooklet_control::{Error as ControlError, topic_formats};
use brooklet_formats::{Encoder, Formats};
use brooklet_kafka::{Cluster, StoredRecord};
use brooklet_record::limits::{PAGE_ITEMS, POSTED_BYTES, RECORD_BYTES};
use brooklet_record::text::shorten;
use brooklet_record::{Record, RecordLine};
use serde::Deserialize;

use super::Problem;
use super::extract::{BodyLimit, Parameters, TopicName};
use crate::app::AppState;

const LISTED_MISTAKES: usize = 100;

/// Write records, one a line
#[utoipa::path(post, path = "/v1/topics/{name}/records", tag = "topics",
    params(("name" = String, Path),
        ("raw" = Option<bool>, Query, description = "Write them as they are, and not in the formats that a pipeline gives the topic")),
    request_body(content = String, content_type = "application/x-ndjson",
        example = r#"{"key": "a", "value": {"n": 1}}"#),
    responses((status = 200, description = "Kafka has them all", body = Written)))]
pub(super) async fn post_records(
    State(app): AppState,
    TopicName(topic): TopicName,
    parameters: Parameters,
    request: Request,
) -> Result<Json<Written>, Problem> {
    let formats = match parameters.flag("raw")? {
        true => Formats::default(),
        false => topic_formats::formats_of(&app.control, &topic).await,
    };
    let (what, remedy) = ("the request", "send the records in several, or raise --limit post-size");
    let body = BodyLimit { bytes: POSTED_BYTES.get(), what, remedy }.read(request).await?;
    let known = app.control.schemas.clone();
    let written = app.control.kafka(move |cluster| {
        let formats = known.prepare(formats, &topic).map_err(ControlError::from)?;
        write(cluster, &topic, &formats, &body)
    });
    let written = written.await?;
    Ok(Json(Written { written }))
}

fn write(cluster: &Cluster, topic: &str, formats: &Formats, body: &[u8]) -> Result<u64, Problem> {
    let partitions = partition_count(cluster, topic)?;
    // Lines are read twice, so that a mistake writes nothing and yet no copy of them all is held.
    let records = || {
        let lines = (1..).zip(body.split(|&byte| byte == b'\n'));
        lines.filter(|(_, text)| !text.trim_ascii().is_empty()).map(|(line, text)| {
            let parsed = parse(text, partitions).and_then(|(record, partition)| {
                Ok((Record::from_row(&Encoder::new(formats).write(record.row())?), partition))
            });
            parsed.map_err(|message| LineError { line, message })
        })
    };
    let mistakes: Vec<_> = records().filter_map(Result::err).take(LISTED_MISTAKES).collect();
    if !mistakes.is_empty() {
        return Err(ControlError::mistakes("nothing was written: the request", mistakes).into());
    }
    let partly = |error: brooklet_kafka::Error| {
        let problem = Problem::from(error);
        Problem::new(problem.status, format!("{problem} (other records may have been written)"))
    };
    let mut writer = cluster.writer(topic)?;
    let mut written = 0;
    for (record, partition) in records().flatten() {
        writer.send(&record.row(), partition).map_err(partly)?;
        written += 1;
    }
    writer.flush().map_err(partly)?;
    Ok(written)
}

fn parse(line: &[u8], partitions: u32) -> Result<(Record, Option<u32>), String> {
    #[derive(Deserialize)]
    struct Placement {
        partition: Option<u32>,
    }

    if line.len() > RECORD_BYTES.get() {
        let (length, flag) = (line.len(), RECORD_BYTES.flag());
        return Err(format!(
            "the line has {length} bytes, past the limit of {RECORD_BYTES}; split it, or raise {flag}"
        ));
    }
    let record = Record::parse(line).map_err(|problem| shorten(&problem, 500).to_owned())?;
    match serde_json::from_slice(line).ok().and_then(|placement: Placement| placement.partition) {
        Some(partition) if partition >= partitions => Err(format!(
            "there is no partition {partition}; the topic has {partitions}, numbered from 0"
        )),
        partition => Ok((record, partition)),
    }
}

fn partition_count(cluster: &Cluster, topic: &str) -> Result<u32, Problem> {
    cluster.topics()?.get(topic).copied().ok_or_else(|| {
        let detail = format!("Kafka has no topic {topic:?}; register it to have it created");
        Problem::new(StatusCode::NOT_FOUND, detail)
    })
}

/// Read the latest committed records
#[utoipa::path(get, path = "/v1/topics/{name}/records", tag = "topics",
    params(("name" = String, Path),
        ("limit" = Option<u32>, Query, minimum = 1, description = "Default: 20"),
        ("raw" = Option<bool>, Query, description = "Give their bytes, and not the JSON of their formats")),
    responses((status = 200, description = "Oldest first", body = Records)))]
pub(super) async fn latest_records(
    State(app): AppState,
    TopicName(topic): TopicName,
    parameters: Parameters,
) -> Result<Json<Records>, Problem> {
    let parameters = parameters.only(&["limit", "raw"])?;
    let limit = parameters.limit()?.unwrap_or(PAGE_ITEMS.get().min(20)) as usize;
    let name = topic.clone();
    app.control.kafka(move |cluster| partition_count(cluster, &name)).await?;
    let records = match parameters.flag("raw")? {
        true => app.control.kafka(move |cluster| cluster.latest(&topic, limit)).await?,
        false => topic_formats::latest_records(&app.control, &topic, limit).await?,
    };
    Ok(Json(Records { items: blocking(|| records.into_iter().map(line).collect()).await }))
}

fn line(stored: StoredRecord) -> RecordLine {
    let mut line = RecordLine::from(stored.record.row());
    (line.partition, line.offset) = (Some(stored.partition), Some(stored.offset));
    line
}
