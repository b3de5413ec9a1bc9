//! The guest's side of the interface, generated from its one definition.

wit_bindgen::generate!({
    path: "wit",
    world: "module",
    pub_export_macro: true,
    export_macro_name: "export_module",
});

pub use self::brooklet::function::host::Level;
pub(crate) use self::exports::brooklet::function::functions::{
    Column, Declaration, Events, Failure, Folded, Groups, Guest, Kind, Metadata, Outputs,
    Processed, Records, TimerChanges,
};
