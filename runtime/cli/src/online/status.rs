//! `brooklet status`

use brooklet_control::types::{Counters, PipelineState, PipelineStatus};
use brooklet_record::time::Time;

use super::client::ServerArgs;
use crate::online::values::pipeline_name;
use crate::output::{print, print_json, printable};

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
            format!("{:.0}", pipeline.rates.read_per_second),
            format!("{:.0}", pipeline.rates.written_per_second),
            pipeline.lag.to_string(),
            pipeline.counters.late.to_string(),
            pipeline.counters.failed.to_string(),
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
    let PipelineStatus { name, state, revision, rates, lag, .. } = pipeline;
    let Counters { read, written, late, failed, skipped, missed, lost } = pipeline.counters;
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
    add("read", &format!("{read} ({:.0} a second)", rates.read_per_second));
    add("lag", &format!("{lag} ({:.1} seconds)", pipeline.lag_seconds));
    add("written", &format!("{written} ({:.0} a second)", rates.written_per_second));
    add("late", &format!("{late}, in the topic {}", pipeline.late_topic));
    add("failed", &format!("{failed}, in the topic {}", pipeline.dead_letter_topic));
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
        add("redriving", &format!("{} dead-letter offsets to go", pipeline.redrive_remaining));
    }
    for stage in &pipeline.watermarks {
        let held = stage.held_by.as_ref().map(|partition| format!(", held by {partition}"));
        let (time, held) = (watermark(stage.watermark), held.unwrap_or_default());
        add("watermark", &format!("{}: {time}{held}", stage.stage));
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
                format!("{:.0}", step.given_per_second),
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
                    None => task.lag.to_string(),
                },
                task.counters.read.to_string(),
                task.counters.written.to_string(),
                watermark(task.watermark),
            ]
        });
        lines.push(String::new());
        lines.extend(table(["STAGE", "TASK", "NODE", "LAG", "READ", "WRITTEN", "WATERMARK"], rows));
    }
    lines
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
