//! What each kind of window must do.

use brooklet_record::batch::Batch;
use brooklet_record::time::Time;

use super::open_windows::OpenWindows;
use super::{Added, Arrival, Summary};
use crate::operators::{Context, Stop};

/// One kind of window. It keeps the accumulators, and tells [`OpenWindows`] which windows there are.
pub(super) trait Windows: Send {
    fn add(
        &self,
        arrivals: &[Arrival<'_>],
        input: &Batch,
        open_windows: &OpenWindows,
        cx: &mut Context<'_>,
    ) -> Result<Added, Stop>;

    /// Removes the windows of `keys` that are open until `last`, and returns what each held.
    fn close(
        &self,
        keys: &[Vec<u8>],
        last: Time,
        open_windows: &OpenWindows,
        cx: &mut Context<'_>,
    ) -> Result<Vec<Option<Summary>>, Stop>;

    /// What an open window holds now.
    fn current(
        &self,
        key: &[u8],
        start: Time,
        last: Time,
        cx: &mut Context<'_>,
    ) -> Result<Option<Summary>, Stop>;
}
