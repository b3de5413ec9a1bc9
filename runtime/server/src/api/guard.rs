//! Keeps web pages from driving a node through their visitor's browser.

use std::net::IpAddr;

use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::{self, HeaderMap, HeaderValue};
use axum::http::uri::Authority;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use brooklet_engine::text::quote;

use super::Problem;

const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'";

pub(super) async fn guard(request: Request, next: Next) -> Response {
    let (method, uri) = (request.method().clone(), request.uri().clone());
    let mut response = match refusal(request.headers()) {
        Some(detail) => Problem::new(StatusCode::FORBIDDEN, detail).into_response(),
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

fn refusal(headers: &HeaderMap) -> Option<String> {
    let host = headers.get(header::HOST).map(HeaderValue::as_bytes);
    // Another site's name that has been pointed at this machine shows in Host.
    if let Some(host) = host.filter(|host| !is_loopback(host)) {
        return Some(format!(
            "the Host {} is not this node; call it as localhost or by its loopback address",
            quote(host)
        ));
    }
    let origin = headers.get(header::ORIGIN)?.as_bytes();
    let is_own = host.is_some() && origin.strip_prefix(b"http://") == host;
    (!is_own).then(|| format!("pages from the Origin {} may not call this node", quote(origin)))
}

/// Any port will do, since a tunnel may lead here.
fn is_loopback(host: &[u8]) -> bool {
    Authority::try_from(host).is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    })
}
