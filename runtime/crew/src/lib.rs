//! Lends a node's spare cores to a worker that is behind.
//!
//! Each spare core has a helper thread, which sleeps until it is given a share of some list. Only
//! helpers that are free at that moment take part, so no worker waits for another's work.

use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use rayon::{ThreadPool, ThreadPoolBuilder};

/// Guests run on the stack of a worker or a helper, and overflowing it would abort the process.
pub const STACK_BYTES: usize = 8 << 20;

/// The cores of a node.
pub struct Cores {
    count: usize,
    /// Those that no crew has taken. More workers may be behind than there are cores.
    free: AtomicIsize,
    helpers: ThreadPool,
}

impl Cores {
    pub fn new(count: usize) -> std::io::Result<Arc<Cores>> {
        let helpers = ThreadPoolBuilder::new()
            .num_threads(count.saturating_sub(1).max(1))
            .thread_name(|_| "helper".into())
            .stack_size(STACK_BYTES);
        let helpers = helpers.build().map_err(std::io::Error::other)?;
        Ok(Arc::new(Cores { count, free: count.cast_signed().into(), helpers }))
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// Counts the caller as keeping one core busy, until the crew and its clones are dropped.
    pub fn crew(self: &Arc<Cores>) -> Crew {
        self.free.fetch_sub(1, Relaxed);
        Crew(Some(Arc::new(Claim(self.clone()))))
    }

    fn borrow(&self) -> Option<Loan<'_>> {
        let taken = self.free.fetch_update(Relaxed, Relaxed, |free| (free > 0).then(|| free - 1));
        taken.ok().map(|_| Loan(self))
    }
}

struct Loan<'a>(&'a Cores);

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        self.0.free.fetch_add(1, Relaxed);
    }
}

/// A worker's own core.
struct Claim(Arc<Cores>);

impl Drop for Claim {
    fn drop(&mut self) {
        drop(Loan(&self.0));
    }
}

/// A thread, and the helpers that it may call on. The default has none.
#[derive(Clone, Default)]
pub struct Crew(Option<Arc<Claim>>);

impl Crew {
    pub fn is_alone(&self) -> bool {
        self.0.is_none()
    }

    /// How many items a list should have, to keep all of them busy though some take longer.
    pub fn width(&self) -> usize {
        match self.0.as_ref().map_or(0, |claim| claim.0.free.load(Relaxed)) {
            ..=0 => 1,
            helpers => 2 * (1 + helpers.cast_unsigned()),
        }
    }

    /// Returns once `act` has had every item.
    pub fn each<T: Send>(&self, items: Vec<T>, act: impl Fn(T) + Sync) {
        self.share(items, |items| items.for_each(&act), |items| items.for_each(&act));
    }

    /// The caller runs `lead`, which must take items until none is left. Each helper runs `help`,
    /// which need not take any. A panic in either is the caller's, once all have ended.
    pub fn share<T: Send>(
        &self,
        items: Vec<T>,
        lead: impl FnOnce(&mut dyn Iterator<Item = T>),
        help: impl Fn(&mut dyn Iterator<Item = T>) + Sync,
    ) {
        let Some(Claim(cores)) = self.0.as_deref().filter(|_| items.len() > 1) else {
            return lead(&mut items.into_iter());
        };
        let loans = (1..items.len()).map_while(|_| cores.borrow());
        let items = Mutex::new(items.into_iter());
        let next = || items.lock().unwrap_or_else(PoisonError::into_inner).next();
        let help = &help;
        cores.helpers.in_place_scope(|scope| {
            for loan in loans {
                scope.spawn(move |_| {
                    help(&mut std::iter::from_fn(next));
                    drop(loan);
                });
            }
            lead(&mut std::iter::from_fn(next));
        });
    }
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn every_spare_core_takes_part_and_every_item_is_had_once() {
        let crew = Cores::new(3).unwrap().crew();
        let (together, mut counts) = (Barrier::new(3), [0; 6]);
        assert_eq!(crew.width(), 6);
        crew.each(counts.iter_mut().collect(), |count| {
            together.wait();
            *count += 1;
        });
        assert_eq!(counts, [1; 6]);
    }

    #[test]
    fn a_core_that_another_crew_has_is_not_lent() {
        let cores = Cores::new(2).unwrap();
        let (crew, other) = (cores.crew(), cores.crew());
        assert_eq!(crew.width(), 1);
        crew.share(vec![1, 2], |items| assert_eq!(items.count(), 2), |_| panic!("it was lent"));
        drop(other);
        assert_eq!(crew.width(), 4);
    }

    #[test]
    fn a_helper_that_panics_tells_the_caller_and_gives_its_core_back() {
        let crew = Cores::new(2).unwrap().crew();
        let share = || crew.share(vec![1, 2], |items| items.for_each(drop), |_| panic!("a fault"));
        assert!(catch_unwind(AssertUnwindSafe(share)).is_err());
        assert_eq!(crew.width(), 4);
    }
}
