//! `brooklet deploy`

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail};
use brooklet_engine::definition::Problem;
use brooklet_engine::time::Span;
use brooklet_server::api::types::{LineError, PipelineState, PipelineStatus};

use super::client::{Client, Refusal, ServerArgs};
use super::positive_span;
use super::stop::Stop;
use crate::output::{note, print, print_json, printable};
use crate::project::{PipelineFile, VarArgs};

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// A pipeline file, or a folder that holds pipeline.toml
    pipeline: PathBuf,
    /// Clear the state and read the input again
    #[arg(long)]
    reset: bool,
    /// How long to wait for it to run
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = positive_span)]
    timeout: Span,
    /// Print the pipeline's status as JSON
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
    // Before the build, which may take a while.
    client.check_reachable()?;
    let pins = upload(&client, &file.build_modules()?)?;
    let registered =
        register(&client, &file, &pins, args.reset).map_err(|error| explain(error, &file))?;
    let status = wait(&client, &registered, args.timeout.to_duration(), &Stop::default())?;
    for notice in &status.notices {
        note(format_args!("note: {}", printable(notice)));
    }
    if args.json {
        print_json(&status)?;
    }
    let PipelineStatus { name, state, revision, cause, .. } = status;
    let cause = cause.map(|cause| format!(": {}", printable(&cause))).unwrap_or_default();
    match state {
        PipelineState::Running if args.json => Ok(()),
        PipelineState::Running => Ok(print(format_args!("{name} is running revision {revision}"))?),
        PipelineState::Failed => bail!("revision {revision} of {name} failed{cause}"),
        _ => bail!(
            "revision {revision} of {name} is registered, but after {} it is still {state}{cause}; \
             follow it with `brooklet status {name}`",
            args.timeout
        ),
    }
}

/// Returns each module as `NAME@VERSION`.
pub(super) fn upload(
    client: &Client,
    modules: &BTreeMap<String, Vec<u8>>,
) -> anyhow::Result<Vec<String>> {
    let upload_one = |(name, wasm): (&String, &Vec<u8>)| {
        let module =
            client.put_module(name, wasm).map_err(|error| anyhow!("module {name}: {error}"))?;
        note(format_args!("Module {name} is version {}.", module.version));
        Ok(format!("{name}@{}", module.version))
    };
    modules.iter().map(upload_one).collect()
}

/// Pinning keeps someone else's upload in the meantime out of this revision.
pub(super) fn register(
    client: &Client,
    file: &PipelineFile,
    pins: &[String],
    reset: bool,
) -> anyhow::Result<PipelineStatus> {
    let name = &file.draft.pipeline.name;
    if name.is_empty() {
        return Err(not_deployed(file, file.draft.problems.as_slice()));
    }
    let vars = file.vars.iter().map(|(name, value)| ("var", format!("{name}={value}")));
    let pins = pins.iter().map(|pin| ("pin", pin.clone()));
    let query: Vec<_> = vars.chain(pins).chain(reset.then(|| ("reset", "true".into()))).collect();
    client.put_pipeline(name, &file.text, file.syntax, &query)
}

/// Why a change was refused, if the reason is that it cannot keep the pipeline's state.
pub(super) fn conflicts(error: &anyhow::Error) -> Option<String> {
    let conflicts = &error.downcast_ref::<Refusal>()?.0.conflicts;
    let lines = conflicts.iter().map(|conflict| format!("\n  {}", printable(conflict)));
    (!conflicts.is_empty()).then(|| lines.collect())
}

/// Puts the refusal of a pipeline in the command line's terms.
pub(super) fn explain(error: anyhow::Error, file: &PipelineFile) -> anyhow::Error {
    if let Some(conflicts) = conflicts(&error) {
        return anyhow!(
            "this change cannot keep the pipeline's state:{conflicts}\n\
             Deploy with --reset to clear the state and read the input again."
        );
    }
    match error.downcast_ref::<Refusal>() {
        Some(Refusal(problem)) if !problem.errors.is_empty() => {
            let errors = problem.errors.iter().cloned();
            let problems = errors.map(|LineError { line, message }| Problem { line, message });
            not_deployed(file, &problems.collect::<Vec<_>>())
        }
        _ => error,
    }
}

fn not_deployed(file: &PipelineFile, problems: &[Problem]) -> anyhow::Error {
    anyhow!("the pipeline was not deployed\n{}", file.explain(problems))
}

/// Returns the revision's status once it runs or has failed, or else when the wait ends.
pub(super) fn wait(
    client: &Client,
    registered: &PipelineStatus,
    timeout: Duration,
    stop: &Stop,
) -> anyhow::Result<PipelineStatus> {
    let PipelineStatus { name, revision, .. } = registered;
    let started = Instant::now();
    let mut last_shown = None;
    loop {
        let status = client.pipeline(name)?;
        if status.revision > *revision {
            bail!("revision {revision} of {name} was replaced by {} meanwhile", status.revision);
        }
        let is_settled = status.revision == *revision
            && matches!(status.state, PipelineState::Running | PipelineState::Failed);
        if is_settled || started.elapsed() > timeout {
            return Ok(status);
        }
        let is_slow = started.elapsed() > Duration::from_secs(5);
        if is_slow && last_shown.replace(status.state) != Some(status.state) {
            let cause = status.cause.as_deref().map(|cause| format!(": {}", printable(cause)));
            note(format_args!("{name} is {}{}", status.state, cause.unwrap_or_default()));
        }
        if stop.comes_within(Duration::from_millis(100)) {
            return Ok(status);
        }
    }
}
