//! A thread that stops when it is dropped.

use std::sync::mpsc;

use super::super::stop::Stop;

/// Starts threads that run until the command stops, and stop it if they fail.
#[derive(Clone)]
pub(super) struct Background {
    pub(super) stop: Stop,
    pub(super) failures: mpsc::Sender<anyhow::Error>,
}

impl Background {
    pub(super) fn spawn(
        &self,
        work: impl FnOnce(&Stop) -> anyhow::Result<()> + Send + 'static,
    ) -> std::thread::JoinHandle<()> {
        let Background { stop, failures } = self.clone();
        std::thread::spawn(move || {
            // Once stopping, a failure only means that the node or the broker went first.
            if let Err(error) = work(&stop)
                && !stop.is_requested()
            {
                failures.send(error).ok();
                stop.request();
            }
        })
    }
}
