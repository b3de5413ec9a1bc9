//! The parts that pages are made of.

use std::fmt::Display;

use brooklet_control::types::PipelineState;
use maud::{Markup, Render, html};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

#[derive(Clone, Copy)]
pub(super) enum Icon {
    Add,
    Edit,
    Pause,
    Play,
    Theme,
    Undo,
}

impl Render for Icon {
    fn render(&self) -> Markup {
        let outline = match self {
            Icon::Add => "M8 3v10M3 8h10",
            Icon::Edit => "M2.5 13.5l.75-3.25L11 2.5 13.5 5l-7.75 7.75zM9.5 4L12 6.5",
            Icon::Pause => "M5.5 3.5v9M10.5 3.5v9",
            Icon::Play => "M4.5 3v10l8-5z",
            Icon::Theme => "M13.5 9.5a5.75 5.75 0 1 1-7-7 5 5 0 0 0 7 7z",
            Icon::Undo => "M3 6h6.5a3.5 3.5 0 0 1 0 7H6M6 3L3 6l3 3",
        };
        html! { svg.icon viewBox="0 0 16 16" aria-hidden="true" { path d=(outline) {} } }
    }
}

pub(super) fn heading(title: &str, about: Markup, controls: Markup) -> Markup {
    html! {
        div.heading #heading {
            div { h1 { (title) } p.muted { (about) } }
            (controls)
        }
    }
}

pub(super) fn badge(state: PipelineState) -> Markup {
    html! { span class={ "badge " (state) } { (state) } }
}

pub(super) fn tile(label: &str, value: impl Render, note: Markup, is_alarming: bool) -> Markup {
    html! {
        div.tile {
            dt { (label) }
            dd.value.alarming[is_alarming] { (value) }
            dd.note { (note) }
        }
    }
}

/// A figure that may not be known.
pub(super) fn known<T>(figure: Option<T>, show: impl FnOnce(T) -> String) -> Markup {
    html! { @match figure { Some(figure) => (show(figure)), None => span.unknown { "unknown" }, } }
}

/// A message whose settings and commands are between backquotes.
pub(super) fn with_code(message: &str) -> Markup {
    html! {
        @for (index, piece) in sentence(message).split('`').enumerate() {
            @if index % 2 == 1 { code { (piece) } } @else { (piece) }
        }
    }
}

/// A table that scrolls sideways on a narrow screen, by keyboard too.
pub(super) fn table(label: &str, head: Markup, rows: Markup) -> Markup {
    html! {
        div.scroll role="region" aria-label=(label) tabindex="0" {
            table {
                thead { tr { (head) } }
                tbody { (rows) }
            }
        }
    }
}

/// In place of a list that is empty.
pub(super) fn nothing(title: &str, advice: Markup) -> Markup {
    html! { div.nothing { p { strong { (title) } } p { (advice) } } }
}

/// Messages begin in lower case, to follow "error:" on a command line.
pub(super) fn sentence(message: impl Display) -> String {
    let mut text = message.to_string();
    if let Some(first) = text.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    if !text.ends_with(['.', '?', '!']) {
        text.push('.');
    }
    text
}

/// For a part of a page whose data cannot be had.
pub(super) fn failure(title: &str, problem: &impl std::fmt::Display) -> Markup {
    html! { div.alert.failed { strong { (title) } p { (sentence(problem)) } } }
}

pub(super) fn warnings(messages: &[String]) -> Markup {
    html! { @for message in messages { div.alert.warning { p { (sentence(message)) } } } }
}

/// Any text as the value of a query parameter.
pub(super) fn encoded(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

/// Links to the pipelines that use something. None if none does.
pub(super) fn users<'a>(names: impl IntoIterator<Item = &'a String>) -> Option<Markup> {
    let names = Vec::from_iter(names);
    (!names.is_empty()).then(|| {
        html! {
            @for (index, name) in names.iter().enumerate() {
                @if index > 0 { ", " }
                a href={ "/pipelines/" (name) } { (name) }
            }
        }
    })
}

/// Links to the newest and to the next page of a list.
pub(super) fn paging(path: &str, is_first: bool, next: Option<&str>) -> Markup {
    html! {
        @if !is_first || next.is_some() {
            nav.row #paging aria-label="Pages" {
                @if !is_first { a.button href=(path) { "Newest" } }
                @if let Some(next) = next { a.button href={ (path) (if path.contains('?') { "&" } else { "?" }) "after=" (encoded(next)) } { "Older" } }
            }
        }
    }
}
