#![allow(unsafe_code, unreachable_pub, clippy::all, clippy::undocumented_unsafe_blocks)]

wit_bindgen::generate!({ path: "../../../../../sdk/wit", world: "module" });
