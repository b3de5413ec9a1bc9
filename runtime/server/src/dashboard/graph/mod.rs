//! A pipeline drawn as its sources, steps and sinks, with the rate of records on each edge.

mod layout;

use std::collections::HashMap;

use brooklet_control::types::PipelineStatus;
use brooklet_formats::{Encoding, Format, Formats};
use brooklet_plan::definition::{Action, Pipeline, Step, WindowUse};
use maud::{Markup, html};

use self::layout::{BOX_HEIGHT, BOX_WIDTH, COLUMN_GAP, Point, lay_out};
use super::figures::compact;
use super::parts::nothing;

const MARGIN: f64 = 12.0;
const TIP_LENGTH: f64 = 7.0;
/// Words are hard to read once the picture is smaller than this.
const SMALLEST_SCALE: f64 = 0.8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Source,
    Step,
    Sink,
}

/// A source, step or sink.
pub(super) struct Part<'a> {
    pub(super) name: &'a str,
    pub(super) role: Role,
    /// Such as `filter`, or a window such as `tumbling 1s`.
    pub(super) kind: String,
    /// Its topic, or its function and clauses.
    pub(super) detail: String,
    /// Each as `NAME` or `NAME.OUTPUT`.
    inputs: Vec<&'a str>,
}

pub(super) fn parts(pipeline: &Pipeline) -> Vec<Part<'_>> {
    let sources = pipeline.sources.iter().map(|source| Part {
        name: &source.name,
        role: Role::Source,
        kind: with_formats(if source.table { "source · table" } else { "source" }, &source.formats),
        detail: source.subscription.as_str().into(),
        inputs: Vec::new(),
    });
    let sinks = pipeline.sinks.iter().map(|sink| Part {
        name: &sink.name,
        role: Role::Sink,
        kind: with_formats("sink", &sink.formats),
        detail: sink.topic.clone(),
        inputs: sink.from.iter().map(String::as_str).collect(),
    });
    sources.chain(pipeline.steps.iter().map(step_part)).chain(sinks).collect()
}

fn with_formats(kind: &str, formats: &Formats) -> String {
    let named = |encoding: &Encoding| {
        Some(encoding.format()).filter(|it| *it != Format::Json).map(Format::name)
    };
    let key = named(&formats.key)
        .filter(|key| Some(*key) != named(&formats.value))
        .map(|key| format!("{key} keys"));
    let words = [
        Some(kind),
        named(&formats.value),
        key.as_deref(),
        formats.is_debezium.then_some("debezium"),
    ];
    Vec::from_iter(words.into_iter().flatten()).join(" · ")
}

fn step_part(step: &Step) -> Part<'_> {
    let (kind, function) = match &step.action {
        Some(Action::Call(kind, function)) => (kind.name(), Some(function.to_string())),
        Some(Action::Sql(kind)) => (kind.name(), None),
        _ => ("table", Some("the latest row of each key".into())),
    };
    let clauses = [("select", &step.select), ("where", &step.condition)].into_iter();
    let clauses =
        clauses.filter_map(|(word, text)| Some(format!("{word} {}", text.as_ref()?.trim())));
    let detail = Vec::from_iter(function.into_iter().chain(clauses)).join("\n");
    let kind = match &step.window {
        Some(WindowUse::Inline(window)) => window.to_string(),
        Some(WindowUse::Registered(name)) => format!("{kind} · {name}"),
        None if step.foreign_key.is_some() => format!("{kind} · foreign key"),
        None => kind.into(),
    };
    let inputs = step.from.iter().chain(&step.with).map(String::as_str).collect();
    Part { name: &step.name, role: Role::Step, kind, detail, inputs }
}

struct Edge<'a> {
    from: usize,
    to: usize,
    /// The named output that it leaves by.
    output: Option<&'a str>,
}

fn edges<'a>(parts: &[Part<'a>]) -> Vec<Edge<'a>> {
    let producers = parts.iter().enumerate().filter(|(_, part)| part.role != Role::Sink);
    let producers: HashMap<_, _> = producers.map(|(index, part)| (part.name, index)).collect();
    let mut edges = Vec::new();
    for (to, part) in parts.iter().enumerate() {
        for &input in &part.inputs {
            let (name, output) = input.split_once('.').map_or((input, None), |(a, b)| (a, Some(b)));
            edges.extend(producers.get(name).map(|&from| Edge { from, to, output }));
        }
    }
    edges
}

/// With no `status`, there are no rates and no links.
pub(super) fn draw(pipeline: &Pipeline, status: Option<&PipelineStatus>) -> Markup {
    let parts = parts(pipeline);
    let edges = edges(&parts);
    let pairs: Vec<_> = edges.iter().map(|edge| (edge.from, edge.to)).collect();
    let Some(layout) = lay_out(parts.len(), &pairs) else {
        let advice = html! { code { "brooklet describe" } " gives it as text, Mermaid or DOT." };
        return nothing("This pipeline is too large to draw", advice);
    };
    let rates: Vec<_> = edges.iter().map(|edge| rate(edge, &edges, &parts, status?)).collect();
    let drawn = || edges.iter().zip(&layout.routes).zip(&rates);
    let is_flowing = |rate: &Option<f64>| rate.is_some_and(|rate| rate > 0.0);
    let (width, height) = (layout.width + 2.0 * MARGIN, layout.height + 2.0 * MARGIN);
    html! {
        div.scroll.graph role="region" aria-label="The pipeline's graph" tabindex="0" {
            svg viewBox=(format!("-{MARGIN} -{MARGIN} {width} {height}"))
                width=((width * SMALLEST_SCALE).round()) height=(height) {
                @for ((_, route), rate) in drawn() {
                    @let Point { x, y } = route[route.len() - 1];
                    path.edge.flowing[is_flowing(rate)] d=(curve(route)) {}
                    path.tip.flowing[is_flowing(rate)] d=(format!("M{x} {y}l-{TIP_LENGTH} -4v8z")) {}
                }
                @for (part, place) in parts.iter().zip(&layout.boxes) {
                    foreignObject x=(place.x) y=(place.y - BOX_HEIGHT / 2.0) width=(BOX_WIDTH) height=(BOX_HEIGHT) {
                        (draw_box(part, status))
                    }
                }
                @for ((edge, route), rate) in drawn() {
                    @let words = [edge.output.map(String::from), rate.map(|it| compact(it) + "/s")];
                    @let words = words.into_iter().flatten().collect::<Vec<_>>().join(" ");
                    @if !words.is_empty() {
                        foreignObject x=(route[0].x + BOX_WIDTH) y=((route[0].y + route[1].y) / 2.0 - 10.0)
                            width=(COLUMN_GAP - TIP_LENGTH) height="20" {
                            div.label.flowing[is_flowing(rate)] {
                                span title={ (parts[edge.from].name) " to " (parts[edge.to].name) ": " (words) } { (words) }
                            }
                        }
                    }
                }
            }
        }
    }
}

/// A step's records are counted over all its outputs, so only a sink can tell the rate of one.
fn rate(edge: &Edge, edges: &[Edge], parts: &[Part], status: &PipelineStatus) -> Option<f64> {
    let given = |part: &Part| {
        status.steps.get(part.name).map_or(status.rates.and(Some(0.0)), |it| it.given_per_second)
    };
    let (from, to) = (&parts[edge.from], &parts[edge.to]);
    if edges.iter().any(|other| other.from == edge.from && other.output.is_some()) {
        (to.role == Role::Sink && to.inputs.len() == 1).then(|| given(to))?
    } else {
        given(from)
    }
}

fn curve(route: &[Point]) -> String {
    let mut path = format!("M{} {}", route[0].x + BOX_WIDTH, route[0].y);
    for pair in route.windows(2) {
        let (from, to) = (pair[0], pair[1]);
        let (start, end) = (from.x + BOX_WIDTH, to.x - TIP_LENGTH);
        let middle = (start + end) / 2.0;
        path += &format!("H{start}C{middle} {} {middle} {} {end} {}", from.y, to.y, to.y);
    }
    path
}

fn draw_box(part: &Part, status: Option<&PipelineStatus>) -> Markup {
    let counts = status.and_then(|status| status.steps.get(part.name)).copied().unwrap_or_default();
    let rejected = [(counts.failed, "failed"), (counts.late, "late")];
    let has_halted = status.is_some_and(|status| status.failed_step.as_deref() == Some(part.name));
    let content = html! {
        span.kind { (part.kind) }
        span.name {
            strong { (part.name) }
            @if has_halted {
                span.tag.bad { "halted" }
            } @else if let Some((number, word)) = rejected.into_iter().find(|(number, _)| *number > 0) {
                span.tag.warning { (compact(number as f64)) " " (word) }
            }
        }
        span.detail { (part.detail) }
    };
    let class = match part.role {
        _ if has_halted => "box halted",
        Role::Source => "box source",
        Role::Step => "box",
        Role::Sink => "box sink",
    };
    let link = status.map(|status| match part.role {
        Role::Sink => format!("/topics/{}", part.detail),
        _ => format!("/pipelines/{}/tail?step={}", status.name, part.name),
    });
    let title = format!("{}\n{}\n{}", part.name, part.kind, part.detail);
    html! {
        @match link {
            Some(link) => a class=(class) href=(link) title=(title) { (content) },
            None => div class=(class) title=(title) { (content) },
        }
    }
}
