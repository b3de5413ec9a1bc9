//! Lines for the pipeline's log. In a native test they go to stderr.

/// Logs a line that is shown only when the node logs at debug level.
#[macro_export]
macro_rules! debug {
    ($($message:tt)+) => { $crate::glue::log($crate::glue::Level::Debug, ::std::format_args!($($message)+)) };
}

/// Logs a line, formatted as by `format!`.
///
/// ```
/// use brooklet_sdk::prelude::*;
///
/// fn is_whole(line: &str) -> bool {
///     info!("checking {} bytes", line.len());
///     line.ends_with(';')
/// }
///
/// export! { filter is_whole }
/// ```
#[macro_export]
macro_rules! info {
    ($($message:tt)+) => { $crate::glue::log($crate::glue::Level::Info, ::std::format_args!($($message)+)) };
}

/// Logs a warning.
#[macro_export]
macro_rules! warn {
    ($($message:tt)+) => { $crate::glue::log($crate::glue::Level::Warn, ::std::format_args!($($message)+)) };
}

/// Logs an error. To fail the record, return one instead.
#[macro_export]
macro_rules! error {
    ($($message:tt)+) => { $crate::glue::log($crate::glue::Level::Error, ::std::format_args!($($message)+)) };
}
