//! Looking into a pipeline. Nothing here changes one.

mod change_plan;
mod letters;
mod logs;
mod message_pack;
mod peers;
mod pinned_tls;
mod preview;
mod preview_input;
mod relay;
mod replay;
mod state;
pub(crate) mod state_copy;
mod stored_state;
mod tail;
mod trial;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use brooklet_catalog::{Deployment, Revision};
use brooklet_plan::definition::{Draft, Pipeline};
use brooklet_record::text::{quote, suggest};
use brooklet_record::time::Time;
use tokio::sync::Semaphore;

use crate::blocking::blocking;
use crate::{Error, ErrorKind};

pub use self::letters::{dead_letters, late};
pub use self::logs::{LogFilter, logs, logs_here};
pub use self::preview::{MOST_PREVIEW_RECORDS, PREVIEW_RECORDS, preview};
pub use self::replay::replay;
pub use self::state::{state, state_here};
pub(crate) use self::stored_state::{holds_nothing, unreadable_state};
pub use self::tail::Tail;

/// How many previews and replays a node runs at once. Each may hold a few hundred MiB.
const TRIALS: usize = 2;

pub struct Inspection {
    is_closed: AtomicBool,
    tails: AtomicUsize,
    trials: Arc<Semaphore>,
}

impl Default for Inspection {
    fn default() -> Inspection {
        Inspection {
            is_closed: AtomicBool::new(false),
            tails: AtomicUsize::new(0),
            trials: Arc::new(Semaphore::new(TRIALS)),
        }
    }
}

impl Inspection {
    /// Ends every tail, which a node's stop would otherwise wait for.
    pub fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
    }
}

fn now() -> Time {
    Time(jiff::Timestamp::now().as_millisecond())
}

/// Refuses a name that is neither a source nor a step.
fn require_step(pipeline: &Pipeline, name: &str) -> Result<(), Error> {
    let sources = pipeline.sources.iter().map(|source| source.name.as_str());
    let known: Vec<_> = sources.chain(pipeline.steps.iter().map(|it| it.name.as_str())).collect();
    if known.contains(&name) {
        return Ok(());
    }
    let (shown, hint) = (quote(name.as_bytes()), suggest(name, known));
    let detail = format!("the pipeline {:?} has no source or step {shown}{hint}", pipeline.name);
    Err(Error::new(ErrorKind::NotFound, detail))
}

/// A revision's file, without the cost of planning it.
pub(crate) async fn file_of(revision: &Revision) -> Pipeline {
    let Deployment { text, syntax, vars, .. } = revision.deployment.clone();
    blocking(move || Draft::read(&text, syntax, &vars).pipeline).await
}
