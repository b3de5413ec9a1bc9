//! `brooklet deploy`

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{anyhow, bail, ensure};
use brooklet_control::types::{LineError, ModuleVersion, PipelineStatus};
use brooklet_plan::definition::{End, Problem};

use super::client::{Client, Refusal, ServerArgs};
use super::wait::WaitArgs;
use crate::output::{note, printable};
use crate::project::{PipelineFile, VarArgs};

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// A pipeline file, or a folder that holds pipeline.toml
    pipeline: PathBuf,
    #[command(flatten)]
    dropped: DropArgs,
    /// Clear the state and read the input again
    #[arg(long)]
    reset: bool,
    /// Reset even if input that it has read is gone from Kafka
    #[arg(long, requires = "reset")]
    force: bool,
    /// Deploy only if the pipeline is still at this revision; with 0, only if there is none
    #[arg(long, value_name = "REVISION")]
    if_revision: Option<u64>,
    /// Wait until every source has reached its end, and all results are written
    #[arg(long)]
    until_finished: bool,
    #[command(flatten)]
    wait: WaitArgs,
    #[command(flatten)]
    vars: VarArgs,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(clap::Args)]
pub(crate) struct DropArgs {
    /// Throw away this step's state, or this source's offsets. May be repeated
    #[arg(long, value_name = "STEP", conflicts_with = "reset")]
    drop_state: Vec<String>,
}

impl DropArgs {
    pub(super) fn query(&self) -> impl Iterator<Item = (&'static str, String)> {
        self.drop_state.iter().map(|step| ("drop_state", step.clone()))
    }
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let file = PipelineFile::load(&args.pipeline, &args.vars.vars)?;
    let mut sources = file.draft.pipeline.sources.iter();
    if let Some(endless) = sources.find(|source| source.end == End::Never)
        && args.until_finished
        && file.draft.problems.is_empty()
    {
        bail!(
            "it would never finish, since the source {:?} has no \"end\"; give it \"latest\" or a time",
            endless.name
        );
    }
    let client = args.server.client();
    // Before the build, which may take a while.
    client.check_reachable()?;
    // Before the upload too, which would make its modules the latest.
    if let Some(revision) = args.if_revision {
        ensure_at(&client, &file.draft.pipeline.name, revision)?;
    }
    let pins = upload(&client, &file.build_modules()?)?;
    let flags = [("reset", args.reset), ("force", args.force)];
    let flags =
        flags.into_iter().filter(|(_, is_set)| *is_set).map(|(name, _)| (name, "true".into()));
    let options = flags.chain(args.dropped.query());
    let conditional = client.only_at(args.if_revision);
    let registered =
        register(&conditional, &file, &pins, options).map_err(|error| explain(error, &file))?;
    match args.until_finished {
        true => args.wait.follow_to_the_end(&client, &registered),
        false => args.wait.follow(&client, &registered),
    }
}

fn ensure_at(client: &Client, name: &str, revision: u64) -> anyhow::Result<()> {
    let current = match client.pipeline(name) {
        Err(error) if error.downcast_ref::<Refusal>().is_some_and(|it| it.0.status == 404) => 0,
        status => status?.revision,
    };
    ensure!(current > 0 || revision == 0, "there is no pipeline {name}; nothing was changed");
    ensure!(
        current == revision,
        "{name} is at revision {current}, not {revision}; nothing was changed"
    );
    Ok(())
}

/// Returns each module as `NAME@VERSION`.
pub(super) fn upload(
    client: &Client,
    modules: &BTreeMap<String, Vec<u8>>,
) -> anyhow::Result<Vec<String>> {
    let upload_one = |(name, wasm): (&String, &Vec<u8>)| {
        // A team may use a module that it may not replace.
        let module = match client.get::<ModuleVersion>(&format!("modules/{name}"), &[]) {
            Ok(latest) if latest.sha256 == brooklet_sandbox::sha256(wasm) => latest,
            _ => {
                client.put_module(name, wasm).map_err(|error| anyhow!("module {name}: {error}"))?
            }
        };
        note(format_args!("Module {name} is version {}.", module.version));
        Ok(format!("{name}@{}", module.version))
    };
    modules.iter().map(upload_one).collect()
}

/// `options` are further parameters of the route.
pub(super) fn register(
    client: &Client,
    file: &PipelineFile,
    pins: &[String],
    options: impl IntoIterator<Item = (&'static str, String)>,
) -> anyhow::Result<PipelineStatus> {
    let mut query = file_query(file, pins)?;
    query.extend(options);
    client.put(
        &format!("pipelines/{}", file.draft.pipeline.name),
        &query,
        file.body(&BTreeMap::new())?,
    )
}

/// The parameters that go with a file, or an error if it cannot be sent whole.
///
/// Pinning keeps someone else's upload in the meantime out of this revision.
pub(super) fn file_query(
    file: &PipelineFile,
    pins: &[String],
) -> anyhow::Result<Vec<(&'static str, String)>> {
    // The node would take a schema file that is missing here from the current revision.
    let mut pipeline = file.draft.pipeline.clone();
    let lacks_file =
        pipeline.schema_uses().any(|it| it.encoding.file.is_some() && it.encoding.pinned.is_none());
    if pipeline.name.is_empty() || lacks_file {
        return Err(not_deployed(file, file.draft.problems.as_slice()));
    }
    let vars = file.vars.iter().map(|(name, value)| ("var", format!("{name}={value}")));
    Ok(vars.chain(pins.iter().map(|pin| ("pin", pin.clone()))).collect())
}

/// Why a change was refused, if the reason is that it cannot keep the pipeline's state.
pub(super) fn conflicts(error: &anyhow::Error) -> Option<String> {
    let conflicts = &error.downcast_ref::<Refusal>()?.0.conflicts;
    let lines = conflicts.iter().map(|conflict| format!("\n  {}", printable(conflict)));
    (!conflicts.is_empty()).then(|| lines.collect())
}

/// The steps whose state, were it dropped, would let a refused change through.
pub(super) fn steps_to_drop(error: &anyhow::Error) -> &[String] {
    error.downcast_ref::<Refusal>().map_or(&[], |refusal| &refusal.0.drop_state)
}

/// How to make a change in spite of its conflicts. `verb` is such as `Deploy`.
pub(super) fn remedy(verb: &str, steps: &[String]) -> String {
    let reset = "--reset to clear the state and read the input again";
    match steps {
        [] => format!("{verb} with {reset}."),
        _ => printable(&format!(
            "{verb} with --drop-state {} to give up only that, or with {reset}.",
            steps.join(" --drop-state ")
        )),
    }
}

/// Puts the refusal of a pipeline in the command line's terms.
pub(super) fn explain(error: anyhow::Error, file: &PipelineFile) -> anyhow::Error {
    if let Some(conflicts) = conflicts(&error) {
        let remedy = remedy("Deploy", steps_to_drop(&error));
        return anyhow!("this change cannot keep the pipeline's state:{conflicts}\n{remedy}");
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
