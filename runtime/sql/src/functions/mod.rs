//! The scalar functions. Those with names in capitals stand for syntax, and cannot be called.

mod function;
mod lists;
mod logic;
mod numbers;
mod text;
mod times;

pub(crate) use self::function::Function;

pub(crate) fn all() -> impl Iterator<Item = &'static Function> {
    [logic::ALL, numbers::ALL, text::ALL, times::ALL, lists::ALL].into_iter().flatten()
}

pub(crate) fn named(name: &str) -> Option<&'static Function> {
    all().find(|function| function.names.contains(&name))
}
