//! `brooklet preview`

use std::path::PathBuf;

use anyhow::bail;
use brooklet_control::types::inspect::{ChangePlan, PlannedPart, Preview, SinkComparison, Trial};

use super::show;
use crate::online::client::ServerArgs;
use crate::online::deploy::{DropArgs, explain, file_query, remedy, upload};
use crate::online::status::table;
use crate::output::{counted, note, print, print_json, printable};
use crate::project::{PipelineFile, VarArgs};

const SHOWN_FAILURES: usize = 3;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// A pipeline file, or a folder that holds pipeline.toml
    pipeline: PathBuf,
    /// How many recent records of each source to use [default: 1000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    records: Option<u32>,
    #[command(flatten)]
    dropped: DropArgs,
    /// Begin both runs with no state, as `deploy --reset` would
    #[arg(long)]
    reset: bool,
    /// Print the answer as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    vars: VarArgs,
    #[command(flatten)]
    server: ServerArgs,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let file = PipelineFile::load(&args.pipeline, &args.vars.vars)?;
    let client = args.server.client();
    client.check_reachable()?;
    let mut query = file_query(&file, &upload(&client, &file.build_modules()?)?)?;
    query.extend(args.reset.then(|| ("reset", "true".into())));
    query.extend(args.dropped.query());
    query.extend(args.records.map(|records| ("records", records.to_string())));
    let path = format!("pipelines/{}/preview", file.draft.pipeline.name);
    let (media_type, body) = file.body()?;
    let answer = client.post_bytes(&path, &query, media_type, &body);
    let preview: Preview = answer.map_err(|error| explain(error, &file))?;
    if args.json {
        print_json(&preview)?;
    } else {
        print(describe(&preview).join("\n"))?;
        preview.notes.iter().for_each(|it| note(format_args!("note: {}", printable(it))));
    }
    if !preview.conflicts.is_empty() {
        let conflicts: Vec<_> = preview.conflicts.iter().map(|it| printable(it)).collect();
        let remedy = remedy("Deploy", &preview.drop_state);
        bail!("deploying this would be refused:\n  {}\n{remedy}", conflicts.join("\n  "));
    }
    if let Some(cause) = &preview.candidate.halted {
        bail!("the candidate did not get through its input: {}", show::text(cause));
    }
    Ok(())
}

fn describe_plan(plan: &ChangePlan) -> Vec<String> {
    let heading = match plan.moves {
        true => "Deploying moves the state, and the output pauses meanwhile.",
        false => "Deploying swaps the revision in, with no pause.",
    };
    let parts =
        table(["KIND", "NAME", "IS", "WHICH MEANS"], plan.parts.iter().map(PlannedPart::words));
    let stages =
        Vec::from_iter(plan.stages.iter().map(|it| format!("{} {}", it.stage, it.change())));
    let tasks = format!("Tasks: {}.", stages.join(", "));
    let lines =
        [vec![heading.into(), String::new()], parts, vec![String::new(), tasks, String::new()]];
    lines.concat().iter().map(|line| printable(line)).collect()
}

fn describe(preview: &Preview) -> Vec<String> {
    let (input, entries) =
        (counted(preview.input_records as usize, "record"), preview.state_entries);
    let partial = if preview.partial { " (partial)" } else { "" };
    let mut lines = preview.plan.as_ref().map(describe_plan).unwrap_or_default();
    lines.extend([
        format!("Ran on {input}; state entries copied: {entries}{partial}."),
        String::new(),
    ]);
    let row = |(name, trial): (String, &Trial)| {
        [name, trial.written.to_string(), trial.late.to_string(), trial.failed.to_string()]
    };
    let current = preview.revision.map(|it| format!("revision {it}")).zip(preview.current.as_ref());
    let runs = current.into_iter().chain([("candidate".into(), &preview.candidate)]);
    lines.extend(table(["", "WRITTEN", "LATE", "FAILED"], runs.map(row)));
    let mut section = |heading: String, body: Vec<String>| {
        lines.extend([String::new(), heading].into_iter().chain(body));
    };
    if preview.current.is_none() && preview.candidate.written > 0 {
        section("The candidate wrote:".into(), show::outputs(&preview.candidate));
    }
    for sink in &preview.sinks {
        let SinkComparison { sink: name, same, changed, added, removed, .. } = sink;
        let counts =
            format!("{same} the same, {changed} changed, {added} added, {removed} removed");
        section(format!("Sink {}: {counts}", printable(name)), differences(sink));
    }
    if let Some(cause) = preview.current.as_ref().and_then(|current| current.halted.as_ref()) {
        section(format!("The current revision stopped: {}", show::text(cause)), Vec::new());
    }
    if preview.candidate.failed > 0 {
        section(
            "The candidate's failures:".into(),
            show::failures(&preview.candidate, SHOWN_FAILURES),
        );
    }
    lines
}

fn differences(sink: &SinkComparison) -> Vec<String> {
    let mut lines = Vec::new();
    for difference in &sink.differences {
        lines.extend(difference.current.iter().map(|it| format!("- {}", show::record(it))));
        lines.extend(difference.candidate.iter().map(|it| format!("+ {}", show::record(it))));
    }
    lines.extend(show::more(sink.changed + sink.added + sink.removed, sink.differences.len()));
    lines
}
