//! The commands that change a deployed pipeline, and the list of its changes.

use anyhow::anyhow;
use brooklet_control::types::{Page, RevisionDescription};
use brooklet_record::time::Time;
use clap::value_parser;

use super::client::Target;
use super::deploy;
use super::status::table;
use super::wait::WaitArgs;
use crate::output::{note, print, print_json, printable};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Stop reading, and keep the state
    Pause(Change),
    /// Go on after a pause, or start a failed pipeline again
    Resume {
        #[command(flatten)]
        change: Change,
        /// Go on past input that was deleted unread, and read a topic that was truncated or made anew
        #[arg(long)]
        skip_lost: bool,
        /// Only start again after a failure, and leave a pause in force
        #[arg(long)]
        keep_pause: bool,
    },
    /// Go back to an earlier revision's code and settings, and keep the state
    Rollback {
        #[command(flatten)]
        change: Change,
        /// The revision to go back to [default: the one before the current]
        #[arg(long, value_name = "REVISION", value_parser = value_parser!(u64).range(1..))]
        to: Option<u64>,
        #[command(flatten)]
        dropped: deploy::DropArgs,
        /// Clear the state and read the input again
        #[arg(long)]
        reset: bool,
        /// Reset even if input that it has read is gone from Kafka
        #[arg(long, requires = "reset")]
        force: bool,
    },
    /// Clear the state and read the input again
    Reset {
        #[command(flatten)]
        change: Change,
        /// Where to read from: earliest, latest, epoch milliseconds or an RFC 3339 time
        /// [default: each source's start]
        #[arg(long, value_name = "TIME")]
        to: Option<String>,
        /// Reset even if input that it has read is gone from Kafka
        #[arg(long)]
        force: bool,
    },
    /// Remove a pipeline and its state; what it wrote stays
    Delete(DeleteArgs),
    /// List a pipeline's revisions, or show one
    Revisions(RevisionsArgs),
}

#[derive(clap::Args)]
pub(crate) struct Change {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    wait: WaitArgs,
}

#[derive(clap::Args)]
pub(crate) struct DeleteArgs {
    #[command(flatten)]
    target: Target,
    /// Print the outcome as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub(crate) struct RevisionsArgs {
    #[command(flatten)]
    target: Target,
    /// A revision's number, to show how it differs from the one before
    #[arg(value_parser = value_parser!(u64).range(1..u64::MAX))]
    revision: Option<u64>,
    /// Print that revision's pipeline file instead
    #[arg(long, requires = "revision", conflicts_with = "json")]
    file: bool,
    /// Print JSON: the revision as the API gives it, or a list of them
    #[arg(long)]
    json: bool,
}

pub(super) fn run(command: Command) -> anyhow::Result<()> {
    let flag = |name, is_set: bool| (name, is_set.then(|| "true".into()));
    match command {
        Command::Pause(change) => change.make("pause", []),
        Command::Resume { change, skip_lost, keep_pause } => {
            change.make("resume", [flag("skip_lost", skip_lost), flag("keep_pause", keep_pause)])
        }
        Command::Rollback { change, to, dropped, reset, force } => {
            let to = to.map(|revision| revision.to_string());
            let parameters = [("to", to), flag("reset", reset), flag("force", force)];
            let dropped = dropped.query().map(|(name, step)| (name, Some(step)));
            change.make("rollback", parameters.into_iter().chain(dropped)).map_err(explain_rollback)
        }
        Command::Reset { change, to, force } => {
            change.make("reset", [("to", to), flag("force", force)])
        }
        Command::Delete(args) => delete(&args),
        Command::Revisions(args) => match args.revision {
            Some(number) => show_revision(&args, number),
            None => list_revisions(&args),
        },
    }
}

impl Change {
    fn make(
        &self,
        action: &str,
        parameters: impl IntoIterator<Item = (&'static str, Option<String>)>,
    ) -> anyhow::Result<()> {
        let given = parameters.into_iter().filter_map(|(name, value)| Some((name, value?)));
        let client = self.target.server.client();
        let before =
            (action == "rollback").then(|| client.pipeline(&self.target.name)).transpose()?;
        let asked = client.act(&self.target.name, action, &given.collect::<Vec<_>>())?;
        if before.is_some_and(|before| before.revision == asked.revision) {
            note(format_args!(
                "Nothing changed: revision {} already has that code and those settings.",
                asked.revision
            ));
        }
        self.wait.follow(&client, &asked)
    }
}

fn explain_rollback(error: anyhow::Error) -> anyhow::Error {
    match deploy::conflicts(&error) {
        Some(conflicts) => anyhow!(
            "that revision cannot keep the pipeline's state:{conflicts}\n{}",
            deploy::remedy("Roll back", deploy::steps_to_drop(&error))
        ),
        None => error,
    }
}

fn delete(args: &DeleteArgs) -> anyhow::Result<()> {
    let Target { name, server } = &args.target;
    server.client().delete(&format!("pipelines/{name}"))?;
    if args.json {
        return Ok(print_json(&serde_json::json!({ "name": name, "deleted": true }))?);
    }
    Ok(print(format_args!("{name} is deleted; its sink, dead-letter and late topics stay"))?)
}

fn list_revisions(args: &RevisionsArgs) -> anyhow::Result<()> {
    let Target { name, server } = &args.target;
    let revisions: Vec<RevisionDescription> =
        server.client().get_all(&format!("pipelines/{name}/revisions"))?;
    if args.json {
        return Ok(print_json(&revisions)?);
    }
    let rows = revisions.iter().map(|it| {
        let made = Time(it.deployed_at).to_string();
        [
            it.revision.to_string(),
            made,
            it.reason(),
            it.modules.join(", "),
            it.author.clone().unwrap_or_default(),
        ]
    });
    let lines = table(["REVISION", "MADE", "BY", "MODULES", "AUTHOR"], rows);
    Ok(lines.iter().try_for_each(|line| print(printable(line)))?)
}

fn show_revision(args: &RevisionsArgs, number: u64) -> anyhow::Result<()> {
    let Target { name, server } = &args.target;
    let query = [("after", (number + 1).to_string()), ("limit", "1".into())];
    let page: Page<RevisionDescription> =
        server.client().get(&format!("pipelines/{name}/revisions"), &query)?;
    let found = page.items.into_iter().find(|found| found.revision == number);
    let revision = found.ok_or_else(|| {
        anyhow!("{name} has no revision {number}; `brooklet revisions {name}` lists them")
    })?;
    if args.json {
        return Ok(print_json(&revision)?);
    }
    note(format_args!("Revision {number}: {}, {}", revision.reason(), Time(revision.deployed_at)));
    let text = revision.diff.as_ref().filter(|_| !args.file).unwrap_or(&revision.text);
    Ok(text.lines().try_for_each(|line| print(printable(line)))?)
}
