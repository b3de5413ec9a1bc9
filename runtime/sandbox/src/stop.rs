//! Why the host stops a guest.

use std::time::Duration;

use brooklet_record::text::size;

/// Worded to follow "the function".
#[derive(Debug, thiserror::Error)]
pub(crate) enum Stop {
    #[error("needs more than its memory limit of {}; raise `limits.memory`, or hold less", size(*.0))]
    Memory(usize),
    #[error(
        "needs more memory than this process can give to one, of the {} that all share; \
         hold less, or raise the node's --function-budget",
        size(*.0)
    )]
    Budget(usize),
    #[error(
        "has waited a minute for memory, since others are using the {} that all share; \
         raise the node's --function-budget",
        size(*.0)
    )]
    Starved(usize),
    /// Its call is made again once it has its turn.
    #[error("waits for memory that other functions are using")]
    Queued,
    #[error("needs more than the limit of {0} table elements")]
    Tables(usize),
    #[error("ran past its time limit of {0:?}; look for an endless loop, or raise `limits.time`")]
    Time(Duration),
    #[error("tried to sleep, which functions cannot; set a timer in a process function instead")]
    Sleep,
    #[error("tried to use the network, which functions cannot; bring the data in through a topic")]
    Network,
}
