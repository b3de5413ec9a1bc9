//! Trades a token for the dashboard's cookie.

use std::sync::Arc;

use axum::Router;
use axum::extract::{ConnectInfo, Request, State};
use axum::http::header::{HeaderMap, ORIGIN, SET_COOKIE};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::post;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::session;
use super::viewer::Viewer;
use crate::api::Problem;
use crate::api::extract::BodyLimit;
use crate::app::App;
use crate::listener::Remote;

pub(crate) const SIGN_IN: &str = "/sign-in";
pub(crate) const SIGN_OUT: &str = "/sign-out";

const FORM: BodyLimit =
    BodyLimit { bytes: 16 << 10, what: "the form", remedy: "send only \"token\" and \"next\"" };

pub(crate) fn routes() -> Router<Arc<App>> {
    Router::new().route(SIGN_IN, post(sign_in)).route(SIGN_OUT, post(sign_out))
}

/// The address of the sign-in page, from which the viewer goes on to `next`.
pub(crate) fn page_before(next: &str) -> String {
    format!("{SIGN_IN}?next={}", utf8_percent_encode(local_path(next), NON_ALPHANUMERIC))
}

async fn sign_in(
    State(app): State<Arc<App>>,
    ConnectInfo(Remote(address)): ConnectInfo<Remote>,
    request: Request,
) -> Result<Response, Problem> {
    let is_https = is_https(request.headers());
    let form = FORM.read_text(request).await?;
    let (next, offered) = (field(&form, "next"), field(&form, "token"));
    let onward = Redirect::to(local_path(&next));
    let Some(tokens) = &app.access.tokens else { return Ok(onward.into_response()) };
    let (key, scoped_name) =
        match app.access.bearer_of(&app.control, offered.as_bytes(), address, false).await? {
            Viewer::Writer | Viewer::Reader => (offered.trim_ascii().into(), None),
            Viewer::Scoped(token) => (session::key_of(tokens, &token), Some(token.name.clone())),
            _ => {
                return Ok(
                    Redirect::to(&format!("{}&failed=true", page_before(&next))).into_response()
                );
            }
        };
    let cookie = session::begin(
        tokens,
        &key,
        scoped_name.as_deref(),
        jiff::Timestamp::now().as_second(),
        is_https,
    );
    Ok(([(SET_COOKIE, cookie)], onward).into_response())
}

async fn sign_out(
    State(app): State<Arc<App>>,
    viewer: Viewer,
    headers: HeaderMap,
) -> impl IntoResponse {
    let end = |tokens| [(SET_COOKIE, session::end(tokens, is_https(&headers)))];
    (app.access.tokens.as_ref().filter(|_| viewer.is_signed_in()).map(end), Redirect::to(SIGN_IN))
}

/// A browser names the scheme that it used, whatever a proxy did with it afterwards.
fn is_https(headers: &HeaderMap) -> bool {
    headers.get(ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https://"))
}

fn field(form: &str, name: &str) -> String {
    let value = form.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
    percent_decode_str(&value.unwrap_or_default().replace('+', " ")).decode_utf8_lossy().into()
}

/// `next` if it stays on this site, so that a link to the sign-in cannot lead to another.
fn local_path(next: &str) -> &str {
    // Browsers read "//host" and "/\host" as another site, and drop tabs and newlines first.
    let stays = next.starts_with('/')
        && !next[1..].starts_with(['/', '\\'])
        && next.bytes().all(|byte| byte.is_ascii_graphic());
    if stays { next } else { "/" }
}
