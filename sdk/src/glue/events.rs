//! Runs process functions.

use std::marker::PhantomData;
use std::ops::Range;
use std::rc::Rc;

use super::bindings::{Column, Events, Kind, Processed, TimerChanges};
use super::column::Payloads;
use super::extras::{Extras, Input};
use super::host;
use super::module::{Calls, Export};
use super::payload::spellings_read;
use super::scope::Scope;
use super::spellings::Spellings;
use super::state::{self, Undo};
use super::writer::{Item, Writer};
use crate::{Context, Late, Meta, Process, Result, Timer, TimerChange, bail};

const EVENT_TIMER: u8 = 1;
const WALL_TIMER: u8 = 2;
/// The years 1 to 9999.
const VALID_TIMES: Range<i64> = -62_135_596_800_000..253_402_300_800_000;

struct Processor<P, X>(PhantomData<(P, X)>);

pub fn process<P: Process<Input: Input<X>, Output: Item>, X: Extras>() -> Export {
    let mut export =
        Export::new::<X, P::Output>(Kind::Process, true, Processor::<P, X>(PhantomData));
    export.state_params = P::STATE_PARAMS;
    export
}

enum Event<I> {
    Record(I),
    Timer(Timer),
}

/// One key's state during a call.
struct KeyState<'a, P> {
    state: Result<(P, Spellings)>,
    undo: Undo<'a>,
}

impl<P: Process<Input: Input<X>, Output: Item>, X: Extras> Calls for Processor<P, X> {
    fn process(
        &self,
        scope: &Rc<Scope>,
        values: &Column,
        states: &Column,
        events: &Events,
        now: i64,
    ) -> Processed {
        let payloads = Payloads::new(values);
        let read = |row: usize| -> Result<Event<P::Input>> {
            match events.kinds[row] {
                EVENT_TIMER => Ok(Event::Timer(Timer::Event(events.times[row]))),
                WALL_TIMER => Ok(Event::Timer(Timer::Wall(events.times[row]))),
                _ => match P::Input::of_row(payloads.get(row), scope, row)? {
                    Some(input) => Ok(Event::Record(input)),
                    None => bail!("the value is null; take an Option to see deletes"),
                },
            }
        };
        let begin = |slot| {
            let mut undo = Undo::default();
            KeyState::<P> { state: undo.begin(states.get(slot)), undo }
        };
        let mut slots: Vec<_> = (0..states.len()).map(begin).collect();
        let mut context = Context::new(Meta { scope: scope.clone(), row: 0 }, now);
        let mut writer = Writer::new::<P::Output>(scope);
        let mut timers = TimerChanges {
            rows: Vec::new(),
            kinds: Vec::new(),
            times: Vec::new(),
            sets: Vec::new(),
        };

        let (clocks, mut late) = (host::clocks(), Vec::new());
        let begin_row = |context: &mut Context<P::Output>, row: usize| {
            (context.meta.row, context.clock) = (row, clocks.get(row).copied().unwrap_or(i64::MIN));
        };
        for (row, slot) in events.slots.iter().enumerate() {
            let KeyState { state, undo } = &mut slots[*slot as usize];
            writer.row(row, |writer| {
                let (state, spellings) = state.as_mut().map_err(|error| error.to_string())?;
                let event = read(row)?;
                if let Some(of_record) = spellings_read(|| [payloads.get(row)]) {
                    state::absorb(state, spellings, of_record);
                }
                std::mem::swap(spellings, &mut writer.spellings);
                begin_row(&mut context, row);
                let outcome = handle(state, event, &mut context)
                    .and_then(|()| {
                        context.outputs.drain(..).try_for_each(|output| output.write(writer, row))
                    })
                    .and_then(|()| write_timers(&context.timers, row, &mut timers));
                std::mem::swap(spellings, &mut writer.spellings);
                late.extend(
                    outcome.as_ref().is_err_and(|it| it.is::<Late>()).then_some(row as u32),
                );
                match outcome {
                    Ok(()) => undo.applied(row),
                    Err(_) => undo.roll_back(state, |state, row| {
                        begin_row(&mut context, row);
                        handle(state, read(row)?, &mut context)
                    }),
                }
                outcome
            });
        }
        host::late(&late);
        Processed { states: store(&mut slots, states), outputs: writer.finish(), timers }
    }
}

fn handle<P: Process>(
    state: &mut P,
    event: Event<P::Input>,
    context: &mut Context<P::Output>,
) -> Result<()> {
    context.outputs.clear();
    context.timers.clear();
    match event {
        Event::Record(input) => state.on_record(input, context),
        Event::Timer(timer) => state.on_timer(timer, context),
    }
}

/// Writes all of a row's changes, or none.
fn write_timers(changes: &[TimerChange], row: usize, timers: &mut TimerChanges) -> Result<()> {
    let changes = changes.iter().map(|change| match *change {
        TimerChange::Set(timer) => (timer, true),
        TimerChange::Cancel(timer) => (timer, false),
    });
    if let Some((timer, _)) =
        changes.clone().find(|(timer, _)| !VALID_TIMES.contains(&timer.time()))
    {
        bail!(
            "a timer for {} is outside the years 1 to 9999; give milliseconds since 1970",
            timer.time()
        );
    }
    for (timer, is_set) in changes {
        timers.rows.push(row as u32);
        timers.kinds.push(if matches!(timer, Timer::Event(_)) { EVENT_TIMER } else { WALL_TIMER });
        timers.times.push(timer.time());
        timers.sets.push(is_set.into());
    }
    Ok(())
}

fn store<P: Process>(slots: &mut [KeyState<'_, P>], stored: &Column) -> Column {
    let (mut states, mut default, mut bytes) = (Column::default(), Vec::new(), Vec::new());
    state::encode(&P::default(), &mut default);
    for (index, slot) in slots.iter_mut().enumerate() {
        match &mut slot.state {
            Ok((state, spellings)) if slot.undo.has_changed() => {
                bytes.clear();
                state::store(state, spellings, &mut bytes);
                states.push((bytes != default).then_some(&bytes));
            }
            _ => states.push(stored.get(index)),
        }
    }
    states
}
