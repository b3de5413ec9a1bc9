//! Functions that fold a group of records into one result.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::de::DeserializeOwned;
use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::{Meta, Params, Result, Window};

/// The accumulator of one key, in one window if the step has windows.
///
/// It starts as its default, and is stored as MessagePack with field names: give a field that you
/// add later `#[serde(default)]`, and stored state stays readable. Implement [`Merge`] for session
/// and sliding windows and for quick hopping ones, and [`Retract`] to aggregate a table.
///
/// ```
/// use brooklet_sdk::prelude::*;
///
/// #[derive(Deserialize)]
/// struct Account { cents: i64 }
///
/// #[derive(Default, Serialize, Deserialize)]
/// struct Total { cents: i64 }
///
/// impl Aggregate for Total {
///     type Input = Account;
///     type Output = Value;
///
///     fn add(&mut self, account: Account) -> Result<()> {
///         self.cents += account.cents;
///         Ok(())
///     }
///
///     fn finish(self, group: &Group) -> Result<Value> {
///         Ok(json!({ "branch": group.key(), "cents": self.cents }))
///     }
/// }
///
/// impl Merge for Total {
///     const IN_ANY_ORDER: bool = true;
///
///     fn merge(&mut self, later: Self) -> Result<()> {
///         self.cents += later.cents;
///         Ok(())
///     }
/// }
///
/// impl Retract for Total {
///     fn retract(&mut self, account: Account) -> Result<()> {
///         self.cents -= account.cents;
///         Ok(())
///     }
/// }
///
/// export! { aggregate total = Total }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an aggregate",
    label = "needs `impl Aggregate for {Self}`",
    note = "a type that implements `Process` is exported as `process`"
)]
pub trait Aggregate: Default + Serialize + DeserializeOwned + 'static {
    /// A value, or a tuple of a value and then [`Params`], [`Meta`] or both.
    type Input;
    /// A value or a [`Record`](crate::Record), or an `Option` or `Vec` of those.
    type Output;

    /// The parameters that decide what an accumulator means, such as the field that it sums. A
    /// deployment that changes one is refused while the step holds state.
    const STATE_PARAMS: &'static [&'static str] = &[];

    /// Takes in one record. An error fails this record and undoes whatever it changed.
    fn add(&mut self, input: Self::Input) -> Result<()>;

    /// Makes the result, when a window closes or an update is due. It works on a copy, so the
    /// stored accumulator stays as it is.
    fn finish(self, group: &Group) -> Result<Self::Output>;
}

/// An aggregate whose accumulators can be combined.
pub trait Merge: Aggregate {
    /// The result is the same in whatever order records are added and accumulators merged, as with
    /// a sum or a maximum. Records may then be folded before a repartition, so that fewer cross it.
    const IN_ANY_ORDER: bool = false;

    /// Takes in the accumulator of later records, as if they had been added.
    fn merge(&mut self, later: Self) -> Result<()>;
}

/// An aggregate that can take a record out again, when a table's row changes.
pub trait Retract: Aggregate {
    /// Undoes an earlier `add` of this input.
    fn retract(&mut self, input: Self::Input) -> Result<()>;
}

/// Whose result an aggregate is making.
///
/// It serialises as `{key, windowStart, windowEnd}`, or `{key}` without a window, so a result can
/// include it with `#[serde(flatten)]`. A key that is not UTF-8 is `{"base64": "…"}`.
///
/// ```
/// use brooklet_sdk::prelude::*;
///
/// #[derive(Serialize)]
/// struct Counted {
///     #[serde(flatten)]
///     group: Group,
///     count: u64,
/// }
///
/// let group = Sample::new().key("A1").window(0, 1000).group();
/// assert_eq!(
///     json!(Counted { group, count: 3 }),
///     json!({ "key": "A1", "windowStart": 0, "windowEnd": 1000, "count": 3 })
/// );
/// ```
#[derive(Clone, Debug, Default)]
pub struct Group(pub(crate) Meta);

impl Group {
    /// The key as text, as [`Meta::key`] gives it.
    pub fn key(&self) -> Cow<'_, str> {
        self.0.key().unwrap_or_default()
    }

    /// The key, exactly.
    pub fn key_bytes(&self) -> &[u8] {
        self.0.key_bytes().unwrap_or_default()
    }

    /// None if the step has no window.
    pub fn window(&self) -> Option<Window> {
        self.0.window()
    }

    /// The step's parameters.
    ///
    /// # Errors
    /// Unless the aggregate's `Input` holds a `Params<P>`, which is what declares them.
    pub fn params<P: 'static>(&self) -> Result<Params<P>> {
        self.0.params()
    }
}

impl Serialize for Group {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let window = self.window();
        let mut fields = serializer.serialize_map(Some(if window.is_some() { 3 } else { 1 }))?;
        match str::from_utf8(self.key_bytes()) {
            Ok(text) => fields.serialize_entry("key", text)?,
            Err(_) => {
                let binary = serde_json::json!({ "base64": BASE64.encode(self.key_bytes()) });
                fields.serialize_entry("key", &binary)?;
            }
        }
        if let Some(window) = window {
            fields.serialize_entry("windowStart", &window.start)?;
            fields.serialize_entry("windowEnd", &window.end)?;
        }
        fields.end()
    }
}
