//! `/sign-in`: the one page that needs no token, and so shows nothing of the cluster.

use axum::response::{IntoResponse, Redirect, Response};
use maud::html;

use super::frame::{Pace, Page, Visit};

pub(super) async fn page(visit: Visit) -> Response {
    if visit.viewer.may_read() {
        return Redirect::to("/").into_response();
    }
    let content = html! {
        form.card.stack #sign-in method="post" action="/sign-in" {
            h1 { "Sign in" }
            p.muted {
                "Enter your team's token, or one that this node was started with."
            }
            @if visit.parameter("failed").is_some() {
                div.alert.failed role="alert" {
                    p { "That token is unknown here, or has expired or been revoked." }
                }
            }
            input type="hidden" name="next" value=(visit.parameter("next").unwrap_or("/"));
            label { "Token" input type="password" name="token" required autofocus autocomplete="current-password"; }
            button.primary { "Sign in" }
        }
    };
    visit.show(Ok(Page::new("Sign in", Pace::Still, content)))
}
