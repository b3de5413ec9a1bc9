//! `brooklet dead-letters`

use std::path::PathBuf;

use anyhow::bail;
use brooklet_control::types::inspect::{Letter, Redrive, Replay};
use brooklet_control::types::{PipelineState, PipelineStatus};
use brooklet_record::time::Span;

use super::show;
use crate::online::client::Target;
use crate::online::stop::Stop;
use crate::online::values::positive_span;
use crate::online::wait;
use crate::output::{counted, note, print, print_json, printable};
use crate::project::module_bytes;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show the newest dead letters, each with its record and why it failed
    List(ListArgs),
    /// Run one again on empty state, show the result, and write nothing
    Replay(ReplayArgs),
    /// Put them all back in where they failed, each once
    Redrive(RedriveArgs),
}

#[derive(clap::Args)]
pub(crate) struct ListArgs {
    #[command(flatten)]
    target: Target,
    /// Show at most this many
    #[arg(long, short = 'n', default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    count: u32,
    /// Show late records instead
    #[arg(long)]
    late: bool,
    /// Print them as a JSON list
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub(crate) struct ReplayArgs {
    #[command(flatten)]
    target: Target,
    /// The letter's offset, as `list` shows it [default: the newest]
    #[arg(long)]
    offset: Option<u64>,
    /// Its partition, if the dead-letter topic has several
    #[arg(long, requires = "offset")]
    partition: Option<u32>,
    /// A project or a .wasm file to use in place of the step's module. It is not stored
    #[arg(long, value_name = "PATH")]
    module: Option<PathBuf>,
    /// Print the answer as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub(crate) struct RedriveArgs {
    #[command(flatten)]
    target: Target,
    /// How long to wait for all to go back in
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = positive_span)]
    timeout: Span,
    /// Print the pipeline's status as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(command: &Command) -> anyhow::Result<()> {
    match command {
        Command::List(args) => list(args),
        Command::Replay(args) => replay(args),
        Command::Redrive(args) => redrive(args),
    }
}

fn list(args: &ListArgs) -> anyhow::Result<()> {
    let (route, noun) =
        if args.late { ("late", "late record") } else { ("dead-letters", "dead letter") };
    let (client, name) = (args.target.server.client(), &args.target.name);
    let (letters, has_more) = client.get_first::<Letter>(
        &format!("pipelines/{name}/{route}"),
        &[],
        args.count as usize,
    )?;
    if args.json {
        print_json(&letters)?;
    } else if letters.is_empty() {
        note(format_args!("{name} has no {noun}s."));
    } else {
        print(letters.iter().map(describe).collect::<Vec<_>>().join("\n\n"))?;
    }
    if has_more {
        note(format_args!("note: there are older {noun}s; raise --count to see them"));
    }
    Ok(())
}

fn describe(letter: &Letter) -> String {
    let place = match letter.partition {
        0 => format!("offset {}", letter.offset),
        partition => format!("partition {partition}, offset {}", letter.offset),
    };
    let mut lines = vec![format!("{place}: {}", show::place(&letter.rejection))];
    lines.extend(show::rejection(&letter.rejection));
    if let Some(revision) = letter.revision {
        let module = letter.module.as_deref().map(|it| format!(", module {}", printable(it)));
        lines.push(format!("  code     revision {revision}{}", module.unwrap_or_default()));
    }
    if letter.before_reset && letter.redrive.is_none() {
        lines.push("  note     it is from before the pipeline was last reset".into());
    }
    lines.extend(letter.redrive.map(|redrive| match redrive {
        Redrive::Possible => "  redrive  possible".into(),
        Redrive::Ordered => "  redrive  ordered, and not yet done".into(),
        Redrive::Done => "  redrive  done".into(),
        Redrive::Impossible => {
            format!(
                "  redrive  impossible: {}",
                printable(letter.obstacle.as_deref().unwrap_or(""))
            )
        }
    }));
    lines.join("\n")
}

fn replay(args: &ReplayArgs) -> anyhow::Result<()> {
    let client = args.target.server.client();
    let path = format!("pipelines/{}/dead-letters/replay", args.target.name);
    let offset = args.offset.map(|offset| ("offset", offset.to_string()));
    let partition = args.partition.map(|partition| ("partition", partition.to_string()));
    let query: Vec<_> = offset.into_iter().chain(partition).collect();
    let replay: Replay = match &args.module {
        Some(module) => {
            client.check_reachable()?;
            let wasm = module_bytes(&module.display().to_string(), module)?;
            client.post_bytes(&path, &query, "application/wasm", &wasm)?
        }
        None => client.post(&path, &query)?,
    };
    if args.json {
        print_json(&replay)?;
    } else {
        print(describe_replay(&replay, args.module.is_some()).join("\n"))?;
    }
    if replay.trial.failed > 0 || replay.trial.halted.is_some() {
        bail!("it failed again");
    }
    if replay.trial.late > 0 {
        bail!("it no longer fails, but its window has closed, so a redrive would make it late");
    }
    if !replay.knows_lateness {
        note(
            "note: whether it would be late is not known while the pipeline's tasks are not running",
        );
    }
    Ok(())
}

fn describe_replay(replay: &Replay, has_module: bool) -> Vec<String> {
    let Replay { letter, revision, given, trial, .. } = replay;
    let module = if has_module { ", with the given module" } else { "" };
    let mut lines =
        vec![format!("Replayed offset {} through revision {revision}{module}.", letter.offset)];
    let mut section = |heading: &str, body: Vec<String>| {
        lines.extend((!body.is_empty()).then(|| heading.to_owned()).into_iter().chain(body));
    };
    section(
        "It logged:",
        trial.logs.iter().map(|it| format!("  {}", show::log_line(it))).collect(),
    );
    section("The step gave:", given.iter().map(|it| format!("  {}", show::record(it))).collect());
    section("Sinks would get:", show::outputs(trial));
    let failures = show::failures(trial, usize::MAX);
    if failures.is_empty() && given.is_empty() && trial.written == 0 {
        lines.push("It did not fail, and the step gave nothing.".into());
    }
    lines.extend(failures);
    lines
}

fn redrive(args: &RedriveArgs) -> anyhow::Result<()> {
    let (client, name) = (args.target.server.client(), &args.target.name);
    let failed_before = client.pipeline(name)?.counters.map(|it| it.failed);
    client.act(name, "dead-letters/redrive", &[])?;
    let is_done = |status: &PipelineStatus| status.settled && status.redrive_remaining == 0;
    let status = wait::until(&client, name, args.timeout.to_duration(), &Stop::default(), |it| {
        is_done(it) || it.state == PipelineState::Paused
    })?;
    if args.json {
        print_json(&status)?;
    }
    let outcome = match status.state {
        PipelineState::Failed => {
            bail!("the redrive is ordered, but {name} has failed{}", wait::cause(&status))
        }
        _ if is_done(&status) && status.redrive_gone > 0 => bail!(
            "the dead letters of {name} that are left have been redriven, but {} offsets of {} had \
             been deleted, and the letters there are gone",
            status.redrive_gone,
            status.dead_letter_topic
        ),
        _ if is_done(&status) => {
            format!("Every dead letter of {name} that can be redriven has been.")
        }
        PipelineState::Paused => format!("{name} is paused; the redrive begins when it resumes."),
        _ => bail!(
            "the redrive goes on after {}; follow it with `brooklet status {name}`",
            args.timeout
        ),
    };
    if !args.json {
        print(outcome)?;
    }
    let failed = status
        .counters
        .zip(failed_before)
        .map_or(0, |(now, before)| now.failed.saturating_sub(before));
    if failed > 0 {
        let failed = counted(failed as usize, "record");
        note(format_args!(
            "note: {failed} failed meanwhile; see `brooklet dead-letters list {name}`"
        ));
    }
    Ok(())
}
