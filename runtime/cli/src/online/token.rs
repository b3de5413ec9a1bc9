//! `brooklet token`

use brooklet_control::types::{CreatedToken, TokenDescription, TokenRequest, TokenScope};
use brooklet_record::time::{Span, Time};

use super::client::ServerArgs;
use super::status::table;
use super::values::{pipeline_name, positive_span};
use crate::output::{note, print, print_json, printable};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Make a token with a scope, and print it this once
    Create(CreateArgs),
    /// List the tokens, with their scopes
    List(ListArgs),
    /// End a token; the pipelines that it deployed run on
    Revoke(RevokeArgs),
}

#[derive(clap::Args)]
pub(crate) struct ListArgs {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(clap::Args)]
pub(crate) struct RevokeArgs {
    /// The token's name
    #[arg(value_parser = pipeline_name)]
    name: String,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(clap::Args)]
pub(crate) struct CreateArgs {
    /// What revisions and the audit trail will call it
    #[arg(value_parser = pipeline_name)]
    name: String,
    /// The pipelines that it may see and change, as in 'risk-*'. Each list may repeat, or have commas
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pipelines: Vec<String>,
    /// The topics that it may read, write and create
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    topics: Vec<String>,
    /// Further topics that it may only read
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    read_topics: Vec<String>,
    /// The secrets that its pipelines may use
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    secrets: Vec<String>,
    /// It can change nothing
    #[arg(long)]
    read_only: bool,
    /// It sees its pipelines' status and metrics, and no record
    #[arg(long)]
    status_only: bool,
    /// How long it lasts, as in 90d [default: until it is revoked]
    #[arg(long, value_name = "DURATION", value_parser = positive_span)]
    expires: Option<Span>,
    #[command(flatten)]
    server: ServerArgs,
}

pub(super) fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Create(args) => create(args),
        Command::List(ListArgs { json, server }) => list(&server.client().get_all("tokens")?, json),
        Command::Revoke(RevokeArgs { name, server }) => {
            server.client().delete(&format!("tokens/{name}"))?;
            Ok(print(format_args!("The token {name} is revoked."))?)
        }
    }
}

fn create(args: CreateArgs) -> anyhow::Result<()> {
    let CreateArgs {
        name,
        pipelines,
        topics,
        read_topics,
        secrets,
        read_only,
        status_only,
        expires,
        server,
    } = args;
    let [pipelines, topics, read_topics, secrets] = [pipelines, topics, read_topics, secrets]
        .map(|names| names.iter().map(|it| it.trim().to_owned()).collect());
    let scope = TokenScope { pipelines, topics, read_topics, secrets, read_only, status_only };
    let request =
        serde_json::to_vec(&TokenRequest { scope, expires: expires.map(|it| it.to_string()) })?;
    let created: CreatedToken =
        server.client().put(&format!("tokens/{name}"), &[], ("application/json", request))?;
    note(format_args!(
        "The token {name} has {}. It cannot be shown again.",
        created.description.scope
    ));
    Ok(print(created.token)?)
}

fn list(tokens: &[TokenDescription], as_json: bool) -> anyhow::Result<()> {
    if as_json {
        return Ok(print_json(&tokens)?);
    }
    let rows = tokens.iter().map(|token| {
        let expires = token.expires_at.map_or_else(|| "never".into(), |it| Time(it).to_string());
        [token.name.clone(), token.state.to_string(), expires, token.scope.to_string()]
    });
    Ok(table(["TOKEN", "STATE", "EXPIRES", "SCOPE"], rows)
        .iter()
        .try_for_each(|line| print(printable(line)))?)
}
