//! Replies of a chosen size, or of the wrong shape.

use std::iter::repeat_n;

use crate::bindings::exports::brooklet::function::functions::{
    Column, Failure, Outputs, Processed, TimerChanges,
};
use crate::{Order, deeds};

/// 2200-01-01, so that no timer fires.
const FAR_AHEAD: i64 = 7_258_118_400_000;

pub(crate) fn cells(count: usize, bytes: usize) -> Column {
    let ends = (1..=count).map(|cell| (cell * bytes) as u32).collect();
    Column { data: vec![b'x'; count * bytes], ends }
}

pub(crate) fn no_outputs() -> Outputs {
    Outputs {
        parents: Vec::new(),
        values: None,
        keys: None,
        headers: None,
        times: None,
        routes: None,
        failures: Vec::new(),
    }
}

pub(crate) fn unchanged(states: Column) -> Processed {
    let timers =
        TimerChanges { rows: Vec::new(), kinds: Vec::new(), times: Vec::new(), sets: Vec::new() };
    Processed { states, outputs: no_outputs(), timers }
}

/// Most verbs give the record itself, and then spoil the reply.
pub(crate) fn give(outputs: &mut Outputs, order: &Order<'_>) {
    let failure = |index| Failure { index, message: "failed".into() };
    outputs.parents.push(order.row);
    let count = outputs.parents.len();
    match order.verb {
        "pass" => {}
        "copies" => outputs.parents.extend(repeat_n(order.row, order.number() - 1)),
        "value" => outputs.values = Some(cells(count, order.number())),
        "offsets" => outputs.values = Some(Column { data: vec![1], ends: vec![1 << 30; count] }),
        "lengths" => outputs.values = Some(cells(count + 1, 1)),
        "parent" => outputs.parents.push(u32::MAX),
        "route" => outputs.routes = Some(vec![7; count]),
        "keys" => outputs.keys = Some(cells(count, 1)),
        "headers" => outputs.headers = Some(cells(count, 6)),
        "time" => outputs.times = Some(vec![1; count]),
        "blame" => outputs.failures.push(failure(u32::MAX)),
        "errors" => outputs.failures.extend(repeat_n(order.row, 100_000).map(failure)),
        "aliases" => outputs.failures.extend(aliases(order.row)),
        _ => {
            if let Err(message) = deeds::run(order) {
                outputs.parents.pop();
                outputs.failures.push(Failure { index: order.row, message });
            }
        }
    }
}

/// Errors that all point at one message: 16 MiB to the guest, and 16 GiB to a host that copies them.
#[expect(unsafe_code)]
fn aliases(index: u32) -> impl Iterator<Item = Failure> {
    let text = vec![b'x'; 16 << 20].leak();
    let (start, length) = (text.as_mut_ptr(), text.len());
    // SAFETY: The host stops the guest while it reads the reply, before any of these is freed.
    let alias = move || unsafe { String::from_raw_parts(start, length, length) };
    (0..1024).map(move |_| Failure { index, message: alias() })
}

/// Changes an aggregate's accumulators or a process's states.
pub(crate) fn keep(states: &mut Column, order: &Order<'_>) {
    match order.verb {
        "state" => *states = cells(states.ends.len(), order.number()),
        "states" => *states = cells(states.ends.len() + 1, 1),
        other => panic!("there is no verb {other:?}"),
    }
}

pub(crate) fn change(Processed { states, outputs, timers }: &mut Processed, order: &Order<'_>) {
    let mut set = |kind, time| {
        timers.rows.push(order.row);
        timers.kinds.push(kind);
        timers.times.push(time);
        timers.sets.push(1);
    };
    match order.verb {
        "timers" => (FAR_AHEAD..).take(order.number()).for_each(|time| set(2, time)),
        "timer-kind" => set(9, FAR_AHEAD),
        "timer-time" => set(1, i64::MAX),
        "both" => {
            outputs.parents.push(order.row);
            outputs.failures.push(Failure { index: order.row, message: "failed".into() });
        }
        "state" | "states" => keep(states, order),
        _ => give(outputs, order),
    }
}
