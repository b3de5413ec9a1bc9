//! What a function takes besides its values: `Params` and `Meta`.

use std::any::Any;
use std::rc::Rc;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::column::Cell;
use super::payload::Payload;
use super::scope::Scope;
use crate::{Meta, Params, Result, params};

/// A function's type of parameters, erased.
#[derive(Clone, Copy)]
pub struct ParamsType {
    pub(super) names: fn() -> Option<&'static [&'static str]>,
    pub(super) read: fn(Value) -> Result<Rc<dyn Any>, String>,
}

/// One argument after the values.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot follow a function's value",
    label = "this function takes `{Self}`",
    note = "after its value a function may take `Params<P>`, `Meta` or both, with no `&`",
    note = "a function of two values is exported as `join`"
)]
pub trait Extra: 'static {
    const PARAMS: Option<ParamsType>;
    const READS_METADATA: bool;

    fn extract(scope: &Rc<Scope>, row: usize) -> Self;
}

/// The `P` of `Params<P>`. It is a trait of its own for the sake of its message.
#[diagnostic::on_unimplemented(
    message = "a step's parameters cannot be read as `{Self}`",
    label = "this function takes `Params<{Self}>`",
    note = "add `#[derive(Deserialize)]` to the type"
)]
pub trait Parameters: DeserializeOwned + 'static {}

#[diagnostic::do_not_recommend]
impl<P: DeserializeOwned + 'static> Parameters for P {}

impl<P: Parameters> Extra for Params<P> {
    const PARAMS: Option<ParamsType> =
        Some(ParamsType { names: params::names::<P>, read: params::read_erased::<P> });
    const READS_METADATA: bool = false;

    #[inline]
    fn extract(scope: &Rc<Scope>, _: usize) -> Self {
        scope.params().expect("configure read parameters of this type")
    }
}

impl Extra for Meta {
    const PARAMS: Option<ParamsType> = None;
    const READS_METADATA: bool = true;

    #[inline]
    fn extract(scope: &Rc<Scope>, row: usize) -> Meta {
        Meta { scope: scope.clone(), row }
    }
}

/// All of them, as a tuple.
pub trait Extras: 'static {
    const PARAMS: Option<ParamsType>;
    const READS_METADATA: bool;

    fn extract(scope: &Rc<Scope>, row: usize) -> Self;
}

impl Extras for () {
    const PARAMS: Option<ParamsType> = None;
    const READS_METADATA: bool = false;

    #[inline]
    fn extract(_: &Rc<Scope>, _: usize) {}
}

impl<A: Extra> Extras for (A,) {
    const PARAMS: Option<ParamsType> = A::PARAMS;
    const READS_METADATA: bool = A::READS_METADATA;

    fn extract(scope: &Rc<Scope>, row: usize) -> Self {
        (A::extract(scope, row),)
    }
}

impl<A: Extra, B: Extra> Extras for (A, B) {
    const PARAMS: Option<ParamsType> = match (A::PARAMS, B::PARAMS) {
        (Some(_), Some(_)) => {
            panic!("a function takes one `Params`; put every parameter in one struct")
        }
        (params, None) | (None, params) => params,
    };
    const READS_METADATA: bool = A::READS_METADATA || B::READS_METADATA;

    fn extract(scope: &Rc<Scope>, row: usize) -> Self {
        (A::extract(scope, row), B::extract(scope, row))
    }
}

/// The `Input` of an aggregate or a process function. The compiler infers `X`, its extras.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a function's `Input`",
    label = "its `Input` is `{Self}`",
    note = "add `#[derive(Deserialize)]` to the value's type, and to the `P` of `Params<P>`",
    note = "`Input` is a value, or a tuple of a value and then `Params<P>`, `Meta` or both"
)]
pub trait Input<X: Extras>: Sized {
    type Value: Payload;

    fn assemble(value: Self::Value, extras: X) -> Self;

    /// None for a null that the function does not ask to see.
    #[inline]
    fn of_row(cell: Option<Cell<'_>>, scope: &Rc<Scope>, row: usize) -> Result<Option<Self>> {
        Ok(Self::Value::read(cell)?.map(|value| Self::assemble(value, X::extract(scope, row))))
    }
}

#[diagnostic::do_not_recommend]
impl<T: Payload> Input<()> for T {
    type Value = T;

    fn assemble(value: T, (): ()) -> T {
        value
    }
}

#[diagnostic::do_not_recommend]
impl<T: Payload, A: Extra> Input<(A,)> for (T, A) {
    type Value = T;

    fn assemble(value: T, (first,): (A,)) -> Self {
        (value, first)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Payload, A: Extra, B: Extra> Input<(A, B)> for (T, A, B) {
    type Value = T;

    fn assemble(value: T, (first, second): (A, B)) -> Self {
        (value, first, second)
    }
}
