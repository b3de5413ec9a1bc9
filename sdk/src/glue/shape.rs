//! Tells from a return type how many records a function gives.
//!
//! `Vec<T>` is itself serialisable, so traits alone cannot tell "many records" from "one JSON
//! array". Method lookup can: `(&&&&probe).shape()` tries the implementation with the most
//! references first. That works only where the type is concrete, so `export!` makes the call.

use std::marker::PhantomData;

use super::writer::{Item, Writer};
use crate::{Error, Result};

/// A way to turn what a function returned, an `R`, into records.
pub trait Shape<R>: 'static {
    type Item: Item;
    const GIVES_MANY: bool;

    fn write(returned: R, writer: &mut Writer<'_>, row: usize) -> Result<()>;
}

#[derive(Default)]
pub struct One;
#[derive(Default)]
pub struct Maybe;
#[derive(Default)]
pub struct Many;
#[derive(Default)]
pub struct Fallible<S>(S);

impl<I: Item> Shape<I> for One {
    type Item = I;
    const GIVES_MANY: bool = false;

    fn write(item: I, writer: &mut Writer<'_>, row: usize) -> Result<()> {
        item.write(writer, row)
    }
}

impl<I: Item> Shape<Option<I>> for Maybe {
    type Item = I;
    const GIVES_MANY: bool = false;

    fn write(item: Option<I>, writer: &mut Writer<'_>, row: usize) -> Result<()> {
        item.map_or(Ok(()), |item| item.write(writer, row))
    }
}

impl<I: Item> Shape<Vec<I>> for Many {
    type Item = I;
    const GIVES_MANY: bool = true;

    fn write(items: Vec<I>, writer: &mut Writer<'_>, row: usize) -> Result<()> {
        items.into_iter().try_for_each(|item| item.write(writer, row))
    }
}

/// The error in a function's `Result`. It is a trait of its own for the sake of its message.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a function's error",
    label = "this function fails with `{Self}`",
    note = "return the SDK's `Result<T>`, or fail with a `String` or any `Error + Send + Sync`"
)]
pub trait Cause {
    fn into_error(self) -> Error;
}

#[diagnostic::do_not_recommend]
impl<E: Into<Error>> Cause for E {
    fn into_error(self) -> Error {
        self.into()
    }
}

impl<R, E: Cause, S: Shape<R>> Shape<Result<R, E>> for Fallible<S> {
    type Item = S::Item;
    const GIVES_MANY: bool = S::GIVES_MANY;

    fn write(result: Result<R, E>, writer: &mut Writer<'_>, row: usize) -> Result<()> {
        S::write(result.map_err(E::into_error)?, writer, row)
    }
}

/// Stands for the type `T` in a method lookup.
pub struct Probe<T>(PhantomData<T>);

impl<T> Probe<T> {
    pub const NEW: Self = Probe(PhantomData);
}

pub trait PickShape {
    type Shape: Default;

    fn shape(&self) -> Self::Shape {
        Self::Shape::default()
    }
}

macro_rules! pick {
    ($(<$($generic:ident),*> $probe:ty => $shape:ty;)+) => {$(
        impl<$($generic),*> PickShape for $probe {
            type Shape = $shape;
        }
    )+};
}

pick! {
    <> &&&Probe<Vec<u8>> => One;
    <E> &&&Probe<Result<Vec<u8>, E>> => Fallible<One>;
    <T> &&Probe<Vec<T>> => Many;
    <T> &&Probe<Option<T>> => Maybe;
    <T, E> &&Probe<Result<Vec<T>, E>> => Fallible<Many>;
    <T, E> &&Probe<Result<Option<T>, E>> => Fallible<Maybe>;
    <T, E> &Probe<Result<T, E>> => Fallible<One>;
    <T> Probe<T> => One;
}
