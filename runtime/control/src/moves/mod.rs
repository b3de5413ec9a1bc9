//! Carrying out moves.
//!
//! A deployment only notes in the catalog that one is wanted. Whichever node claims it first does
//! it, and another does it again if that one dies. Each attempt fills a layout of its own, and the
//! catalog takes a step only from the attempt that it last named.

mod attempt;
mod automatic;

use std::sync::Arc;
use std::time::{Duration, Instant};

use brooklet_catalog::{DesiredState, Move};
use tokio::sync::watch;

use self::attempt::{Ended, PATIENCE};
use self::automatic::Automatic;
use crate::types::MoveStatus;
use crate::{Control, heartbeat, retire};

const LOOK_EVERY: Duration = Duration::from_secs(1);

/// Does this node's part in one pipeline's moves, until nothing is wanted of that any more.
pub(crate) async fn attend(
    control: &Arc<Control>,
    pipeline: &str,
    mut wanted: watch::Receiver<DesiredState>,
) {
    let (mut automatic, mut failing_since) = (Automatic::default(), None);
    loop {
        let desired = wanted.borrow_and_update().clone();
        let outcome = match &desired.orders.moving {
            Some(moving) if is_free(control, moving).await => {
                let is_hopeless = failing_since.is_some_and(|it: Instant| it.elapsed() > PATIENCE);
                attempt::run(control, (desired.revision_id, moving), wanted.clone(), is_hopeless)
                    .await
            }
            Some(_) => Err(Ended::Superseded),
            None => {
                automatic.review(control, pipeline, &desired).await;
                Err(Ended::Superseded)
            }
        };
        let trouble = match outcome {
            Err(Ended::Passing(cause) | Ended::Final(cause)) => {
                tracing::warn!(pipeline, "the move will be tried again: {cause}");
                Some(MoveStatus { trouble: Some(cause), ..MoveStatus::default() })
            }
            Err(Ended::Superseded) => None,
            Ok(()) => {
                let (control, pipeline) = (control.clone(), pipeline.to_owned());
                tokio::spawn(async move { retire::sweep(&control, Some(&pipeline)).await });
                None
            }
        };
        failing_since = trouble.as_ref().map(|_| failing_since.unwrap_or_else(Instant::now));
        control.pools.show_move(pipeline, trouble);
        // Its own claim is a change, which must not have it try again at once.
        if failing_since.is_some() {
            tokio::time::sleep(LOOK_EVERY).await;
        }
        if let Ok(Err(_)) = tokio::time::timeout(LOOK_EVERY, wanted.changed()).await {
            return control.pools.show_move(pipeline, None);
        }
    }
}

/// Whether no other node that lives has claimed it.
async fn is_free(control: &Control, moving: &Move) -> bool {
    let Some(mover) = moving.mover.as_ref().filter(|it| **it != control.data_dir.node_id) else {
        return true;
    };
    heartbeat::members(control).await.is_ok_and(|members| members.iter().all(|it| it.id != *mover))
}
