//! How long a task's output stops when its node ends, and whether the other tasks notice.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::node::Node;
use crate::site::Site;
use crate::steady::{self, NAME, RECORDS_PER_SECOND, Steady, TASKS};
use crate::stop::pause;
use crate::targets;

const NODES: usize = 3;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// How many times to send each signal
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..=100))]
    rounds: u16,
}

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Sigkill,
    Sigterm,
}

struct Takeover {
    ending: Ending,
    /// Until the last of the node's tasks showed input that the node cannot have seen.
    seconds: f64,
    others_gap_seconds: f64,
}

pub(crate) fn run(site: &Site, args: &Args) -> Result<()> {
    steady::create_topics(site)?;
    let mut nodes = site.start_nodes(NODES)?;
    nodes[0].api.deploy(NAME, &steady::pipeline("toolkit", false))?;
    nodes[0].api.wait_until_shared(NAME, NODES)?;
    let (usual_gap, takeovers) = Steady::during(site, |steady| {
        let (usual_gap, mut takeovers) = (steady.usual_gap()?, Vec::new());
        let endings = [Ending::Sigkill, Ending::Sigterm].repeat(args.rounds.into());
        for (number, ending) in endings.into_iter().enumerate() {
            eprintln!("Takeover {} of {}", number + 1, 2 * args.rounds);
            takeovers.push(end_first_node(steady, &mut nodes, ending)?);
            nodes[0].start_again()?;
            nodes.rotate_left(1);
        }
        Ok((usual_gap, takeovers))
    })?;

    println!(
        "{NODES} nodes, {TASKS} tasks, {RECORDS_PER_SECOND} records a second; every total is right."
    );
    println!("Undisturbed, the longest gap in a task's output was {usual_gap:.2} s.\n");
    println!("| Signal | Until another node's output, s | Longest gap of the other tasks, s |");
    println!("|---|---|---|");
    let signals = [(Ending::Sigkill, "SIGKILL", 15.0), (Ending::Sigterm, "SIGTERM", 3.0)];
    let after = |ending| takeovers.iter().filter(move |takeover| takeover.ending == ending);
    for (ending, signal, _) in signals {
        for Takeover { seconds, others_gap_seconds, .. } in after(ending) {
            println!("| {signal} | {seconds:.2} | {others_gap_seconds:.2} |");
        }
    }
    targets::print_heading();
    for (ending, signal, target) in signals {
        let slowest = after(ending).map(|takeover| takeover.seconds).fold(0.0, f64::max);
        targets::print_at_most(&format!("Slowest takeover after {signal}"), slowest, target, " s");
    }
    Ok(())
}

fn end_first_node(steady: &Steady, nodes: &mut [Node<'_>], ending: Ending) -> Result<Takeover> {
    let owners = nodes[1].api.wait_until_shared(NAME, NODES)?;
    steady.wait_for_all_tasks(Instant::now())?;
    let tasks_of_first = |wanted: bool| {
        let tasks = owners.iter().filter(|(_, owner)| (**owner == nodes[0].id) == wanted);
        tasks.map(|((_, task), _)| *task as usize).collect::<Vec<_>>()
    };
    let (its_tasks, other_tasks) = (tasks_of_first(true), tasks_of_first(false));
    ensure!(!its_tasks.is_empty(), "node {} has no task among {owners:?}", nodes[0].name);

    let signalled = Instant::now();
    match ending {
        Ending::Sigkill => nodes[0].kill()?,
        Ending::Sigterm => nodes[0].stop()?,
    }
    let (ended, mut taken_over) = (Instant::now(), signalled);
    for task in its_tasks {
        taken_over = taken_over.max(steady.wait_for(task, ended, |it| it.input_sent > ended)?);
    }
    pause(Duration::from_secs(1))?;
    Ok(Takeover {
        ending,
        seconds: (taken_over - signalled).as_secs_f64(),
        others_gap_seconds: steady.longest_gap(other_tasks, signalled)?,
    })
}
