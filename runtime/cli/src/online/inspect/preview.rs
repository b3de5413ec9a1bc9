//! `brooklet preview`

use std::path::PathBuf;

use anyhow::bail;
use brooklet_control::types::inspect::{
    ChangePlan, PlannedPart, Preview, Runs, SinkComparison, Trial,
};

use super::show;
use crate::online::client::ServerArgs;
use crate::online::deploy::{DropArgs, explain, file_query, remedy};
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
    /// Take it that no state is kept, as after `deploy --reset`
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
    let mut query = file_query(&file, &[])?;
    query.extend(args.reset.then(|| ("reset", "true".into())));
    query.extend(args.dropped.query());
    query.extend(args.records.map(|records| ("records", records.to_string())));
    let path = format!("pipelines/{}/preview", file.draft.pipeline.name);
    let (media_type, body) = file.body(&file.build_modules()?)?;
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
    if let Some(cause) = preview.candidate_halt() {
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
    let records = |runs: &Runs| counted(runs.input_records as usize, "record");
    let partial = if preview.partial { " (partial)" } else { "" };
    let recent = preview.recent();
    let mut lines = preview.plan.as_ref().map(describe_plan).unwrap_or_default();
    let heading =
        format!("Ran on {} of recent input, from empty state{partial}.", records(&recent));
    lines.extend(
        [heading, String::new()].into_iter().chain(describe_runs(&recent, preview.revision)),
    );
    if let Some(onward) =
        preview.onward.as_ref().filter(|it| preview.state_entries + it.input_records > 0)
    {
        let (unread, entries) = (records(onward), preview.state_entries);
        let heading = format!(
            "Ran on from where it is, with {unread} still unread; state entries copied: {entries}."
        );
        lines.extend([String::new(), heading, String::new()]);
        lines.extend(describe_runs(onward, preview.revision));
    }
    lines
}

fn describe_runs(runs: &Runs, revision: Option<u64>) -> Vec<String> {
    let row = |(name, trial): (String, &Trial)| {
        [name, trial.written.to_string(), trial.late.to_string(), trial.failed.to_string()]
    };
    let current = revision.map(|it| format!("revision {it}")).zip(runs.current.as_ref());
    let both = current.into_iter().chain([("candidate".into(), &runs.candidate)]);
    let mut lines = table(["", "WRITTEN", "LATE", "FAILED"], both.map(row));
    let mut section = |heading: String, body: Vec<String>| {
        lines.extend([String::new(), heading].into_iter().chain(body));
    };
    if runs.current.is_none() && runs.candidate.written > 0 {
        section("The candidate wrote:".into(), show::outputs(&runs.candidate));
    }
    for sink in &runs.sinks {
        let SinkComparison { sink: name, same, changed, added, removed, .. } = sink;
        let counts =
            format!("{same} the same, {changed} changed, {added} added, {removed} removed");
        section(format!("Sink {}: {counts}", printable(name)), differences(sink));
    }
    if let Some(cause) = runs.current.as_ref().and_then(|current| current.halted.as_ref()) {
        section(format!("The current revision halts: {}", show::text(cause)), Vec::new());
    }
    if let Some(cause) = &runs.candidate.halted {
        section(format!("The candidate halts: {}", show::text(cause)), Vec::new());
    }
    if runs.candidate.failed > 0 {
        section(
            "The candidate's failures:".into(),
            show::failures(&runs.candidate, SHOWN_FAILURES),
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
