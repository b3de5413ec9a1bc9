//! `brooklet state`

use anyhow::bail;
use brooklet_control::types::inspect::{StateEntry, StateKind, StepState};

use super::show;
use crate::online::client::Target;
use crate::online::status::table;
use crate::online::values::step_name;
use crate::output::{note, print, print_json, printable};

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    #[command(flatten)]
    target: Target,
    /// A step with state, or a table that one reads
    #[arg(value_parser = step_name)]
    step: String,
    /// The key to look up. Without one, the first entries are shown
    #[arg(long, allow_hyphen_values = true)]
    key: Option<String>,
    /// The same, for a key that is not text
    #[arg(long, value_name = "BASE64", conflicts_with = "key")]
    key_base64: Option<String>,
    /// Show at most this many entries [default: 100]
    #[arg(long, short = 'n', value_parser = clap::value_parser!(u32).range(1..))]
    count: Option<u32>,
    /// Print the answer as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let query = [
        ("key", args.key.clone()),
        ("key_base64", args.key_base64.clone()),
        ("limit", args.count.map(|count| count.to_string())),
    ];
    let query: Vec<_> = query.into_iter().filter_map(|(name, it)| Some((name, it?))).collect();
    let path = format!("pipelines/{}/state/{}", args.target.name, args.step);
    let state: StepState = args.target.server.client().get(&path, &query)?;
    if args.json {
        print_json(&state)?;
    } else {
        describe(&state, args.key.is_some() || args.key_base64.is_some())?;
    }
    if !state.unanswered.is_empty() {
        let causes: Vec<_> = state.unanswered.iter().map(|cause| printable(cause)).collect();
        bail!("entries may be missing\n  {}", causes.join("\n  "));
    }
    Ok(())
}

fn describe(state: &StepState, has_key: bool) -> anyhow::Result<()> {
    if state.kept_by != state.step {
        note(format_args!("note: these rows are kept by step {:?}", state.kept_by));
    }
    if state.entries.is_empty() {
        if state.unanswered.is_empty() && !state.truncated {
            note("Nothing is stored.");
        }
    } else {
        let header = ["KEY", "KIND", "TIME", "DUE AT WATERMARK", "VALUE"];
        print(table(header, state.entries.iter().map(row)).join("\n"))?;
    }
    if state.truncated && has_key {
        note("note: this key may have more entries; there are too many to show, or to search");
    } else if state.truncated {
        note("note: there may be more entries than these; name a --key, or raise --count");
    }
    for task in &state.tasks {
        let waits = |entry: &StateEntry| {
            entry.due_at.is_some() && (&entry.stage, entry.task) == (&task.stage, task.task)
        };
        if state.entries.iter().any(waits) {
            let watermark =
                task.watermark.map_or_else(|| "not set".into(), |it| show::time(Some(it)));
            let holder = task.held_by.as_deref().map(|it| format!(", held by {}", printable(it)));
            let (number, holder) = (task.task, holder.unwrap_or_default());
            print(format_args!("The watermark of task {number} is {watermark}{holder}."))?;
        }
    }
    Ok(())
}

fn row(entry: &StateEntry) -> [String; 5] {
    let kind = match (&entry.input, entry.kind) {
        (Some(input), StateKind::Row) => format!("row of {}", printable(input)),
        (Some(input), kind) => format!("{}, from {}", kind.name(), printable(input)),
        (None, kind) => kind.name().into(),
    };
    let kind =
        entry.side.as_ref().map_or(kind.clone(), |side| format!("{kind} ({})", printable(side)));
    let payload = entry.kind.has_payload().then(|| show::text(&entry.record.payload_text()));
    let key = show::text(&entry.record.key_text());
    [key, kind, show::when(&entry.record), show::time(entry.due_at), payload.unwrap_or_default()]
}
