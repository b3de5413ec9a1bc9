//! Reading names, parameters and bodies, so that each refusal is a [`Problem`] in our own words.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::StatusCode;
use axum::http::header::CONTENT_LENGTH;
use axum::http::request::Parts;
use brooklet_catalog::Range;
use brooklet_control::types::Page;
use brooklet_plan::definition::{check_name, check_topic_name};
use brooklet_record::limits::PAGE_ITEMS;
use brooklet_record::text::{quote, size, suggest};
use utoipa::IntoParams;

use super::Problem;

/// The `{name}` of a module, window or pipeline.
pub(crate) struct Name(pub(crate) String);

pub(crate) struct TopicName(pub(crate) String);

async fn name(parts: &mut Parts, check: fn(&str) -> Result<(), String>) -> Result<String, Problem> {
    let Path(name) = Path::<String>::from_request_parts(parts, &())
        .await
        .map_err(|_| Problem::bad_request("the name in the path is not UTF-8"))?;
    check(&name).map_err(Problem::bad_request)?;
    Ok(name)
}

impl<S: Sync> FromRequestParts<S> for Name {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Name, Problem> {
        name(parts, check_name).await.map(Name)
    }
}

impl<S: Sync> FromRequestParts<S> for TopicName {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<TopicName, Problem> {
        name(parts, check_topic_name).await.map(TopicName)
    }
}

/// The query string, in which a name may repeat.
pub(crate) struct Parameters(Vec<(String, String)>);

impl<S: Sync> FromRequestParts<S> for Parameters {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Parameters, Problem> {
        let query = Query::try_from_uri(&parts.uri);
        query.map(|Query(pairs)| Parameters(pairs)).map_err(Problem::bad_request)
    }
}

impl Parameters {
    /// A misspelt parameter that was ignored would look as if it had worked.
    pub(crate) fn only(self, known: &[&str]) -> Result<Parameters, Problem> {
        match self.0.iter().find(|(name, _)| !known.contains(&name.as_str())) {
            None => Ok(self),
            Some((name, _)) => Err(Problem::bad_request(format!(
                "unknown parameter {}{}",
                quote(name.as_bytes()),
                suggest(name, known.iter().copied())
            ))),
        }
    }

    /// Every value of `name`. `expected` says what `parse` accepts.
    pub(crate) fn all<T>(
        &self,
        name: &str,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Vec<T>, Problem> {
        let read = |(_, value): &(String, String)| {
            parse(value).ok_or_else(|| {
                let value = quote(value.as_bytes());
                Problem::bad_request(format!("the parameter {name:?} is {value}; give {expected}"))
            })
        };
        self.0.iter().filter(|(key, _)| key == name).map(read).collect()
    }

    /// False unless it is given.
    pub(crate) fn flag(&self, name: &str) -> Result<bool, Problem> {
        Ok(self.last(name, "true or false", |text| text.parse().ok())?.unwrap_or(false))
    }

    pub(crate) fn last<T>(
        &self,
        name: &str,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>, Problem> {
        Ok(self.all(name, expected, parse)?.pop())
    }

    pub(crate) fn limit(&self) -> Result<Option<u32>, Problem> {
        let flag = PAGE_ITEMS.flag();
        let expected = format!("a number from 1 to the limit of {PAGE_ITEMS}, or raise {flag}");
        self.last("limit", &expected, |text| {
            text.parse().ok().filter(|limit| (1..=PAGE_ITEMS.get()).contains(limit))
        })
    }
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct Paging {
    /// The `next` of the page before.
    #[param(required = false)]
    pub(crate) after: String,
    /// At most 1,000, unless the operator has changed that limit.
    #[param(required = false, minimum = 1, default = 100)]
    limit: u32,
}

impl<S: Sync> FromRequestParts<S> for Paging {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Paging, Problem> {
        let parameters = Parameters::from_request_parts(parts, &()).await?;
        let parameters = parameters.only(&["after", "limit"])?;
        let after = parameters.last("after", "the \"next\" of the page before", |text| {
            text.bytes().all(|byte| byte.is_ascii_graphic()).then(|| text.to_owned())
        })?;
        let limit = parameters.limit()?.unwrap_or(PAGE_ITEMS.get().min(100));
        Ok(Paging { after: after.unwrap_or_default(), limit })
    }
}

impl Paging {
    /// One item more than a page, which tells whether another page follows.
    pub(crate) fn range(&self) -> Range<'_> {
        Range { after: &self.after, limit: self.limit.saturating_add(1) }
    }

    pub(crate) fn page<T>(&self, mut items: Vec<T>, cursor: impl Fn(&T) -> String) -> Page<T> {
        let has_more = items.len() > self.limit as usize;
        items.truncate(self.limit as usize);
        Page { next: items.last().filter(|_| has_more).map(cursor), items }
    }
}

/// The most that a request may carry, and the words for refusing more.
pub(crate) struct BodyLimit {
    pub(crate) bytes: usize,
    pub(crate) what: &'static str,
    pub(crate) remedy: &'static str,
}

impl BodyLimit {
    pub(crate) const DEFINITION: BodyLimit =
        BodyLimit { bytes: 1 << 20, what: "the definition", remedy: "send only its settings" };

    fn refusal(&self, length: &str) -> Problem {
        let BodyLimit { bytes, what, remedy } = self;
        let detail = format!("{what} {length} past the limit of {}; {remedy}", size(*bytes));
        Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail)
    }

    /// Refuses a request that declares too much, before any of it is read.
    pub(crate) fn check_declared(&self, request: &Request) -> Result<(), Problem> {
        let declared = request.headers().get(CONTENT_LENGTH);
        match declared.and_then(|length| length.to_str().ok()?.parse::<u64>().ok()) {
            Some(length) if length > self.bytes as u64 => {
                Err(self.refusal(&format!("has {length} bytes,")))
            }
            _ => Ok(()),
        }
    }

    pub(crate) async fn read(&self, mut request: Request) -> Result<Bytes, Problem> {
        self.check_declared(&request)?;
        DefaultBodyLimit::max(self.bytes).apply(&mut request);
        Bytes::from_request(request, &()).await.map_err(|rejection| match rejection.status() {
            StatusCode::PAYLOAD_TOO_LARGE => self.refusal("runs"),
            _ => Problem::bad_request(format!("{} did not arrive whole; send it again", self.what)),
        })
    }

    pub(crate) async fn read_text(&self, request: Request) -> Result<String, Problem> {
        String::from_utf8(self.read(request).await?.into()).map_err(|error| {
            let byte = error.utf8_error().valid_up_to();
            Problem::bad_request(format!("{} is not UTF-8 text, from byte {byte}", self.what))
        })
    }
}

/// The answer to a PUT.
pub(super) fn created_if<T>(is_new: bool, body: T) -> (StatusCode, Json<T>) {
    (if is_new { StatusCode::CREATED } else { StatusCode::OK }, Json(body))
}
