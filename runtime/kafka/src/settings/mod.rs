//! An operator's Kafka properties, with librdkafka's names or Java's.
//!
//! Java's are turned into librdkafka's, which both of our clients read. A setting that only tunes
//! some other application is left out with a warning. All others that cannot be honoured are
//! refused together. No message repeats a value, which may be a password.

mod java;
mod properties;
#[cfg(test)]
mod tests;

use java_properties::PropertiesIter;
use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;

use crate::{Error, Result};

pub use self::properties::Settings;

/// Brooklet chooses these, or has no use for them. A name that ends in a dot begins others.
const UNUSED: &str = "acks allow.auto.create.topics application.id auto.commit.interval.ms \
    auto.offset.reset auto.register.schemas basic.auth. batch.size bearer.auth. buffer.memory \
    default.api.timeout.ms default.key.serde default.value.serde delivery.timeout.ms \
    enable.auto.commit enable.idempotence enable.partition.eof fetch.max.wait.ms group.id \
    group.instance.id group.protocol isolation.level key.deserializer key.serializer linger.ms \
    max.block.ms max.in.flight.requests.per.connection max.poll.records \
    partition.assignment.strategy partitioner partitioner.class processing.guarantee \
    receive.buffer.bytes replication.factor request.timeout.ms retries sasl.login.connect. \
    sasl.login.read. sasl.login.refresh. sasl.login.retry. schema.registry. send.buffer.bytes \
    specific.avro.reader ssl.enabled.protocols ssl.protocol transaction.timeout.ms \
    transactional.id use.latest.version value.deserializer value.serializer \
    admin. application.server cache.max.bytes.buffering commit.interval.ms consumer. \
    default.deserialization. default.production. default.timestamp.extractor global.consumer. \
    main.consumer. num.standby.replicas num.stream.threads producer. restore.consumer. \
    rocksdb.config.setter state.dir statestore.cache.max.bytes topology.optimization";

/// Both clients must trust and be trusted alike, so no other setting of TLS or OAuth is taken.
const SECURITY: &str = "ssl.ca.location ssl.ca.pem ssl.certificate.location ssl.certificate.pem \
    ssl.cipher.suites ssl.curves.list ssl.endpoint.identification.algorithm ssl.key.location \
    ssl.key.password ssl.key.pem ssl.keystore.location ssl.keystore.password ssl.sigalgs.list \
    sasl.oauthbearer.client.id sasl.oauthbearer.client.secret sasl.oauthbearer.extensions \
    sasl.oauthbearer.method sasl.oauthbearer.scope sasl.oauthbearer.token.command \
    sasl.oauthbearer.token.endpoint.url";

const PROTOCOLS: &str = "PLAINTEXT SSL SASL_PLAINTEXT SASL_SSL";

fn is_among(name: &str, list: &str) -> bool {
    list.split(' ').any(|it| name == it || (it.ends_with('.') && name.starts_with(it)))
}

/// Whether only Brooklet's own client reads it.
pub(crate) fn is_own(name: &str) -> bool {
    name.starts_with("sasl.oauthbearer.") || name == "max.request.size"
}

/// Reads a file of properties. The error is the number of a line that is no setting.
///
/// A backslash is an escape to Java and a character to librdkafka, so a file is read as Java's only
/// if it has a setting that librdkafka lacks, or one with a colon for its equals sign.
pub fn parse_properties(text: &str) -> Result<Settings, usize> {
    let text = text.trim_start_matches('\u{feff}');
    let mut settings = Settings::new();
    let has_colon =
        |line: &str| line.split_once(':').is_some_and(|(name, _)| is_name(name.trim_end()));
    if text
        .lines()
        .map(str::trim_start)
        .any(|line| java::begins_own_setting(line) || has_colon(line))
    {
        PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8)
            .read_into(|name, value| drop(settings.insert(name, value.trim().into())))
            .map_err(|error| error.line_number().unwrap_or(1))?;
        return Ok(settings);
    }
    for (line, number) in text.lines().map(str::trim).zip(1..) {
        match line.split_once('=') {
            _ if line.is_empty() || line.starts_with(['#', '!']) => {}
            Some((name, value)) if !name.is_empty() => {
                settings.insert(name.trim_end().into(), value.trim_start().into());
            }
            _ => return Err(number),
        }
    }
    Ok(settings)
}

/// The settings under librdkafka's names, the names of those that are unused, and the problems.
pub(crate) fn translate(mut settings: Settings) -> (Settings, Vec<String>, Vec<String>) {
    let unused = settings.extract_if(.., |name, _| is_among(name, UNUSED));
    let unused = unused.map(|(name, _)| name).collect();
    let mut problems = java::translate(&mut settings);
    settings.retain(|name, value| {
        let problem = problem_with(name, value);
        problems.extend(problem.as_ref().map(|problem| describe(name, problem)));
        problem.is_none()
    });
    (settings, unused, problems)
}

fn is_name(text: &str) -> bool {
    text.contains('.')
        && text.bytes().all(|byte| byte.is_ascii_lowercase() || b"._".contains(&byte))
}

/// A line of Java's that has lost its backslash is read as a name, and may be a password.
fn describe(name: &str, problem: &str) -> String {
    match is_name(name) {
        true => format!("{name:?} {problem}"),
        false => "a line begins with no setting's name; if it continues a value, end the line \
                  before it with a backslash and nothing after that"
            .into(),
    }
}

fn problem_with(name: &str, value: &str) -> Option<String> {
    // librdkafka would take "45s" for 45 milliseconds.
    if (name.ends_with(".ms") || name.ends_with(".bytes")) && value.parse::<i64>().is_err() {
        return Some("must be a whole number, with no unit".into());
    }
    if name == "security.protocol" && !is_among(&value.to_ascii_uppercase(), PROTOCOLS) {
        return Some(format!("must be one of {}", PROTOCOLS.replace(' ', ", ")));
    }
    if is_among(name, "ssl. sasl.oauthbearer.") && !is_among(name, SECURITY) {
        return Some("is not supported; remove it".into());
    }
    match ClientConfig::new().set(name, value).create_native_config() {
        _ if is_own(name) => None,
        Ok(_) => None,
        Err(KafkaError::ClientConfig(_, problem, ..)) if problem.starts_with("No such") => {
            Some("is unknown; correct or remove it".into())
        }
        Err(KafkaError::ClientConfig(_, problem, ..)) => {
            Some(format!("is wrong: {}", problem.replace(&format!("\"{value}\""), "\"…\"")))
        }
        Err(_) => Some("holds a character that no setting can".into()),
    }
}

pub(crate) fn refuse_together(problems: &[String]) -> Result<()> {
    match problems {
        [] => Ok(()),
        _ => Err(Error::Refused(format!(
            "these Kafka settings cannot be honoured:\n  {}",
            problems.join("\n  ")
        ))),
    }
}
