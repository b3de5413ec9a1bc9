//! Runs the functions that have no state: maps, filters and joins.
//!
//! `AsMap`, `AsFilter` and `AsJoin` put every bound on the function itself, so that the compiler
//! names it in an error, whichever of its types is at fault.

use std::marker::PhantomData;
use std::rc::Rc;

use super::bindings::{Column, Kind, Outputs};
use super::column::{Cell, Payloads};
use super::extras::Extras;
use super::module::{Calls, Export};
use super::payload::{LentPayload, Payload, spellings_read};
use super::scope::Scope;
use super::shape::{Cause, Probe, Shape};
use super::writer::{Writer, failure};
use crate::Result;

#[diagnostic::on_unimplemented(
    message = "this is not a map",
    label = "expected `fn(T) -> R`",
    note = "a map takes a value, and then `Params<P>`, `Meta` or both"
)]
pub trait MapFn<T, X, R>: 'static {
    fn call(&self, value: T, extras: X) -> R;
}

pub trait FilterFn<T: ?Sized, X, R>: 'static {
    fn call(&self, value: &T, extras: X) -> R;
}

#[diagnostic::on_unimplemented(
    message = "this is not a join",
    label = "expected `fn(Left, Right) -> R`",
    note = "a join takes two values, and then `Params<P>`, `Meta` or both"
)]
pub trait JoinFn<Left, Right, X, R>: 'static {
    fn call(&self, left: Left, right: Right, extras: X) -> R;
}

// These ask only for the number of arguments, so that a wrong argument gets its own message.
macro_rules! functions_taking {
    ($($extra:ident: $Extra:ident),*) => {
        #[diagnostic::do_not_recommend]
        impl<F: Fn(T, $($Extra),*) -> R + 'static, T, R, $($Extra),*> MapFn<T, ($($Extra,)*), R> for F {
            fn call(&self, value: T, ($($extra,)*): ($($Extra,)*)) -> R {
                self(value, $($extra),*)
            }
        }

        #[diagnostic::do_not_recommend]
        impl<F: Fn(&T, $($Extra),*) -> R + 'static, T: ?Sized, R, $($Extra),*>
            FilterFn<T, ($($Extra,)*), R> for F
        {
            fn call(&self, value: &T, ($($extra,)*): ($($Extra,)*)) -> R {
                self(value, $($extra),*)
            }
        }

        #[diagnostic::do_not_recommend]
        impl<F: Fn(Left, Right, $($Extra),*) -> R + 'static, Left, Right, R, $($Extra),*>
            JoinFn<Left, Right, ($($Extra,)*), R> for F
        {
            fn call(&self, left: Left, right: Right, ($($extra,)*): ($($Extra,)*)) -> R {
                self(left, right, $($extra),*)
            }
        }
    };
}

functions_taking!();
functions_taking!(first: A);
functions_taking!(first: A, second: B);

/// What a filter returns.
#[diagnostic::on_unimplemented(
    message = "a filter returns `bool` or `Result<bool>`, not `{Self}`",
    label = "this filter returns `{Self}`",
    note = "a function that returns the record to keep is exported as `map`"
)]
pub trait Verdict: 'static {
    fn passes(self) -> Result<bool>;
}

#[diagnostic::do_not_recommend]
impl Verdict for bool {
    fn passes(self) -> Result<bool> {
        Ok(self)
    }
}

#[diagnostic::do_not_recommend]
impl<E: Cause + 'static> Verdict for Result<bool, E> {
    fn passes(self) -> Result<bool> {
        self.map_err(E::into_error)
    }
}

pub fn map_returns<T, X, R>(_: &impl MapFn<T, X, R>) -> Probe<R> {
    Probe::NEW
}

pub fn join_returns<Left, Right, X, R>(_: &impl JoinFn<Left, Right, X, R>) -> Probe<R> {
    Probe::NEW
}

struct Map<F, Types>(F, PhantomData<Types>);

pub fn map<T, X, R, S>(function: impl AsMap<T, X, R, S>, _: S) -> Export {
    function.export()
}

#[diagnostic::on_unimplemented(
    message = "this is not a map",
    label = "expected `fn(T) -> R`",
    note = "a map takes a value, and then `Params<P>`, `Meta` or both"
)]
pub trait AsMap<T, X, R, S> {
    fn export(self) -> Export;
}

impl<F: MapFn<T, X, R>, T: Payload, X: Extras, R: 'static, S: Shape<R>> AsMap<T, X, R, S> for F {
    fn export(self) -> Export {
        Export::new::<X, S::Item>(Kind::Map, S::GIVES_MANY, Map(self, PhantomData::<(T, X, R, S)>))
    }
}

impl<F: MapFn<T, X, R>, T: Payload, X: Extras, R, S: Shape<R>> Calls for Map<F, (T, X, R, S)> {
    fn transform(&self, scope: &Rc<Scope>, values: &Column) -> Outputs {
        let payloads = Payloads::new(values);
        let mut writer = Writer::new::<S::Item>(scope);
        for row in 0..values.len() {
            writer.row(row, |writer| match T::read(payloads.get(row))? {
                Some(value) => {
                    writer.spell_as(spellings_read(|| [payloads.get(row)]));
                    S::write(self.0.call(value, X::extract(scope, row)), writer, row)
                }
                None => writer.pass_null(row),
            });
        }
        writer.finish()
    }
}

struct Filter<F, T: ?Sized, Types>(F, PhantomData<(Types, T)>);

pub fn filter<T: ?Sized, X, R>(function: impl AsFilter<T, X, R>) -> Export {
    function.export()
}

#[diagnostic::on_unimplemented(
    message = "this is not a filter",
    label = "expected `fn(&T) -> bool`",
    note = "a filter takes a reference to a value, and then `Params<P>`, `Meta` or both"
)]
pub trait AsFilter<T: ?Sized, X, R> {
    fn export(self) -> Export;
}

impl<F: FilterFn<T, X, R>, T: LentPayload + ?Sized, X: Extras, R: Verdict> AsFilter<T, X, R> for F {
    fn export(self) -> Export {
        Export::new::<X, ()>(Kind::Filter, false, Filter(self, PhantomData::<((X, R), T)>))
    }
}

impl<F: FilterFn<T, X, R>, T: LentPayload + ?Sized, X: Extras, R: Verdict> Calls
    for Filter<F, T, (X, R)>
{
    fn transform(&self, scope: &Rc<Scope>, values: &Column) -> Outputs {
        let payloads = Payloads::new(values);
        let (mut parents, mut failures) = (Vec::new(), Vec::new());
        for row in 0..values.len() {
            let verdict =
                T::lend(payloads.get(row), |value| self.0.call(value, X::extract(scope, row)));
            match verdict.and_then(|verdict| verdict.map_or(Ok(true), R::passes)) {
                Ok(true) => parents.push(row as u32),
                Ok(false) => {}
                Err(error) => failures.push(failure(row, &error)),
            }
        }
        Outputs {
            parents,
            values: None,
            keys: None,
            headers: None,
            times: None,
            routes: None,
            failures,
        }
    }
}

struct Join<F, Types>(F, PhantomData<Types>);

pub fn join<Left, Right, X, R, S>(function: impl AsJoin<Left, Right, X, R, S>, _: S) -> Export {
    function.export()
}

#[diagnostic::on_unimplemented(
    message = "this is not a join",
    label = "expected `fn(Left, Right) -> R`",
    note = "a join takes two values, and then `Params<P>`, `Meta` or both"
)]
pub trait AsJoin<Left, Right, X, R, S> {
    fn export(self) -> Export;
}

impl<F, Left, Right, X, R, S> AsJoin<Left, Right, X, R, S> for F
where
    F: JoinFn<Left, Right, X, R>,
    Left: Payload,
    Right: Payload,
    X: Extras,
    R: 'static,
    S: Shape<R>,
{
    fn export(self) -> Export {
        let runner = Join(self, PhantomData::<(Left, Right, X, R, S)>);
        Export::new::<X, S::Item>(Kind::Join, S::GIVES_MANY, runner)
    }
}

impl<F, Left, Right, X, R, S> Calls for Join<F, (Left, Right, X, R, S)>
where
    F: JoinFn<Left, Right, X, R>,
    Left: Payload,
    Right: Payload,
    X: Extras,
    S: Shape<R>,
{
    fn join(&self, scope: &Rc<Scope>, values: &Column, partners: &Column) -> Outputs {
        let (lefts, rights) = (Payloads::new(values), Payloads::new(partners));
        let mut writer = Writer::new::<S::Item>(scope);
        for row in 0..values.len() {
            writer.row(row, |writer| {
                let (left, right) =
                    (side(lefts.get(row), "left")?, side(rights.get(row), "right")?);
                writer.spell_as(spellings_read(|| [lefts.get(row), rights.get(row)]));
                S::write(self.0.call(left, right, X::extract(scope, row)), writer, row)
            });
        }
        writer.finish()
    }
}

fn side<T: Payload>(cell: Option<Cell<'_>>, name: &str) -> Result<T> {
    match T::read(cell) {
        Ok(Some(value)) => Ok(value),
        Ok(None) => {
            crate::bail!("the {name} side is missing; take it as an Option, or make the join inner")
        }
        Err(error) => crate::bail!("on the {name} side, {error}"),
    }
}
