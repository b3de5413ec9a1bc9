//! Telling what the partition is doing on which a task's watermark rests.

use std::collections::BTreeMap;
use std::time::Duration;

use brooklet_engine::Holder;
use brooklet_kafka::Partition;
use brooklet_plan::Plan;
use brooklet_record::time::{Span, Time};

use super::input::Input;
use super::protocol::Now;
use super::task::ActiveTask;
use crate::{Conduct, Hold, SourceClock};

/// A clock that has stood for less than this is taken to be moving.
const STANDS_AFTER: Span = Span::seconds(5);
/// Longer than a producer that is well keeps a transaction open.
const SOURCE_BLOCKED_AFTER: Duration = Duration::from_secs(5);
/// Longer than a worker's transaction can last, and a broker take to abort it.
pub(super) const BLOCKED_AFTER: Duration = Duration::from_secs(25);

/// The offset at which each partition stands that an open transaction blocks, and since when.
pub(super) type Blocked = BTreeMap<Partition, (i64, Duration)>;

/// What the holder has done since its clock last moved.
#[derive(Default)]
pub(super) struct HoldWatch {
    clock: Option<(Partition, Time)>,
    since: Time,
    /// The timestamp of its last record, and when that came.
    last_read: (Time, Time),
}

impl HoldWatch {
    pub(super) fn follow(
        &mut self,
        active: &ActiveTask,
        plan: &Plan,
        blocked: &Blocked,
        now: Now,
    ) -> Option<Hold> {
        let open_transaction = |partition: &Partition, patience| {
            let (offset, since) = blocked.get(partition)?;
            (now.uptime > *since + patience).then_some(Conduct::OpenTransaction(*offset))
        };
        let hold = |(topic, partition): &Partition, conduct, source| Hold {
            topic: topic.to_string(),
            partition: *partition,
            conduct,
            source,
        };
        let Some(source) = plan.source_of(active.id.0) else {
            let (partition, input) = active.inputs.iter().find(|(_, input)| input.is_inbox)?;
            let backlog = input.has_long_backlog().then_some(Conduct::Backlog);
            return Some(hold(
                partition,
                open_transaction(partition, BLOCKED_AFTER).or(backlog)?,
                None,
            ));
        };
        let holder = active.task.holder()?;
        let input = active.inputs.get(&holder.partition)?;
        let conduct = self.conduct(&holder, input, now.wall);
        let conduct = match active.is_held(plan) {
            true => Conduct::WaitsForTable,
            false => open_transaction(&holder.partition, SOURCE_BLOCKED_AFTER).unwrap_or(conduct),
        };
        let clock = SourceClock {
            highest: holder.highest,
            grace: source.grace,
            idle: source.idle,
            on_idle: source.on_idle,
            is_idle: holder.is_idle,
            is_awaited: !plan.stages[active.id.0].clock_peers.is_empty(),
        };
        Some(hold(&holder.partition, conduct, Some(clock)))
    }

    fn conduct(&mut self, holder: &Holder, input: &Input, now: Time) -> Conduct {
        let clock = Some((holder.partition.clone(), holder.highest));
        if self.clock != clock {
            *self = HoldWatch { clock, since: now, last_read: (input.last_read, Time::NONE) };
        } else if self.last_read.0 != input.last_read {
            self.last_read = (input.last_read, now);
        }
        let read_at = self.last_read.1;
        if read_at >= self.since + STANDS_AFTER && now - read_at < STANDS_AFTER {
            Conduct::Standing
        } else if holder.is_idle {
            Conduct::Idle
        } else if input.has_long_backlog() {
            Conduct::Backlog
        } else if holder.highest == Time::NONE {
            Conduct::NoRecordYet
        } else if now - holder.active_at < STANDS_AFTER {
            Conduct::Flowing
        } else {
            Conduct::Quiet
        }
    }
}
