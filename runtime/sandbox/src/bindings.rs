//! The host's side of the guest interface, generated from its one definition.

wasmtime::component::bindgen!({
    path: "../../sdk/wit",
    world: "module",
    imports: { default: trappable },
    // Arguments borrow the engine's columns, which are then copied once, into the guest.
    ownership: Borrowing { duplicate_if_necessary: true },
});

pub(crate) use self::brooklet::function::host;
pub(crate) use self::exports::brooklet::function::functions as wit;
