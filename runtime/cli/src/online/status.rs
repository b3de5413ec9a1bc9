//! `brooklet status`

use std::collections::BTreeSet;

use brooklet_control::types::{Counters, PipelineState, PipelineStatus, Rates, WaitCause};
use brooklet_record::time::Time;

use super::client::ServerArgs;
use crate::online::values::pipeline_name;
use crate::output::{note, print, print_json, printable};

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// A pipeline's name. Without one, all are listed
    #[arg(value_parser = pipeline_name)]
    name: Option<String>,
    /// Print JSON: the pipeline as the API gives it, or a list of them
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    server: ServerArgs,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let client = args.server.client();
    if let Some(outage) = client.outage() {
        note(format_args!("warning: {outage}"));
    }
    let all = || client.get_all::<PipelineStatus>("pipelines");
    let lines = match &args.name {
        Some(name) if args.json => return Ok(print_json(&client.pipeline(name)?)?),
        Some(name) => in_detail(&client.pipeline(name)?),
        None if args.json => return Ok(print_json(&all()?)?),
        None => overview(&all()?),
    };
    Ok(lines.iter().try_for_each(|line| print(printable(line)))?)
}

fn overview(pipelines: &[PipelineStatus]) -> Vec<String> {
    if pipelines.is_empty() {
        return vec!["No pipelines. Add one with `brooklet deploy`.".into()];
    }
    let header = ["PIPELINE", "STATE", "REVISION", "READ/S", "WRITTEN/S", "LAG", "LATE", "FAILED"];
    let rows = pipelines.iter().map(|pipeline| {
        [
            pipeline.name.clone(),
            pipeline.state.to_string(),
            pipeline.revision.to_string(),
            known(pipeline.rates.map(|it| it.read_per_second.round())),
            known(pipeline.rates.map(|it| it.written_per_second.round())),
            known(pipeline.lag),
            known(pipeline.counters.map(|it| it.late)),
            match pipeline.failed_step {
                Some(_) => "halted".into(),
                None => known(pipeline.counters.map(|it| it.failed)),
            },
        ]
    });
    let mut lines = table(header, rows);
    for pipeline in pipelines {
        let remarks = pipeline.cause.iter().chain(&pipeline.notices);
        let remarks = remarks.filter_map(|remark| remark.lines().next());
        lines.extend(remarks.map(|remark| format!("{}: {remark}", pipeline.name)));
    }
    lines
}

fn in_detail(pipeline: &PipelineStatus) -> Vec<String> {
    let PipelineStatus { name, state, revision, rates, counters, .. } = pipeline;
    let Counters { skipped, missed, lost, .. } = counters.unwrap_or_default();
    let deployed = Time(pipeline.deployed_at);
    let mut lines = vec![format!("{name} is {state}: revision {revision}, deployed {deployed}")];
    let mut add = |label: &str, text: &str| lines.push(format!("  {label:<10} {text}"));
    for (index, line) in pipeline.cause.iter().flat_map(|cause| cause.lines()).enumerate() {
        add(if index == 0 { "cause" } else { "" }, line);
    }
    for notice in &pipeline.notices {
        add("note", notice);
    }
    if let Some(running) =
        pipeline.running_revision.filter(|running| running < revision && pipeline.moving.is_none())
    {
        add("swapping", &format!("some tasks still run revision {running}"));
    }
    if pipeline.pause_ordered && *state != PipelineState::Paused {
        add("pausing", "it has been told to pause");
    }
    let total = |of: fn(Counters) -> u64| match pipeline.counters_are_current || counters.is_none()
    {
        true => known(counters.map(of)),
        false => format!("{} when last known", known(counters.map(of))),
    };
    let rate = |of: fn(Rates) -> f64| {
        rates.map(|it| format!(" ({:.0} a second)", of(it))).unwrap_or_default()
    };
    add("read", &(total(|it| it.read) + &rate(|it| it.read_per_second)));
    let lag = pipeline.lag.zip(pipeline.lag_seconds);
    add("lag", &known(lag.map(|(lag, seconds)| format!("{lag} ({seconds:.1} seconds)"))));
    add("written", &(total(|it| it.written) + &rate(|it| it.written_per_second)));
    add("late", &format!("{}, in the topic {}", total(|it| it.late), pipeline.late_topic));
    if let Some(step) = &pipeline.failed_step {
        add(
            "halted",
            &format!("at {step}; the record at fault stays unread, and is no dead letter"),
        );
    }
    add(
        "failed",
        &format!("{}, in the topic {}", total(|it| it.failed), pipeline.dead_letter_topic),
    );
    if skipped > 0 {
        add("skipped", &skipped.to_string());
    }
    for (name, step) in &pipeline.steps {
        for (reason, count) in step.skipped.iter() {
            add("", &format!("{count} at {name}, {}", reason.describe()));
        }
    }
    for (name, step) in pipeline.steps.iter().filter(|(_, step)| step.raised_timestamps > 0) {
        let count = step.raised_timestamps;
        add(
            "raised",
            &format!("{count} timestamps at {name}, so that its topic keeps those results"),
        );
    }
    if missed > 0 {
        add("missed", &format!("{missed} lookups"));
    }
    if lost > 0 {
        add("lost", &format!("{lost} offsets that were deleted before they were read"));
    }
    if pipeline.redrive_remaining > 0 {
        add(
            "redriving",
            &format!(
                "{} offsets of the dead-letter topic to go, with its commit markers",
                pipeline.redrive_remaining
            ),
        );
    }
    for stage in &pipeline.watermarks {
        let held = stage.held_by.as_ref().map(|partition| format!(", held by {partition}"));
        let (time, held) = (watermark(stage.watermark), held.unwrap_or_default());
        add("watermark", &format!("{}: {time}{held}", stage.stage));
    }
    let mut told = BTreeSet::new();
    let waits = pipeline.watermarks.iter().filter_map(|stage| stage.wait.as_ref());
    for wait in
        waits.filter(|wait| wait.cause != WaitCause::Grace && told.insert(&wait.explanation))
    {
        add("waiting", &wait.explanation);
        wait.remedy.iter().for_each(|remedy| add("", remedy));
    }
    for sink in &pipeline.sinks {
        add("sink", &format!("{} writes to {}", sink.name, sink.topic));
    }
    if !pipeline.modules.is_empty() {
        add("modules", &pipeline.modules.join(", "));
    }
    if !pipeline.steps.is_empty() {
        let rows = pipeline.steps.iter().map(|(name, step)| {
            [
                name.clone(),
                step.given.to_string(),
                known(step.given_per_second.map(f64::round)),
                step.late.to_string(),
                step.failed.to_string(),
            ]
        });
        lines.push(String::new());
        lines.extend(table(["STEP", "GIVEN", "GIVEN/S", "LATE", "FAILED"], rows));
    }
    if !pipeline.tasks.is_empty() {
        let rows = pipeline.tasks.iter().map(|task| {
            [
                task.stage.clone(),
                task.task.to_string(),
                task.node.clone(),
                match task.restore_remaining {
                    Some(remaining) => format!("restoring {remaining}"),
                    None => known(task.lag),
                },
                known(task.counters.map(|it| it.read)),
                known(task.counters.map(|it| it.written)),
                watermark(task.watermark),
            ]
        });
        lines.push(String::new());
        lines.extend(table(["STAGE", "TASK", "NODE", "LAG", "READ", "WRITTEN", "WATERMARK"], rows));
    }
    lines
}

fn known(figure: Option<impl ToString>) -> String {
    figure.map_or_else(|| "unknown".into(), |figure| figure.to_string())
}

fn watermark(time: Option<i64>) -> String {
    time.map_or_else(|| "none".into(), |time| Time(time).to_string())
}

pub(super) fn table<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Vec<String> {
    let rows: Vec<_> = std::iter::once(header.map(String::from)).chain(rows).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
    });
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:<width$}  "));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}
