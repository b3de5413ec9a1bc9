//! `/tokens`: the tokens that have a scope.

use axum::response::Response;
use brooklet_control::tokens;
use brooklet_control::types::{TokenDescription, TokenState};
use maud::{Markup, html};

use super::figures::moment;
use super::frame::{Pace, Page, Visit};
use super::parts::{heading, nothing, table};
use crate::api::Problem;

pub(super) async fn page(visit: Visit) -> Response {
    visit.show(list(&visit).await)
}

async fn list(visit: &Visit) -> Result<Page, Problem> {
    let (mut tokens, may_write) =
        (tokens::list(&visit.app.control).await?, visit.viewer.may_write());
    tokens.sort_by_key(|token| token.state != TokenState::Active);
    let head = html! {
        th { "Token" } th { "State" } th { "Scope" } th { "Made (UTC)" } th { "Expires (UTC)" }
        th { span.unseen { "Actions" } }
    };
    let about = html! { "A token keeps a team to its own pipelines, topics and secrets. In a name, " code { "*" } " stands for any text." };
    let content = html! {
        (heading("Tokens", about, html! {}))
        @if may_write { (create()) }
        section.card #tokens {
            @if tokens.is_empty() {
                (nothing("No tokens yet", html! { "Until you make one, only the tokens that the nodes were started with are accepted." }))
            } @else {
                (table("Tokens", head, html! { @for token in &tokens { (row(token, may_write)) } }))
            }
        }
    };
    Ok(Page::new("Tokens", Pace::Slow, content))
}

fn create() -> Markup {
    let lists = [
        ("Pipelines", "pipelines", "risk-*"),
        ("Topics", "topics", "risk.*"),
        ("Read-only topics", "read_topics", "payments, users"),
        ("Secrets", "secrets", "risk_*"),
    ];
    html! {
        form.card.padded.fields #create data-form="token" data-keep aria-label="Make a token" {
            label { "Name" input name="name" required autocomplete="off" placeholder="risk"; }
            @for (label, name, example) in lists { label { (label) input name=(name) autocomplete="off" placeholder=(example); } }
            label {
                "It may"
                select name="access" {
                    option value="" { "change" }
                    option value="read_only" { "only read" }
                    option value="status_only" { "see status" }
                }
            }
            label { "Lasts for" input name="expires" autocomplete="off" placeholder="90d, or for ever"; }
            button.primary { "Make" }
            div role="alert" {}
        }
        div.alert.good #made data-keep hidden {
            p { "Copy this token now. It is not stored, and cannot be shown again." }
            pre.wrapped tabindex="0" {}
        }
    }
}

fn row(
    TokenDescription { name, state, scope, created_at, expires_at }: &TokenDescription,
    may_write: bool,
) -> Markup {
    let is_active = *state == TokenState::Active;
    html! {
        tr id={ "token-" (name) } {
            th scope="row" { a href={ "/audit?who=" (name) } title="What it has done" { (name) } }
            td { span.tag.good[is_active] { (state) } }
            td.prose { (scope) }
            td.muted { (moment(*created_at)) }
            td.muted { (expires_at.map_or_else(|| "never".into(), moment)) }
            td.number {
                @if may_write && is_active {
                    button.danger data-action={ "DELETE /v1/tokens/" (name) } data-ask={ "Revoke the token " (name) "?" }
                        data-consequence="Every node refuses it within seconds. The pipelines that it deployed run on."
                        data-done={ "Revoked the token " (name) "." } { "Revoke" }
                }
            }
        }
    }
}
