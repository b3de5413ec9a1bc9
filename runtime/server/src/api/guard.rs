//! What every request passes through: the checks of its site, its token and that token's scope.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{ConnectInfo, FromRequestParts, MatchedPath, RawPathParams, Request, State};
use axum::http::header::{self, HeaderMap, HeaderValue};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use brooklet_control::Intent;
use brooklet_control::tokens::state_of;
use brooklet_record::text::quote;

use super::Problem;
use super::recording::Change;
use crate::access::{self, Rule, Viewer, sign_in};
use crate::app::{App, AppState};
use crate::dashboard::Visit;
use crate::listener::Remote;

const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'";

pub(super) async fn guard(
    State(app): AppState,
    ConnectInfo(Remote(address)): ConnectInfo<Remote>,
    request: Request,
    next: Next,
) -> Response {
    let (method, uri) = (request.method().clone(), request.uri().clone());
    let mut response = answer(app, address, request, next).await;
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

async fn answer(app: Arc<App>, address: IpAddr, request: Request, next: Next) -> Response {
    let (mut parts, body) = request.into_parts();
    if let Some(detail) = foreign_site(&parts.headers, app.access.has_tokens()) {
        return Problem::new(StatusCode::FORBIDDEN, detail).into_response();
    }
    let route = parts.extensions.get::<MatchedPath>().map(|route| route.as_str().to_owned());
    let Some(rule) = route.as_deref().map_or(Some(Rule::Overview), Rule::of) else {
        return Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "this route has no rule of access")
            .into_response();
    };
    let segments = RawPathParams::from_request_parts(&mut parts, &()).await;
    let name = segments
        .iter()
        .flatten()
        .find(|(key, _)| *key == "name")
        .map_or("", |(_, name)| name)
        .to_owned();
    let change = route.and_then(|route| Change::asked_by(&parts, &route, &name));
    let viewer = match viewer(&app, &parts, address, change.is_some()).await {
        Ok(viewer) => viewer,
        // A probe or a style sheet does not depend on who asks.
        Err(_) if rule == Rule::Open => Viewer::Stranger,
        Err(problem) => return refusal(&app, &mut parts, problem).await,
    };
    parts.extensions.insert(viewer.clone());
    let (judge, judged) = (app.clone(), viewer.clone());
    let answer = async move {
        match admit(&judge, &parts, (rule, &name), &judged).await {
            Ok(()) => next.run(Request::from_parts(parts, body)).await,
            Err(problem) => refusal(&judge, &mut parts, problem).await,
        }
    };
    match change {
        Some(change) => change.record(app, &viewer, address, answer).await,
        None => answer.await,
    }
}

async fn viewer(
    app: &App,
    request: &Parts,
    address: IpAddr,
    is_change: bool,
) -> Result<Viewer, Problem> {
    match app.access.viewer(&app.control, request, address).await? {
        // Its refusal is recorded, so asking with no token must cost what a wrong one does.
        Viewer::Stranger if is_change && access::bearer(&request.headers).is_none() => {
            app.access.in_turn(address, None).await
        }
        viewer => Ok(viewer),
    }
}

fn only_reads(request: &Parts) -> bool {
    matches!(request.method, Method::GET | Method::HEAD)
}

async fn admit(
    app: &App,
    request: &Parts,
    (rule, name): (Rule, &str),
    viewer: &Viewer,
) -> Result<(), Problem> {
    let intent = if only_reads(request) { Intent::Look } else { Intent::Change };
    let unknown = |detail: &str| Err(Problem::new(StatusCode::UNAUTHORIZED, detail));
    match viewer {
        _ if rule == Rule::Open => Ok(()),
        Viewer::Node if rule == Rule::PipelineOnNode && intent == Intent::Look => Ok(()),
        Viewer::Lapsed(token) => unknown(&format!(
            "the token {:?} is {}; ask for a new one",
            token.name,
            state_of(token)
        )),
        _ if !viewer.may_read() && access::is_for_a_node(&request.headers) => unknown(
            "this node does not take that pass; all nodes need the same --token, and clocks within 5 minutes",
        ),
        _ if !viewer.may_read() && access::bearer(&request.headers).is_some() => {
            unknown("this node does not know that token")
        }
        _ if !viewer.may_read() => unknown(
            "this node needs a token; send it as \"Authorization: Bearer TOKEN\", \
             or give it to the brooklet command with --token",
        ),
        Viewer::Reader if intent == Intent::Change => Err(Problem::new(
            StatusCode::FORBIDDEN,
            "the read token cannot change anything; use the node's --token",
        )),
        _ if intent == Intent::Change && !viewer.may_write() => {
            Err(viewer.caller(&app.control).refusal("change anything").into())
        }
        _ => Ok(rule.admit(&app.control, &viewer.caller(&app.control), name, intent).await?),
    }
}

/// A page's visitor is sent to sign in, or is told on a page.
async fn refusal(app: &Arc<App>, request: &mut Parts, problem: Problem) -> Response {
    let path = request.uri.path();
    let is_api = matches!(path, "/v1" | "/metrics" | "/openapi.json") || path.starts_with("/v1/");
    let is_page = !is_api && only_reads(request) && access::bearer(&request.headers).is_none();
    match (problem.status, is_page) {
        (StatusCode::UNAUTHORIZED, true) => {
            let page = request.uri.path_and_query().map_or("/", |page| page.as_str());
            Redirect::to(&sign_in::page_before(page)).into_response()
        }
        (StatusCode::UNAUTHORIZED, false) => {
            ([(header::WWW_AUTHENTICATE, "Bearer realm=\"brooklet\"")], problem).into_response()
        }
        (_, true) => {
            let Ok(visit) = Visit::from_request_parts(request, app).await;
            visit.show(Err(problem))
        }
        (_, false) => problem.into_response(),
    }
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
