//! Carries a schedule out. Each fault has a thread, which holds its target until it is mended.

use std::fs::File;
use std::io::Write;
use std::sync::Mutex;
use std::thread::ScopedJoinHandle;
use std::time::Instant;

use anyhow::Result;
use brooklet_record::time::Time;
use rustix::process::Signal;

use super::pauses::Pauses;
use super::schedule::{Fault, Kind, NODES, Target};
use crate::node::Node;
use crate::readings::now;
use crate::site::Site;
use crate::stop::{self, all_on_error, lock, pause, wait_for};

/// Returns once all are mended.
pub(super) fn inflict(
    site: &Site,
    nodes: &[Mutex<Node<'_>>],
    faults: &[Fault],
    pauses: &Mutex<Pauses>,
) -> Result<()> {
    let (started, mut log) = (Instant::now(), File::create(site.logs.join("faults.log"))?);
    std::thread::scope(|scope| {
        let mut present: Vec<(Target, ScopedJoinHandle<'_, Result<()>>)> = Vec::new();
        all_on_error(faults.iter().zip(1..).try_for_each(|(fault, number)| {
            wait_for("earlier faults to be mended", || {
                present.retain(|(_, thread)| !thread.is_finished());
                let targets = || present.iter().map(|(target, _)| *target).chain([fault.target]);
                let is_free = targets().filter(|target| target.excludes(fault.target)).count() == 1;
                let nodes_hit =
                    targets().filter(|target| matches!(target, Target::Node(_))).count();
                Ok((is_free && nodes_hit < NODES && lock(pauses).is_flowing()).then_some(()))
            })?;
            lock(pauses).note_fault();
            eprintln!("{:5.0} s  fault {number}: {fault}", started.elapsed().as_secs_f64());
            writeln!(log, "{} fault {number}: {fault}", Time(now()?))?;
            let thread = scope.spawn(move || all_on_error(cause_and_mend(site, nodes, fault)));
            if fault.is_awaited {
                wait_for("a fault to be mended", || Ok(thread.is_finished().then_some(())))?;
            }
            present.push((fault.target, thread));
            pause(fault.then_quiet)
        }))
    })?;
    stop::check()
}

fn cause_and_mend(site: &Site, nodes: &[Mutex<Node<'_>>], fault: &Fault) -> Result<()> {
    let service = match fault.target {
        Target::Node(index) => return hit_node(&mut lock(&nodes[index]), fault),
        Target::Broker(number) => format!("broker-{number}"),
        Target::Postgres => "postgres".into(),
    };
    let (cause, mend) = match fault.kind {
        Kind::Reassign => return site.services.order(&["reassign", &service]).map(drop),
        Kind::StopBroker => ("stop", "start"),
        Kind::FreezeBroker => ("freeze", "thaw"),
        Kind::CutOffBroker => ("cut", "mend"),
        _ => ("kill", "start"),
    };
    site.services.order(&[cause, &service])?;
    pause(fault.lasts)?;
    site.services.order(&[mend, &service]).map(drop)
}

fn hit_node(node: &mut Node<'_>, fault: &Fault) -> Result<()> {
    match fault.kind {
        Kind::Kill => node.kill()?,
        Kind::Stop => node.stop()?,
        Kind::Wipe => node.kill().and_then(|()| node.wipe())?,
        _ => {
            node.process.signal(Signal::STOP)?;
            pause(fault.lasts)?;
            return node.process.signal(Signal::CONT);
        }
    }
    pause(fault.lasts)?;
    node.start_again()
}
