//! The registry's routes.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use brooklet_formats::{Notation, SchemaId, SchemaText};
use brooklet_record::limits::SCHEMA_BYTES;
use brooklet_record::text::shorten;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use ureq::Agent;
use ureq::http::{Method, Request};

use crate::Error;
use crate::access::{Access, Credentials};

const PATIENCE: Duration = Duration::from_secs(10);
const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// The codes for a subject, a version and a schema that it lacks.
const ABSENCES: [u64; 3] = [40401, 40402, 40403];

pub(crate) struct Api {
    access: Access,
    agent: Agent,
    /// The server that answered last.
    preferred: AtomicUsize,
}

/// One document as the registry has it.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Entry {
    pub(crate) schema: String,
    /// None for Avro.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) schema_type: Option<String>,
    pub(crate) references: Option<Vec<Reference>>,
    #[serde(skip_serializing)]
    pub(crate) id: Option<u32>,
    #[serde(skip_serializing)]
    pub(crate) guid: Option<String>,
    #[serde(skip_serializing)]
    pub(crate) version: Option<i64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Reference {
    pub(crate) name: String,
    pub(crate) subject: String,
    pub(crate) version: i64,
}

const TYPE_NAMES: [(&str, Notation); 3] =
    [("AVRO", Notation::Avro), ("PROTOBUF", Notation::Protobuf), ("JSON", Notation::JsonSchema)];

impl Entry {
    pub(crate) fn new(notation: Notation, schema: &str, references: Vec<Reference>) -> Entry {
        let name = TYPE_NAMES[1..].iter().find(|(_, known)| *known == notation);
        let (schema_type, references) = (name.map(|(name, _)| (*name).into()), Some(references));
        Entry { schema: schema.into(), schema_type, references, ..Entry::default() }
    }

    fn notation(&self) -> Result<Notation, String> {
        let name = self.schema_type.as_deref().unwrap_or("AVRO");
        let known = TYPE_NAMES.iter().find(|(known, _)| *known == name);
        known
            .map(|(_, notation)| *notation)
            .ok_or_else(|| format!("its type, {name:?}, is unknown"))
    }
}

pub(crate) fn subject_path(subject: &str) -> String {
    format!("subjects/{}", utf8_percent_encode(subject, ESCAPED))
}

impl Api {
    pub(crate) fn new(access: Access) -> Api {
        let config = Agent::config_builder()
            .tls_config(access.tls.clone())
            .timeout_global(Some(PATIENCE))
            .http_status_as_error(false)
            .max_redirects(0);
        Api { access, agent: config.build().new_agent(), preferred: AtomicUsize::new(0) }
    }

    pub(crate) fn by_id(&self, id: SchemaId) -> Result<Option<Entry>, Error> {
        let kind = if let SchemaId::Guid(_) = id { "guids" } else { "ids" };
        self.call(&format!("schemas/{kind}/{id}"), None)
    }

    /// With no version, or one below 1, the latest.
    pub(crate) fn version(
        &self,
        subject: &str,
        version: Option<i64>,
    ) -> Result<Option<Entry>, Error> {
        let version = version.filter(|it| *it > 0).map_or("latest".into(), |it| it.to_string());
        self.call(&format!("{}/versions/{version}", subject_path(subject)), None)
    }

    /// With all that it refers to.
    pub(crate) fn whole(&self, entry: Entry) -> Result<SchemaText, Error> {
        let notation = entry.notation()?;
        SchemaText::collect(notation, ("schema".into(), Ok(entry)), &mut |_, place| {
            let entry = place.or_else(|Reference { subject, version, .. }| {
                self.version(&subject, Some(version))?.ok_or_else(|| {
                    Error::from(format!(
                        "it refers to version {version} of {subject:?}, which is gone"
                    ))
                })
            })?;
            let references = entry.references.unwrap_or_default().into_iter();
            Ok((entry.schema, references.map(|it| (it.name.clone(), Err(it))).collect()))
        })
    }

    /// A GET, or with a body a POST. None if the registry has no such thing.
    pub(crate) fn call<T: DeserializeOwned>(
        &self,
        path: &str,
        body: Option<&Entry>,
    ) -> Result<Option<T>, Error> {
        let (urls, first) = (&self.access.urls, self.preferred.load(Ordering::Relaxed));
        let mut outcome = Ok(None);
        for index in (first..urls.len()).chain(0..first) {
            outcome = self.call_server(&urls[index], path, body);
            if !matches!(outcome, Err(Error::Unavailable(_))) {
                self.preferred.store(index, Ordering::Relaxed);
                break;
            }
        }
        outcome
    }

    fn call_server<T: DeserializeOwned>(
        &self,
        url: &str,
        path: &str,
        body: Option<&Entry>,
    ) -> Result<Option<T>, Error> {
        const PROBE: &str = "schemas/types";
        let unavailable =
            |why: String| Error::Unavailable(format!("the schema registry at {url} {why}"));
        let no_registry =
            || unavailable("does not answer as one; check the URL and its path".into());
        let (status, text) = (self.exchange(&format!("{url}/{path}"), body))
            .map_err(|error| unavailable(format!("cannot be reached: {error}")))?;
        if status == 200 {
            return serde_json::from_str(&text).map(Some).map_err(|_| no_registry());
        }
        let problem: Value = serde_json::from_str(&text).unwrap_or_default();
        let message = shorten(problem["message"].as_str().unwrap_or_default(), 1000);
        let message = message.replace(char::is_control, " ");
        match status {
            404 if problem["error_code"].as_u64().is_some_and(|it| ABSENCES.contains(&it)) => {
                Ok(None)
            }
            404 if path == PROBE => Err(no_registry()),
            // Any server of HTTP would say this much, and so would a registry that lacks the route.
            404 => self.call_server::<IgnoredAny>(url, PROBE, None).map(|_| None),
            400 | 409 | 422 => {
                Err(Error::Refused(format!("the schema registry refuses it: {message}")))
            }
            401 | 403 => Err(unavailable(format!(
                "refuses the credentials, or wants some (HTTP {status}) {message}"
            ))),
            _ => Err(unavailable(format!("answers with HTTP {status} {message}"))),
        }
    }

    fn exchange(&self, url: &str, body: Option<&Entry>) -> Result<(u16, String), ureq::Error> {
        let method = if body.is_some() { Method::POST } else { Method::GET };
        let mut request = Request::builder().method(method).uri(url);
        request = request.header("Accept", format!("{MEDIA_TYPE}, application/json"));
        let authorization = match &self.access.credentials {
            Credentials::None => None,
            Credentials::Fixed(header) => Some(header.clone()),
            Credentials::Issued(tokens) => Some(format!("Bearer {}", tokens.current()?)),
        };
        let headers = self.access.headers.iter().cloned();
        for (name, value) in headers.chain(authorization.map(|it| ("Authorization", it))) {
            request = request.header(name, value);
        }
        let mut response = match body.map(serde_json::to_vec).transpose()? {
            Some(body) => self.agent.run(request.header("Content-Type", MEDIA_TYPE).body(body)?),
            None => self.agent.run(request.body(())?),
        }?;
        // Escaping may double a schema's text.
        let text = response.body_mut().with_config().limit(2 * SCHEMA_BYTES.get() as u64);
        let text = text.read_to_string()?;
        Ok((response.status().as_u16(), text))
    }
}

impl std::fmt::Debug for Api {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Api").field("urls", &self.access.urls).finish_non_exhaustive()
    }
}
