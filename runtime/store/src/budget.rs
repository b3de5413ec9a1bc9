//! Shares one amount of memory between the caches of a node's stores.
//!
//! Any cache may grow. Whoever takes the total over the limit shrinks the largest, which may be
//! another task's: an idle task would never get round to it. That is why contents have a lock.

use std::cmp::Reverse;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::contents::Contents;

pub(crate) struct Budget {
    limit: usize,
    /// A cache reports when it has changed by this much, to keep shared counters off the hot path.
    step: usize,
    used: AtomicUsize,
    members: Mutex<Vec<Arc<Member>>>,
}

/// One store's contents, with their size when it was last reported.
pub(crate) struct Member {
    contents: Mutex<Contents>,
    bytes: AtomicUsize,
    evictable: AtomicUsize,
}

impl Member {
    pub(crate) fn lock(&self) -> MutexGuard<'_, Contents> {
        lock(&self.contents)
    }
}

impl Budget {
    pub(crate) fn new(limit: usize) -> Budget {
        let step = (limit / 1024).min(32 << 10);
        Budget { limit, step, used: AtomicUsize::new(0), members: Mutex::default() }
    }

    pub(crate) fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// Where shrinking starts. The rest is for others to go on with while a cache is written out.
    fn soft_limit(&self) -> usize {
        self.limit - self.limit / 8
    }

    pub(crate) fn spare(&self) -> usize {
        self.soft_limit().saturating_sub(self.used())
    }

    pub(crate) fn join(&self, contents: Contents) -> Arc<Member> {
        let (bytes, evictable) = Default::default();
        let member = Arc::new(Member { contents: Mutex::new(contents), bytes, evictable });
        lock(&self.members).push(member.clone());
        member
    }

    pub(crate) fn leave(&self, member: &Arc<Member>) {
        lock(&self.members).retain(|other| !Arc::ptr_eq(other, member));
        let mut contents = member.lock();
        contents.release();
        self.report(member, &contents);
    }

    /// Ends an operation that may have grown a cache.
    pub(crate) fn settle(&self, member: &Member, contents: MutexGuard<'_, Contents>) {
        if contents.bytes().abs_diff(member.bytes.load(Relaxed)) > self.step {
            self.settle_exactly(member, contents);
        }
    }

    pub(crate) fn settle_exactly(&self, member: &Member, contents: MutexGuard<'_, Contents>) {
        self.report(member, &contents);
        drop(contents);
        while self.used() > self.soft_limit() && self.shrink_largest() {}
    }

    fn report(&self, member: &Member, contents: &Contents) {
        let bytes = contents.bytes();
        self.used.fetch_add(bytes.wrapping_sub(member.bytes.swap(bytes, Relaxed)), Relaxed);
        // Shrinking walks the whole cache, which does not pay while most of it is uncommitted.
        let evictable = bytes.saturating_sub(contents.cache.pinned_bytes());
        member.evictable.store(if evictable >= bytes / 4 { evictable } else { 0 }, Relaxed);
    }

    /// Returns false if nothing can be freed just now.
    fn shrink_largest(&self) -> bool {
        let mut candidates: Vec<_> = (lock(&self.members).iter())
            .map(|member| (member.evictable.load(Relaxed), member.clone()))
            .filter(|(evictable, _)| *evictable > self.step)
            .collect();
        candidates.sort_by_key(|(evictable, _)| Reverse(*evictable));
        for (_, member) in candidates {
            // Never wait: this very thread may hold the lock, in a scan of that store.
            if let Ok(mut contents) = member.contents.try_lock() {
                let before = contents.bytes();
                contents.shrink();
                self.report(&member, &contents);
                return contents.bytes() < before;
            }
            if self.used() <= self.limit {
                break;
            }
        }
        false
    }
}

/// A visitor that panics leaves the contents whole, so a poisoned lock means nothing.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
