//! The list of a module's functions. The macro only names them; [`crate::glue`] does the work.

/// Lists a module's functions. A crate uses it once.
///
/// An entry is `KIND NAME`, or `KIND NAME = PATH` where the names differ, and may end with named
/// outputs: `map route => ["big", "small"]`.
///
/// | Kind | Is |
/// |---|---|
/// | `map` | `fn(T) -> R` |
/// | `filter` | `fn(&T) -> bool`, or `Result<bool>` |
/// | `join` | `fn(Left, Right) -> R`; a side that may be missing is an `Option` |
/// | `aggregate` | a type that implements [`Aggregate`](crate::Aggregate) |
/// | `process` | a type that implements [`Process`](crate::Process) |
///
/// A function may take [`Params`](crate::Params) and [`Meta`](crate::Meta) after its values.
///
/// `String` and `Vec<u8>` are the raw payload, as are `&str` and `&[u8]` in a filter. `IgnoredAny`
/// is any payload, unread. Every other type is JSON. A null value passes a map or filter unchanged,
/// unless it takes an `Option`.
///
/// `R` is a value or a [`Record`](crate::Record), an `Option` or a `Vec` of those, or a `Result` of
/// any of these. An outermost `None` gives no record; a `None` inside gives a null value.
///
/// ```
/// use brooklet_sdk::prelude::*;
///
/// fn words(line: String) -> Vec<String> {
///     line.split_whitespace().map(str::to_lowercase).collect()
/// }
///
/// #[derive(Deserialize)]
/// struct Order { cents: u64 }
///
/// #[derive(Deserialize)]
/// struct Shipment { carrier: String }
///
/// fn shipped(order: Order, shipment: Option<Shipment>) -> Value {
///     json!({ "cents": order.cents, "carrier": shipment.map(|s| s.carrier) })
/// }
///
/// export! { map words, join shipped }
/// ```
#[macro_export]
macro_rules! export {
    ($($kind:ident $name:ident $(= $target:path)? $(=> [$($output:literal),+ $(,)?])?),+ $(,)?) => {
        // Exported macros share one namespace, so a second `export!` is an error with this name.
        #[cfg(target_arch = "wasm32")]
        #[doc(hidden)]
        #[macro_export]
        macro_rules! a_crate_lists_all_its_functions_in_one_export {
            () => {};
        }

        const _: () = {
            let names = &[$(::std::stringify!($name)),+];
            $(::std::assert!(
                $crate::glue::is_listed_once(::std::stringify!($name), names),
                ::std::concat!(
                    "two functions are named `",
                    ::std::stringify!($name),
                    "`; rename one, as in `KIND other_name = PATH`"
                )
            );)+

            struct __BrookletModule;

            impl $crate::glue::Module for __BrookletModule {
                fn exports() -> ::std::vec::Vec<$crate::glue::Export> {
                    ::std::vec![$(
                        $crate::__function!($kind $name $(= $target)?)
                            .named(::std::stringify!($name), &[$($($output),+)?])
                    ),+]
                }
            }

            // Marks the functions as used in a native build, which exports nothing.
            let _ = <__BrookletModule as $crate::glue::Module>::exports;

            #[cfg(target_arch = "wasm32")]
            $crate::glue::bindings::export_module!(__BrookletModule with_types_in $crate::glue::bindings);
        };
    };
    ($($unreadable:tt)*) => {
        ::std::compile_error!(
            "`export!` takes `KIND NAME` or `KIND NAME = PATH` for each function, with commas \
             between them, as in `export! { filter is_long, aggregate takings = Takings, \
             map route = rules::route => [\"large\"] }`"
        );
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __function {
    ($kind:ident $name:ident) => {
        $crate::__function!($kind $name = $name)
    };
    (map $name:ident = $target:path) => {
        $crate::glue::map($target, $crate::__shape!($crate::glue::map_returns(&$target)))
    };
    (filter $name:ident = $target:path) => {
        $crate::glue::filter($target)
    };
    (join $name:ident = $target:path) => {
        $crate::glue::join($target, $crate::__shape!($crate::glue::join_returns(&$target)))
    };
    (aggregate $name:ident = $target:path) => {{
        use $crate::glue::{PickMerge as _, PickRetract as _};
        $crate::glue::aggregate(
            (&&$crate::glue::Probe::<$target>::NEW).merge(),
            (&&$crate::glue::Probe::<$target>::NEW).retract(),
            $crate::__shape!($crate::glue::aggregate_returns::<$target>()),
        )
    }};
    (process $name:ident = $target:path) => {
        $crate::glue::process::<$target, _>()
    };
    ($kind:ident $name:ident = $target:path) => {
        ::std::compile_error!(::std::concat!(
            "`",
            ::std::stringify!($kind),
            "` is no kind of function; write map, filter, aggregate, join or process"
        ))
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __shape {
    ($probe:expr) => {{
        use $crate::glue::PickShape as _;
        (&&&&$probe).shape()
    }};
}
