//! What an operator has told a pipeline to do, beside which revision to run.

use std::collections::BTreeMap;

use serde_json::Value;
use sqlx::AnyConnection;

use crate::changes::Write;
use crate::pipelines::current;
use crate::time_out::InTime;
use crate::{Catalog, DesiredState, Error, Orders};

pub(crate) async fn read(
    database: &mut AnyConnection,
    name: &str,
) -> Result<Option<Orders>, Error> {
    let query = sqlx::query_scalar("SELECT orders FROM pipelines WHERE name = $1").bind(name);
    let stored: Option<String> = query.fetch_optional(database).in_time().await?;
    Ok(stored.map(|json| serde_json::from_str(&json)).transpose()?)
}

impl Catalog {
    /// None if there is no such pipeline.
    pub async fn orders(&self, name: &str) -> Result<Option<Orders>, Error> {
        read(&mut *self.pool.acquire().await?, name).await
    }

    /// Of every pipeline, by name.
    pub async fn desired_states(&self) -> Result<BTreeMap<String, DesiredState>, Error> {
        let query = sqlx::query_as("SELECT name, revision, orders FROM pipelines");
        let rows: Vec<(String, i64, String)> = query.fetch_all(&self.pool).in_time().await?;
        let read = |(name, revision_id, orders): (String, i64, String)| {
            Ok((name, DesiredState { revision_id, orders: serde_json::from_str(&orders)? }))
        };
        rows.into_iter().map(read).collect()
    }

    /// Changes a pipeline's orders with no other write in between.
    ///
    /// # Errors
    /// [`Error::ConcurrentChange`] unless the pipeline exists and still has `layout`: offsets that were
    /// meant for one generation must not reach the next.
    pub async fn change_orders(
        &self,
        name: &str,
        layout: &Value,
        change: impl FnOnce(&mut Orders),
    ) -> Result<(), Error> {
        let mut write = self.write().await?;
        let revision = current(write.connection(), name).await?;
        if revision.is_none_or(|revision| revision.deployment.layout != *layout) {
            return Err(Error::ConcurrentChange);
        }
        if write.change_orders(name, change).await? {
            write.commit().await?;
        }
        Ok(())
    }
}

impl Write<'_> {
    /// False if they are as they were. The target of a move that they no longer name is retired.
    pub(crate) async fn change_orders(
        &mut self,
        name: &str,
        change: impl FnOnce(&mut Orders),
    ) -> Result<bool, Error> {
        let earlier = read(self.connection(), name).await?.ok_or(sqlx::Error::RowNotFound)?;
        let mut orders = earlier.clone();
        change(&mut orders);
        if orders == earlier {
            return Ok(false);
        }
        orders.serial = earlier.serial + 1;
        let target_of = |orders: &Orders| orders.moving.as_ref()?.target.clone();
        if let Some(target) =
            target_of(&earlier).filter(|it| Some(it) != target_of(&orders).as_ref())
            && current(self.connection(), name)
                .await?
                .is_none_or(|it| it.deployment.layout != target)
        {
            self.retire(-self.change, name, &target).await?;
        }
        sqlx::query("UPDATE pipelines SET orders = $1 WHERE name = $2")
            .bind(serde_json::to_string(&orders)?)
            .bind(name)
            .execute(self.connection())
            .in_time()
            .await?;
        Ok(true)
    }
}
