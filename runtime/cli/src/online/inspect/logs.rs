//! `brooklet logs`

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::bail;
use brooklet_control::types::inspect::{LogLine, Logs};

use super::show;
use crate::online::client::Target;
use crate::online::values::step_name;
use crate::output::{counted, note, print, print_json, printable};

const POLL_EVERY: Duration = Duration::from_millis(500);
/// What a node gives when it is asked for no number.
const LINES_PER_ANSWER: usize = 200;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    #[command(flatten)]
    target: Target,
    /// Only this source's or step's lines
    #[arg(long, value_parser = step_name)]
    step: Option<String>,
    /// Show the last so many lines [default: 200]
    #[arg(long, short = 'n', value_parser = clap::value_parser!(u32).range(1..))]
    count: Option<u32>,
    /// Go on showing new lines
    #[arg(long, short = 'f')]
    follow: bool,
    /// Print the answer as JSON; with --follow, one object a line
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let client = args.target.server.client();
    let fetch = |count: Option<u32>| {
        let step = args.step.clone().map(|step| ("step", step));
        let query: Vec<_> =
            step.into_iter().chain(count.map(|it| ("limit", it.to_string()))).collect();
        client.get::<Logs>(&format!("pipelines/{}/logs", args.target.name), &query)
    };
    if args.follow {
        return follow(args, fetch);
    }
    let logs = fetch(args.count)?;
    if args.json {
        print_json(&logs)?;
    } else {
        logs.items.iter().try_for_each(|line| print(show::log_line(line)))?;
        note_drops(logs.dropped);
    }
    if !logs.unanswered.is_empty() {
        bail!("lines may be missing: {}", printable(&logs.unanswered.join("; ")));
    }
    Ok(())
}

fn note_drops(dropped: u64) {
    if dropped > 0 {
        note(format_args!("note: the rate limit dropped {}", counted(dropped as usize, "line")));
    }
}

fn follow(args: &Args, fetch: impl Fn(Option<u32>) -> anyhow::Result<Logs>) -> anyhow::Result<()> {
    let (mut seen, mut before) = (Seen::default(), None::<Logs>);
    loop {
        let logs = fetch(args.count.filter(|count| *count as usize > LINES_PER_ANSWER))?;
        let new = seen.new_among(&logs.items);
        let skipped = match (&before, args.count) {
            (None, Some(count)) => new.len().saturating_sub(count as usize),
            _ => 0,
        };
        if before.is_some() && new.len() >= LINES_PER_ANSWER {
            note("note: lines come faster than they are fetched, so some may be missing here");
        }
        for line in &new[skipped..] {
            print(if args.json { serde_json::to_string(line)? } else { show::log_line(line) })?;
        }
        let Logs { dropped, unanswered, .. } = before.unwrap_or_default();
        note_drops(logs.dropped.saturating_sub(dropped));
        for cause in logs.unanswered.iter().filter(|cause| !unanswered.contains(cause)) {
            note(format_args!("note: {}", printable(cause)));
        }
        before = Some(logs);
        std::thread::sleep(POLL_EVERY);
    }
}

/// For each node, whose clock is its own: the time of its last line, and how many had that time.
#[derive(Default)]
struct Seen(BTreeMap<String, (i64, usize)>);

impl Seen {
    fn new_among<'a>(&mut self, lines: &'a [LogLine]) -> Vec<&'a LogLine> {
        let mut places = BTreeMap::new();
        let is_new = |line: &&'a LogLine| {
            let place = places.entry(&line.node).or_insert((line.time, 0));
            *place = (line.time, if place.0 == line.time { place.1 + 1 } else { 1 });
            let last = self.0.entry(line.node.clone()).or_insert((i64::MIN, 0));
            let is_new = *place > *last;
            *last = (*place).max(*last);
            is_new
        };
        lines.iter().filter(is_new).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn following_shows_each_line_once_whatever_the_nodes_clocks() {
        let line = |(node, time, text): (&str, i64, &str)| LogLine {
            time,
            level: "info".into(),
            step: "s".into(),
            node: node.into(),
            text: text.into(),
        };
        let mut seen = Seen::default();
        let mut new = |lines: &[LogLine]| -> String {
            seen.new_among(lines).iter().map(|line| line.text.as_str()).collect()
        };
        assert_eq!(new(&[("a", 9, "1"), ("a", 9, "2")].map(line)), "12");
        let later = [("b", 3, "3"), ("a", 9, "1"), ("a", 9, "2"), ("a", 9, "4"), ("a", 10, "5")];
        assert_eq!(new(&later.map(line)), "345");
        assert_eq!(new(&later.map(line)), "");
    }
}
