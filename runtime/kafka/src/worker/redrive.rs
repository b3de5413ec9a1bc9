//! Reading the dead-letter topic while there are letters to take back.

use std::collections::VecDeque;
use std::time::Duration;

use brooklet_record::batch::Batch;

use super::Outcome;
use super::session::Session;
use crate::cluster::Mark;
use crate::{Error, Fetched, Partition, Reader};

const READ_LETTERS: usize = 1024;

pub(super) struct Redrive {
    reader: Reader,
    fetched: VecDeque<Fetched>,
    /// The partition, and the offset from which all is still to be delivered.
    place: (u32, i64),
}

impl Session<'_> {
    /// Delivers the next letters, once the tasks have taken the last.
    pub(super) fn read_letters(&mut self) -> Outcome {
        if self.tasks.orders.paused || self.tasks.has_letters_waiting() {
            return Ok(());
        }
        let Some(next) = self.tasks.next_letter() else {
            self.redrive = None;
            return Ok(());
        };
        // A task has arrived or gone back, or a new order wants letters that were passed over.
        let mut redrive = match self.redrive.take().filter(|redrive| redrive.place == next) {
            Some(redrive) => redrive,
            None => self.start_redrive(next)?,
        };
        if redrive.fetched.is_empty() {
            match redrive.reader.read(Duration::ZERO, READ_LETTERS) {
                Err(Error::OutOfRange { .. }) => return Ok(()),
                fetched => redrive.fetched.extend(fetched?),
            }
        }
        if let Some(run) = redrive.fetched.pop_front() {
            self.tasks.deliver_letters(&run);
            redrive.place.1 = run.next_offset;
        }
        self.redrive = Some(redrive);
        Ok(())
    }

    fn start_redrive(&self, place: (u32, i64)) -> Outcome<Redrive> {
        let (cluster, layout) = (&self.job.cluster, &self.job.layout);
        let partition: Partition = (layout.dead_letter_topic().into(), place.0);
        let oldest =
            cluster.offsets(std::slice::from_ref(&partition), Mark::Beginning)?[&partition];
        let mut fetched = VecDeque::new();
        if oldest > place.1 {
            tracing::warn!("retention has removed the dead letters below offset {oldest}");
            fetched.push_back(Fetched {
                topic: partition.0.clone(),
                partition: partition.1,
                batch: Batch::default(),
                next_offset: oldest,
                reaches_end: false,
            });
        }
        let mut reader = cluster.reader()?;
        reader.start(&[(partition, place.1.max(oldest))].into());
        Ok(Redrive { reader, fetched, place })
    }
}
