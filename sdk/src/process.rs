//! Functions with state and timers of their own.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Late, Meta, Params, Result};

/// The state of one key, and what its records and timers do.
///
/// It starts as its default and is stored like an [`Aggregate`](crate::Aggregate). A state that
/// equals its default is not stored, so `*self = Self::default()` deletes it. An error fails the
/// record or timer and undoes everything that it did: state, outputs and timers.
///
/// ```
/// use brooklet_sdk::prelude::*;
///
/// #[derive(Deserialize)]
/// struct Patience { silence: Span }
///
/// #[derive(Default, Serialize, Deserialize)]
/// struct Watchdog { deadline: Option<i64> }
///
/// impl Process for Watchdog {
///     type Input = (IgnoredAny, Params<Patience>);
///     type Output = Value;
///
///     fn on_record(&mut self, (_, patience): Self::Input, context: &mut Context<Value>) -> Result<()> {
///         let deadline = context.time() + patience.silence.millis();
///         if let Some(earlier) = self.deadline.replace(deadline) {
///             context.cancel_timer(Timer::Event(earlier));
///         }
///         context.set_timer(Timer::Event(deadline));
///         Ok(())
///     }
///
///     fn on_timer(&mut self, timer: Timer, context: &mut Context<Value>) -> Result<()> {
///         context.emit(json!({ "silent": context.key(), "at": timer.time() }));
///         *self = Self::default();
///         Ok(())
///     }
/// }
///
/// export! { process watchdog = Watchdog }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a process function",
    label = "needs `impl Process for {Self}`",
    note = "a type that implements `Aggregate` is exported as `aggregate`"
)]
pub trait Process: Default + Serialize + DeserializeOwned + 'static {
    /// A value, or a tuple of a value and then [`Params`], [`Meta`] or both. A null value fails
    /// unless this is an `Option`.
    type Input;
    /// A value or a [`Record`](crate::Record). A `None` is a null value.
    type Output;

    /// As [`Aggregate::STATE_PARAMS`](crate::Aggregate::STATE_PARAMS).
    const STATE_PARAMS: &'static [&'static str] = &[];

    /// Handles one record of this key.
    fn on_record(&mut self, input: Self::Input, context: &mut Context<Self::Output>) -> Result<()>;

    /// Handles a timer that this key set. By default it does nothing.
    fn on_timer(&mut self, timer: Timer, context: &mut Context<Self::Output>) -> Result<()> {
        let _ = (timer, context);
        Ok(())
    }
}

/// A moment to wake a key at, in milliseconds since 1970. Setting one twice sets it once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timer {
    /// Fires once the watermark has passed this time.
    Event(i64),
    /// Fires when the wall clock reaches this time. See [`Context::now`].
    Wall(i64),
}

impl Timer {
    /// Its moment, whichever clock it follows.
    pub fn time(self) -> i64 {
        match self {
            Timer::Event(time) | Timer::Wall(time) => time,
        }
    }
}

/// What a process function did to a timer, as [`Context::timer_changes`] shows a test.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimerChange {
    /// It called [`Context::set_timer`].
    Set(Timer),
    /// It called [`Context::cancel_timer`].
    Cancel(Timer),
}

/// Where a process function emits records and sets timers. It dereferences to the [`Meta`] of the
/// record or timer at hand.
///
/// ```
/// use brooklet_sdk::prelude::*;
///
/// let mut context: Context<String> = Sample::new().key("A1").time(500).context();
/// context.emit("seen".into());
/// context.set_timer(Timer::Event(context.time() + 1000));
///
/// assert_eq!(context.emitted(), ["seen"]);
/// assert_eq!(context.timer_changes(), [TimerChange::Set(Timer::Event(1500))]);
/// ```
#[derive(Debug)]
pub struct Context<Output> {
    pub(crate) meta: Meta,
    now: i64,
    pub(crate) clock: i64,
    pub(crate) outputs: Vec<Output>,
    pub(crate) timers: Vec<TimerChange>,
}

impl<Output> Context<Output> {
    pub(crate) fn new(meta: Meta, now: i64) -> Self {
        Context { meta, now, clock: i64::MIN, outputs: Vec::new(), timers: Vec::new() }
    }

    /// Gives a record. Unless it is a [`Record`](crate::Record) that sets one, it keeps the key.
    pub fn emit(&mut self, output: Output) {
        self.outputs.push(output);
    }

    /// Has [`Process::on_timer`] called once for this key, at that moment.
    pub fn set_timer(&mut self, timer: Timer) {
        self.timers.push(TimerChange::Set(timer));
    }

    /// Does nothing if that timer is not set.
    pub fn cancel_timer(&mut self, timer: Timer) {
        self.timers.push(TimerChange::Cancel(timer));
    }

    /// The wall clock, in milliseconds since 1970. `SystemTime` stands still in the sandbox.
    pub fn now(&self) -> i64 {
        self.now
    }

    /// The highest time that the record's partition has had, less its source's `grace`. No timer at
    /// this time or later has fired yet.
    pub fn clock(&self) -> i64 {
        self.clock
    }

    /// For `on_record` to return when a record is too far behind its [clock](Self::clock) to be
    /// handled. Whatever was done for it is undone, and it goes to the pipeline's late records.
    ///
    /// # Errors
    /// Always, with [`Late`].
    pub fn late(&self, reason: impl Into<String>) -> Result<()> {
        Err(Late(reason.into()).into())
    }

    /// The step's parameters, for a timer.
    ///
    /// # Errors
    /// Unless the function's `Input` holds a `Params<P>`, which is what declares them.
    pub fn params<P: 'static>(&self) -> Result<Params<P>> {
        self.meta.params()
    }

    /// What has been emitted, for tests.
    pub fn emitted(&self) -> &[Output] {
        &self.outputs
    }

    /// The timers that have been set and cancelled, for tests.
    pub fn timer_changes(&self) -> &[TimerChange] {
        &self.timers
    }
}

impl<Output> Default for Context<Output> {
    fn default() -> Self {
        Context::new(Meta::default(), 0)
    }
}

impl<Output> std::ops::Deref for Context<Output> {
    type Target = Meta;

    fn deref(&self) -> &Meta {
        &self.meta
    }
}
