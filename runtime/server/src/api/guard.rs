//! What every request passes through: the checks of its site and its token.
//!
//! A route needs a token unless it is listed here, so a new one is guarded from the start.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::header::{self, HeaderMap, HeaderValue};
use axum::http::uri::Authority;
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use brooklet_record::text::quote;

use super::Problem;
use crate::access::sign_in::{self, SIGN_IN, SIGN_OUT};
use crate::access::{self, Viewer};
use crate::app::AppState;

const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'";

pub(super) async fn guard(State(app): AppState, mut request: Request, next: Next) -> Response {
    let (method, uri) = (request.method().clone(), request.uri().clone());
    let viewer = app.access.viewer(request.headers());
    request.extensions_mut().insert(viewer);
    let refusal = match foreign_site(request.headers(), app.access.has_tokens()) {
        Some(detail) => Some(Problem::new(StatusCode::FORBIDDEN, detail).into_response()),
        None => lacking_token(&request, viewer),
    };
    let mut response = match refusal {
        Some(refusal) => refusal,
        None => next.run(request).await,
    };
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    // Not the query: its variables may be secrets.
    tracing::debug!(%method, path = uri.path(), status = response.status().as_u16(), "request");
    response
}

/// Whether a route answers without a token.
pub(super) fn is_open(path: &str) -> bool {
    matches!(path, "/healthz" | "/readyz" | SIGN_IN | SIGN_OUT) || path.starts_with("/assets/")
}

fn is_page(path: &str) -> bool {
    !matches!(path, "/v1" | "/metrics" | "/openapi.json") && !path.starts_with("/v1/")
}

fn lacking_token(request: &Request, viewer: Viewer) -> Option<Response> {
    let (method, uri) = (request.method(), request.uri());
    let only_reads = matches!(*method, Method::GET | Method::HEAD);
    if is_open(uri.path()) || viewer.may_write() || (only_reads && viewer.may_read()) {
        return None;
    }
    if viewer.may_read() {
        let detail = "the read token cannot change anything; use the node's --token";
        return Some(Problem::new(StatusCode::FORBIDDEN, detail).into_response());
    }
    let detail = if access::bearer(request.headers()).is_some() {
        "this node does not know that token; use its --token or --read-token"
    } else if only_reads && is_page(uri.path()) {
        let page = uri.path_and_query().map_or("/", |page| page.as_str());
        return Some(Redirect::to(&sign_in::page_before(page)).into_response());
    } else {
        "this node needs a token; send it as \"Authorization: Bearer TOKEN\", \
         or give it to the brooklet command with --token"
    };
    let challenge = [(header::WWW_AUTHENTICATE, "Bearer realm=\"brooklet\"")];
    Some((challenge, Problem::new(StatusCode::UNAUTHORIZED, detail)).into_response())
}

/// Keeps web pages from driving a node through their visitor's browser.
fn foreign_site(headers: &HeaderMap, has_tokens: bool) -> Option<String> {
    let value = |name: &str| headers.get(name).map(HeaderValue::as_bytes);
    // Another site's name that has been pointed at this machine shows in Host. Such a site has
    // neither token nor cookie, so a node with tokens can go by any name.
    if let Some(host) = value("host").filter(|host| !has_tokens && !is_loopback(host)) {
        return Some(format!(
            "the Host {} is not this node; call it as localhost or by its loopback address, \
             or start it with --token",
            quote(host)
        ));
    }
    let origin = value("origin")?;
    let names = |header| value(header).is_some_and(|host| is_origin_of(origin, host));
    // A proxy may have rewritten Host. No page can set these other two headers on a request to
    // another site.
    let is_own = match value("sec-fetch-site") {
        _ if !has_tokens => names("host"),
        Some(site) => site == b"same-origin",
        None => names("host") || names("x-forwarded-host"),
    };
    (!is_own).then(|| format!("pages from the Origin {} may not call this node", quote(origin)))
}

/// Either scheme will do, since a proxy may have ended TLS.
fn is_origin_of(origin: &[u8], host: &[u8]) -> bool {
    [("http://", ":80"), ("https://", ":443")].iter().any(|(scheme, default_port)| {
        let host = host.strip_suffix(default_port.as_bytes()).unwrap_or(host);
        origin.strip_prefix(scheme.as_bytes()).is_some_and(|name| name.eq_ignore_ascii_case(host))
    })
}

/// Any port will do, since a tunnel may lead here.
fn is_loopback(host: &[u8]) -> bool {
    Authority::try_from(host).is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    })
}
