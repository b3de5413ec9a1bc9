//! The steps of a move. Each is one write, which is refused if the move is no longer as it was.

use crate::changes::Write;
use crate::pipelines::{by_id, current};
use crate::time_out::InTime;
use crate::{Catalog, Deployment, Error, FailedMove, Move, Orders, Reason, Revision};

impl Catalog {
    /// Begins a write, if `revision` is still current and `moving` still its move.
    async fn write_move(
        &self,
        revision: &Revision,
        moving: Option<&Move>,
    ) -> Result<Write<'_>, Error> {
        let mut write = self.write().await?;
        let current = current(write.connection(), &revision.pipeline).await?;
        let orders = crate::orders::read(write.connection(), &revision.pipeline).await?;
        match current.zip(orders) {
            Some((it, orders)) if it.id == revision.id && orders.moving.as_ref() == moving => {
                Ok(write)
            }
            _ => Err(Error::ConcurrentChange),
        }
    }

    /// Begins a move, or takes it a step further. Gives the orders afterwards.
    pub async fn change_move(
        &self,
        revision: &Revision,
        moving: Option<&Move>,
        change: impl FnOnce(&mut Orders),
    ) -> Result<Orders, Error> {
        let mut write = self.write_move(revision, moving).await?;
        write.change_orders(&revision.pipeline, change).await?;
        let orders = crate::orders::read(write.connection(), &revision.pipeline).await?;
        write.commit().await?;
        Ok(orders.unwrap_or_default())
    }

    /// Gives the revision the move's target as its layout, with `plan`. It gets a new id, which is
    /// how nodes tell, and keeps its number.
    pub async fn finish_move(
        &self,
        revision: &Revision,
        moving: &Move,
        plan: &str,
    ) -> Result<(), Error> {
        let mut write = self.write_move(revision, Some(moving)).await?;
        let Revision { id, pipeline, deployment, reason, deployed_at, author, .. } = revision;
        let layout = moving.target.clone().ok_or(Error::ConcurrentChange)?;
        // This frees its number, until the row can go.
        let set_aside = sqlx::query("UPDATE revisions SET number = 0 WHERE id = $1").bind(id);
        set_aside.execute(write.connection()).in_time().await?;
        write
            .insert_revision(
                pipeline,
                &Deployment { layout, ..deployment.clone() },
                plan,
                reason,
                author.as_deref(),
            )
            .await?;
        let keep_date = sqlx::query("UPDATE revisions SET deployed_at = $1 WHERE id = $2");
        keep_date
            .bind(deployed_at)
            .bind(write.change)
            .execute(write.connection())
            .in_time()
            .await?;
        let remove = sqlx::query("DELETE FROM revisions WHERE id = $1").bind(id);
        remove.execute(write.connection()).in_time().await?;
        write.retire(write.change, pipeline, &deployment.layout).await?;
        write.change_orders(pipeline, |orders| orders.moving = None).await?;
        write.commit().await
    }

    /// Calls a move off. If it was for a new revision, a further one goes back to that which runs.
    pub async fn fail_move(
        &self,
        revision: &Revision,
        moving: &Move,
        cause: String,
    ) -> Result<(), Error> {
        let plan = self.plan(moving.from).await?;
        let mut write = self.write_move(revision, Some(moving)).await?;
        if moving.from != revision.id {
            let running = by_id(write.connection(), moving.from).await?;
            let (running, plan) = running.zip(plan).ok_or(sqlx::Error::RowNotFound)?;
            let reason = Reason::Rollback { to: running.number, reset: false };
            write
                .insert_revision(&revision.pipeline, &running.deployment, &plan, &reason, None)
                .await?;
        }
        let failed = FailedMove { revision: revision.number, cause };
        let call_off =
            |orders: &mut Orders| (orders.moving, orders.failed_move) = (None, Some(failed));
        write.change_orders(&revision.pipeline, call_off).await?;
        write.commit().await
    }
}
