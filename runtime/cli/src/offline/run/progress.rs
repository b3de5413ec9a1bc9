//! A progress bar, drawn only if stderr is a terminal.

use std::fmt::Display;
use std::io::{self, IsTerminal, Read};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::output::note;

#[derive(Clone)]
pub(super) struct Progress {
    bar: ProgressBar,
    /// Results go to a terminal too, where they and the bar would overwrite each other.
    shares_terminal: bool,
}

impl Progress {
    /// For files of these sizes. With a pipe among them there is no end to draw a bar to.
    pub(super) fn over(sizes: impl Iterator<Item = Option<u64>>) -> Progress {
        let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}, {eta} left");
        let bar = match (sizes.sum::<Option<u64>>(), style) {
            (Some(bytes), Ok(style)) if io::stderr().is_terminal() => {
                ProgressBar::new(bytes).with_style(style).with_finish(ProgressFinish::AndClear)
            }
            _ => ProgressBar::hidden(),
        };
        Progress { shares_terminal: !bar.is_hidden() && io::stdout().is_terminal(), bar }
    }

    pub(super) fn watch(&self, bytes: Box<dyn Read + Send>) -> Box<dyn Read + Send> {
        if self.bar.is_hidden() { bytes } else { Box::new(self.bar.wrap_read(bytes)) }
    }

    pub(super) fn note(&self, line: impl Display) {
        self.bar.suspend(|| note(line));
    }

    /// Calls `write`, whose argument says that it must flush what it writes to stdout.
    pub(super) fn make_room<T>(&self, write: impl FnOnce(bool) -> T) -> T {
        if self.shares_terminal { self.bar.suspend(|| write(true)) } else { write(false) }
    }

    pub(super) fn clear(&self) {
        self.bar.finish_and_clear();
    }
}
