//! `brooklet describe`.

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::Result;
use brooklet_plan::Plan;
use brooklet_plan::definition::{Action, Rekey, Sink, Source, Step, Subscription, WindowUse};
use brooklet_record::partitioner::Hashing;
use serde::Serialize;

use super::planner::{PipelineArgs, Planner};
use crate::output::{print, print_json, printable};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    pipeline: PipelineArgs,
    #[arg(long, value_enum, default_value_t, conflicts_with = "json")]
    format: Format,
    /// The server's --prefix, which begins the names of internal topics
    #[arg(long, default_value = "")]
    prefix: String,
    /// Reports as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Mermaid,
    Dot,
}

#[derive(Serialize)]
struct Topology {
    name: String,
    stages: Vec<Stage>,
    internal_topics: Vec<String>,
}

#[derive(Serialize)]
struct Stage {
    name: String,
    /// The stages that send to its repartition topic.
    upstream: Vec<String>,
    /// It takes a source's records under their own keys, so few pass through that topic.
    in_place: bool,
    parts: Vec<Part>,
}

/// A source, a step or a sink.
#[derive(Serialize)]
struct Part {
    kind: &'static str,
    name: String,
    from: Vec<String>,
    details: Vec<String>,
}

pub(super) fn run(args: &Args) -> Result<ExitCode> {
    let plan = Planner::open(&args.pipeline)?.plan()?.plan;
    let topology = Topology::of(&plan, &args.prefix);
    match args.format {
        _ if args.json => print_json(&topology)?,
        Format::Text => print(topology.text().join("\n"))?,
        Format::Mermaid => print(topology.mermaid().join("\n"))?,
        Format::Dot => print(topology.dot().join("\n"))?,
    }
    Ok(ExitCode::SUCCESS)
}

impl Topology {
    fn of(plan: &Plan, prefix: &str) -> Topology {
        let pipeline = &plan.pipeline;
        let stage = |stage: &brooklet_plan::Stage| {
            let source = stage.source.map(|source| Part::source(&pipeline.sources[source]));
            let steps = (stage.steps())
                .filter_map(|name| pipeline.steps.iter().find(|step| step.name == name));
            let sinks = stage.sinks().map(|sink| Part::sink(&pipeline.sinks[sink]));
            let mut upstream: Vec<usize> = stage.upstream().collect();
            upstream.sort_unstable();
            upstream.dedup();
            Stage {
                name: stage.name.clone(),
                upstream: upstream.iter().map(|from| plan.stages[*from].name.clone()).collect(),
                in_place: stage.is_in_place,
                parts: source.into_iter().chain(steps.map(Part::step)).chain(sinks).collect(),
            }
        };
        Topology {
            name: pipeline.name.clone(),
            stages: plan.stages.iter().map(stage).collect(),
            internal_topics: brooklet_worker::Layout::new(
                plan,
                prefix,
                "GENERATION".into(),
                |_| Hashing::murmur2(1),
            )
            .internal_topic_names()
            .collect(),
        }
    }

    fn text(&self) -> Vec<String> {
        let parts = self.stages.iter().flat_map(|stage| &stage.parts);
        let width = parts.map(|part| part.name.len()).max().unwrap_or(0);
        let mut lines = vec![format!("pipeline {}", self.name)];
        for stage in &self.stages {
            lines.push(match &stage.upstream[..] {
                [] => format!("\nstage {}", stage.name),
                from if stage.in_place => {
                    format!("\nstage {}, in place from {}", stage.name, from.join(", "))
                }
                from => format!("\nstage {}, repartitioned from {}", stage.name, from.join(", ")),
            });
            for Part { kind, name, from, details } in &stage.parts {
                let from = (!from.is_empty()).then(|| format!("from {}", from.join(" and ")));
                let details: Vec<&str> = from.iter().chain(details).map(String::as_str).collect();
                lines.push(printable(&format!("  {kind:6} {name:width$}  {}", details.join("; "))));
            }
        }
        if !self.internal_topics.is_empty() {
            lines.push("\ninternal topics".into());
            lines.extend(self.internal_topics.iter().map(|topic| format!("  {topic}")));
        }
        lines
    }

    fn mermaid(&self) -> Vec<String> {
        let label = |lines: &[&str]| {
            let escape = |character: char| match character {
                '"' | '#' | '&' | '<' | '>' | '`' | '\\' | '%' => format!("#{};", character as u32),
                _ => character.into(),
            };
            let escaped = lines.iter().map(|line| printable(line).chars().map(escape).collect());
            escaped.collect::<Vec<String>>().join("<br>")
        };
        let mut lines = vec!["flowchart TD".to_owned()];
        for (index, stage) in self.stages.iter().enumerate() {
            lines.push(format!("  subgraph s{index}[\"stage {}\"]", stage.name));
            for (place, part) in stage.parts.iter().enumerate() {
                let (open, close) = if part.kind == "step" { ("[", "]") } else { ("([", "])") };
                lines
                    .push(format!("    s{index}p{place}{open}\"{}\"{close}", label(&part.label())));
            }
            lines.push("  end".into());
        }
        for Edge { from, to, label: text, repartitions } in self.edges() {
            let arrow = if repartitions { "-.->" } else { "-->" };
            let text = if text.is_empty() { text } else { format!("|\"{}\"|", label(&[&text])) };
            lines.push(format!("  {from} {arrow}{text} {to}"));
        }
        if !self.internal_topics.is_empty() {
            lines.push(format!("  topics[(\"{}\")]", label(&self.topics_label())));
        }
        lines
    }

    fn dot(&self) -> Vec<String> {
        let label = |lines: &[&str]| {
            let escape = |line: &&str| printable(line).replace('\\', "\\\\").replace('"', "\\\"");
            lines.iter().map(escape).collect::<Vec<_>>().join("\\n")
        };
        let mut lines = vec![format!("digraph \"{}\" {{", self.name)];
        for (index, stage) in self.stages.iter().enumerate() {
            lines.push(format!("  subgraph cluster_{index} {{"));
            lines.push(format!("    label=\"stage {}\";", stage.name));
            for (place, part) in stage.parts.iter().enumerate() {
                let shape = if part.kind == "step" { "box" } else { "ellipse" };
                let label = label(&part.label());
                lines.push(format!("    s{index}p{place} [shape={shape}, label=\"{label}\"];"));
            }
            lines.push("  }".into());
        }
        for Edge { from, to, label: text, repartitions } in self.edges() {
            let style = if repartitions { "dashed" } else { "solid" };
            lines.push(format!("  {from} -> {to} [style={style}, label=\"{}\"];", label(&[&text])));
        }
        if !self.internal_topics.is_empty() {
            let label = label(&self.topics_label());
            lines.push(format!("  topics [shape=cylinder, label=\"{label}\"];"));
        }
        lines.push("}".into());
        lines
    }

    fn topics_label(&self) -> Vec<&str> {
        let topics = self.internal_topics.iter().map(String::as_str);
        ["internal topics"].into_iter().chain(topics).collect()
    }

    /// A step that needs no key is repeated in every stage that feeds it, so names are not unique.
    fn edges(&self) -> Vec<Edge> {
        let mut places: BTreeMap<(bool, &str), Vec<(usize, usize)>> = BTreeMap::new();
        for (index, stage) in self.stages.iter().enumerate() {
            for (place, part) in stage.parts.iter().enumerate() {
                places.entry((part.kind == "sink", &part.name)).or_default().push((index, place));
            }
        }
        let mut edges = Vec::new();
        for targets in places.values() {
            let (stage, place) = targets[0];
            for reference in &self.stages[stage].parts[place].from {
                let (name, output) = reference.split_once('.').unwrap_or((reference, ""));
                for from in places.get(&(false, name)).into_iter().flatten() {
                    let beside = targets.iter().find(|to| to.0 == from.0);
                    let is_in_place = |to: &(usize, usize)| {
                        let stage = &self.stages[to.0];
                        stage.in_place && stage.name.strip_suffix(".keyed") == Some(name)
                    };
                    let beside = beside.or(targets.iter().find(|to| is_in_place(to)));
                    let repartitions = beside.is_none();
                    let label = [output, if repartitions { "repartition" } else { "" }].join(" ");
                    edges.extend(beside.map_or(&targets[..], std::slice::from_ref).iter().map(
                        |to| Edge {
                            from: format!("s{}p{}", from.0, from.1),
                            to: format!("s{}p{}", to.0, to.1),
                            label: label.trim().into(),
                            repartitions,
                        },
                    ));
                }
            }
        }
        edges.sort();
        edges.dedup();
        edges
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Edge {
    from: String,
    to: String,
    label: String,
    repartitions: bool,
}

impl Part {
    fn label(&self) -> Vec<&str> {
        [&self.name].into_iter().chain(&self.details).map(String::as_str).collect()
    }

    fn source(source: &Source) -> Part {
        let details = [
            Some(match &source.subscription {
                Subscription::Topic(topic) => format!("topic {topic}"),
                Subscription::Pattern(text) => format!("topics matching {text}"),
            }),
            source.table.then(|| if source.broadcast { "broadcast table" } else { "table" }.into()),
            source.decode.as_ref().map(|function| format!("decode {function}")),
            source.key.as_ref().map(|field| format!("key {field}")),
            source.time.as_ref().map(|field| format!("time {field}")),
            (source.grace.0 > 0).then(|| format!("grace {}", source.grace)),
        ];
        let details = details.into_iter().flatten().collect();
        Part { kind: "source", name: source.name.clone(), from: Vec::new(), details }
    }

    fn step(step: &Step) -> Part {
        let clause = |word: &str, text: &Option<String>| {
            let words = text.as_ref().map(|text| Vec::from_iter(text.split_whitespace()));
            words.map(|words| format!("{word} {}", words.join(" ")))
        };
        let details = [
            step.key.as_ref().map(|key| match key {
                Rekey::Field(field) => format!("key {field}"),
                Rekey::Global => "global".into(),
            }),
            step.foreign_key.as_ref().map(|field| format!("foreign key {field}")),
            clause("where", &step.condition),
            step.action.as_ref().and_then(|action| match action {
                Action::Call(kind, function) => Some(format!("{} {function}", kind.name())),
                Action::Sql(_) => clause("select", &step.select),
                Action::Table => Some("table".into()),
            }),
            step.window.as_ref().map(|window| match window {
                WindowUse::Inline(window) => window.to_string(),
                WindowUse::Registered(name) => format!("window {name}"),
            }),
            step.kind.map(|kind| format!("{kind:?}").to_lowercase()),
            step.before.map(|before| format!("{before} before")),
            step.after.map(|after| format!("{after} after")),
            step.clock_by_key.then(|| "a clock for each key".into()),
            step.emit_updates.then(|| "updates".into()),
            step.ordered.then(|| "ordered".into()),
            step.ttl.map(|ttl| format!("ttl {ttl}")),
        ];
        let details = details.into_iter().flatten().collect();
        let from = step.from.iter().chain(&step.with).cloned().collect();
        Part { kind: "step", name: step.name.clone(), from, details }
    }

    fn sink(sink: &Sink) -> Part {
        let details = vec![format!("topic {}", sink.topic)];
        Part { kind: "sink", name: sink.name.clone(), from: sink.from.clone(), details }
    }
}
