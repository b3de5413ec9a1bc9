//! This node's copy of the tokens that have a scope.

use std::sync::Arc;
use std::time::{Duration, Instant};

use brooklet_catalog::{Catalog, Token};
use tokio::sync::Mutex;

/// With the wait below, this bounds how long a revoked token goes on working.
const TRUSTED_FOR: Duration = Duration::from_secs(1);
const DATABASE_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct ScopedTokens(Mutex<Copy>);

#[derive(Default)]
struct Copy {
    tokens: Vec<Arc<Token>>,
    /// When the last look at the catalog began, and ended.
    looked: Option<(Instant, Instant)>,
    has_failed: bool,
}

pub(super) struct Found {
    pub(super) token: Option<Arc<Token>>,
    /// The database does not answer, so it may have been revoked or made since.
    pub(super) is_doubtful: bool,
}

impl ScopedTokens {
    /// One that is not in the copy may just have been made on another node, and is looked for.
    pub(super) async fn find(&self, catalog: &Catalog, is_it: impl Fn(&Token) -> bool) -> Found {
        let asked_at = Instant::now();
        let mut copy = self.0.lock().await;
        let will_do = copy.looked.is_some_and(|(began, ended)| match copy.has_failed {
            true => ended + TRUSTED_FOR > asked_at,
            false => {
                began > asked_at
                    || (began.elapsed() < TRUSTED_FOR && copy.tokens.iter().any(|it| is_it(it)))
            }
        });
        if !will_do {
            let began = Instant::now();
            let tokens = tokio::time::timeout(DATABASE_PATIENCE, catalog.tokens())
                .await
                .ok()
                .and_then(Result::ok);
            (copy.looked, copy.has_failed) = (Some((began, Instant::now())), tokens.is_none());
            if let Some(tokens) = tokens {
                copy.tokens = tokens.into_iter().map(Arc::new).collect();
            }
        }
        Found {
            token: copy.tokens.iter().find(|it| is_it(it)).cloned(),
            is_doubtful: copy.has_failed,
        }
    }

    /// After this node has changed one.
    pub(super) async fn doubt(&self) {
        self.0.lock().await.looked = None;
    }
}
