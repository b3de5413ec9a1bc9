//! `brooklet audit`

use brooklet_control::types::AuditEntry;
use brooklet_record::time::Time;

use super::client::ServerArgs;
use super::status::table;
use crate::output::{note, print, print_json, printable};

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// Only what was done to the pipeline, topic, module, window or token of this name
    name: Option<String>,
    /// Only what the token of this name did
    #[arg(long, value_name = "TOKEN_NAME")]
    who: Option<String>,
    /// Show at most this many entries
    #[arg(long, short = 'n', default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
    count: u32,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    server: ServerArgs,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let filter = [("name", &args.name), ("who", &args.who)];
    let filter =
        Vec::from_iter(filter.into_iter().filter_map(|(key, value)| Some((key, value.clone()?))));
    let (entries, has_more) =
        args.server.client().get_first::<AuditEntry>("audit", &filter, args.count as usize)?;
    if args.json {
        print_json(&entries)?;
    } else {
        let rows = entries.iter().map(|entry| {
            let who = entry.who.clone().unwrap_or_else(|| format!("unknown, at {}", entry.address));
            let what = format!("{}: {} {}", entry.action, entry.kind, entry.name);
            [Time(entry.at).to_string(), who, what, entry.outcome().into(), entry.detail.clone()]
        });
        let lines = table(["TIME", "WHO", "ASKED TO", "OUTCOME", "DETAIL"], rows);
        lines.iter().try_for_each(|line| print(printable(line)))?;
    }
    if has_more {
        note("note: there are older entries; raise --count to see them");
    }
    Ok(())
}
