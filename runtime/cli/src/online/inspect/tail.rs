//! `brooklet tail`

use std::io::BufReader;

use anyhow::{anyhow, bail};
use brooklet_control::types::inspect::TailEvent;

use super::show;
use crate::online::client::Target;
use crate::online::values::step_name;
use crate::output::{counted, note, print, printable};

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    #[command(flatten)]
    target: Target,
    /// A source or a step
    #[arg(value_parser = step_name)]
    step: String,
    /// Stop after this many records
    #[arg(long, short = 'n', value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// Print each record as a line of the records format
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let (name, step) = (&args.target.name, &args.step);
    let body = args.target.server.client().stream(&format!("pipelines/{name}/tail/{step}"), &[])?;
    let mut shown = 0;
    for event in TailEvent::read_all(BufReader::new(body)) {
        match event.map_err(|error| anyhow!("the connection to the node broke: {error}"))? {
            Some(TailEvent::Record(record)) => {
                print(if args.json {
                    serde_json::to_string(&record)?
                } else {
                    show::record(&record)
                })?;
                shown += 1;
                if args.count == Some(shown) {
                    return Ok(());
                }
            }
            Some(TailEvent::Ready) => note(format_args!("Following {step} of {name}.")),
            Some(TailEvent::Dropped(count)) => {
                note(format_args!("note: {} not shown", counted(count as usize, "record")));
            }
            Some(TailEvent::Notice(cause)) => note(format_args!("note: {}", printable(&cause))),
            Some(TailEvent::End(cause)) => bail!("the tail has ended: {}", printable(&cause)),
            None => {}
        }
    }
    bail!("the node closed the connection; it has stopped, or no longer takes the token")
}
