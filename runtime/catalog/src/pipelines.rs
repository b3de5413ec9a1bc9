//! Pipelines, each a chain of revisions that never change.

use std::collections::{BTreeMap, BTreeSet};

use brooklet_formats::SchemaText;
use brooklet_plan::Globs;
use brooklet_plan::definition::{Syntax, Window};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sqlx::AnyConnection;

use crate::changes::Write;
use crate::definitions::read_window;
use crate::error::unsigned;
use crate::time_out::InTime;
use crate::{Catalog, Error, Kind, Move, Orders, Range};

/// Of a stored [`Deployment`]. Raise it with any change that an earlier release would misread.
const FORMAT: i64 = 2;

/// With its plan, all that a node needs to run a revision, whatever is registered later.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deployment {
    /// The pipeline file as it was sent.
    pub text: String,
    pub syntax: Syntax,
    pub vars: BTreeMap<String, String>,
    pub modules: Vec<PinnedModule>,
    /// The registered windows that it names, as they were defined then.
    pub windows: BTreeMap<String, Value>,
    /// The schema files that came with it, by their paths.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, String>,
    /// By source or sink, and then `key` or `value`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub schemas: BTreeMap<String, PinnedSchema>,
    /// All that its patterns may read, once a scoped token has deployed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub patterns_within: Option<Globs>,
    /// The topics that it names.
    pub topics: BTreeSet<String>,
    /// Each sink's name and topic, so that a status need not read the file.
    pub sinks: Vec<(String, String)>,
    /// Where its state is in Kafka. The catalog only compares it.
    pub layout: Value,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PinnedModule {
    pub name: String,
    /// The `@VERSION` by which the file calls it, if any.
    pub written_version: Option<u32>,
    pub version: u32,
    pub sha256: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PinnedSchema {
    pub text: SchemaText,
    /// In the registry, if it is there.
    pub id: Option<u32>,
}

/// Why a revision was made. With `reset`, it also began with no state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "lowercase")]
pub enum Reason {
    Deploy {
        reset: bool,
    },
    Rollback {
        to: u64,
        reset: bool,
    },
    /// `to` is where reading began, if not at each source's own `start`.
    Reset {
        to: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Revision {
    /// Rises across all pipelines, and so tells a pipeline from a deleted one of the same name.
    pub id: i64,
    pub pipeline: String,
    /// Counts from 1 within its pipeline.
    pub number: u64,
    pub deployed_at: i64,
    /// The name of the token that made it. None if release 0.1.0 did, or a node by itself.
    pub author: Option<String>,
    pub reason: Reason,
    pub deployment: Deployment,
}

/// A layout that no revision runs any longer, and whose topics may still be in Kafka.
#[derive(Clone, Debug, PartialEq)]
pub struct RetiredLayout {
    /// Above the id of every revision that used it, and not above that of its successor. Below
    /// zero if none did.
    pub id: i64,
    pub pipeline: String,
    pub layout: Value,
}

impl Deployment {
    /// The registered window of this name, as it was deployed.
    pub fn window(&self, name: &str) -> Result<Option<Window>, Error> {
        self.windows.get(name).map(|json| read_window(&json.to_string())).transpose()
    }

    pub fn is_using(&self, kind: Kind, name: &str) -> bool {
        self.uses().contains(&(kind, name))
    }

    fn uses(&self) -> Vec<(Kind, &str)> {
        let modules = self.modules.iter().map(|module| (Kind::Module, module.name.as_str()));
        let windows = self.windows.keys().map(|name| (Kind::Window, name.as_str()));
        let topics = self.topics.iter().map(|name| (Kind::Topic, name.as_str()));
        modules.chain(windows).chain(topics).collect()
    }
}

impl Reason {
    pub fn clears_state(&self) -> bool {
        match self {
            Reason::Deploy { reset } | Reason::Rollback { reset, .. } => *reset,
            Reason::Reset { .. } => true,
        }
    }
}

type Row = (i64, String, i64, i64, i64, String, String, Option<String>);

macro_rules! select_revisions {
    ($rest:literal) => {
        sqlx::query_as::<_, Row>(concat!(
            "SELECT r.id, r.pipeline, r.number, r.deployed_at, r.format, r.deployment, r.reason,
                    r.author
             FROM revisions r ",
            $rest
        ))
    };
}

fn read(row: Row) -> Result<Revision, Error> {
    let (id, pipeline, number, deployed_at, format, deployment, reason, author) = row;
    if format > FORMAT {
        return Err(Error::Newer(format!("the pipeline {pipeline:?} has format {format}")));
    }
    let (deployment, reason) = (serde_json::from_str(&deployment)?, serde_json::from_str(&reason)?);
    Ok(Revision {
        id,
        pipeline,
        number: unsigned(number)?,
        deployed_at,
        author,
        reason,
        deployment,
    })
}

pub(crate) async fn current(
    database: &mut AnyConnection,
    name: &str,
) -> Result<Option<Revision>, Error> {
    let query =
        select_revisions!("JOIN pipelines p ON p.revision = r.id WHERE p.name = $1").bind(name);
    query.fetch_optional(database).in_time().await?.map(read).transpose()
}

pub(crate) async fn by_id(
    database: &mut AnyConnection,
    id: i64,
) -> Result<Option<Revision>, Error> {
    let query = select_revisions!("WHERE r.id = $1").bind(id);
    query.fetch_optional(database).in_time().await?.map(read).transpose()
}

impl Catalog {
    /// Makes a new current revision, provided that the current one still has the id `previous`.
    /// If the layout changes, the old one is retired, and the offsets among the orders go with it.
    /// `moving` takes the place of any move that is under way.
    ///
    /// # Errors
    /// After [`Error::ConcurrentChange`] nothing was stored. After a failure of the database it may be.
    pub async fn deploy(
        &self,
        name: &str,
        previous: Option<i64>,
        deployment: &Deployment,
        plan: &str,
        (reason, author, moving): (&Reason, &str, Option<Move>),
    ) -> Result<Revision, Error> {
        let mut write = self.write().await?;
        let earlier = current(write.connection(), name).await?;
        if earlier.as_ref().map(|earlier| earlier.id) != previous {
            return Err(Error::ConcurrentChange);
        }
        for module in &deployment.modules {
            write.require_module(module).await?;
        }
        write.insert_revision(name, deployment, plan, reason, Some(author)).await?;
        if let Some(Move { from, .. }) = &moving {
            write.share_uses(*from).await?;
        }
        let cleared = earlier.map(|it| it.deployment.layout).filter(|it| *it != deployment.layout);
        if let Some(layout) = &cleared {
            write.retire(write.change, name, layout).await?;
        }
        let renew = |orders: &mut Orders| {
            if cleared.is_some() {
                let Orders { serial, paused, retries, .. } = *orders;
                *orders = Orders { serial, paused, retries, ..Orders::default() };
            }
            (orders.moving, orders.failed_move) = (moving, None);
        };
        write.change_orders(name, renew).await?;
        let revision = current(write.connection(), name).await?.ok_or(sqlx::Error::RowNotFound)?;
        write.commit().await?;
        Ok(revision)
    }

    /// The current revision.
    pub async fn pipeline(&self, name: &str) -> Result<Option<Revision>, Error> {
        current(&mut *self.pool.acquire().await?, name).await
    }

    pub async fn revision_by_id(&self, id: i64) -> Result<Option<Revision>, Error> {
        by_id(&mut *self.pool.acquire().await?, id).await
    }

    /// The plan of the revision with this id. None if it has none yet, or is gone.
    pub async fn plan(&self, revision: i64) -> Result<Option<String>, Error> {
        let query = sqlx::query_scalar("SELECT plan FROM revisions WHERE id = $1").bind(revision);
        Ok(query.fetch_optional(&self.pool).in_time().await?.flatten())
    }

    /// Gives a revision of release 0.1.0 its plan. Of nodes that do so at once, the first counts.
    pub async fn supply_plan(&self, revision: i64, plan: &str) -> Result<(), Error> {
        let query = sqlx::query("UPDATE revisions SET plan = $1 WHERE id = $2 AND plan IS NULL");
        query.bind(plan).bind(revision).execute(&self.pool).in_time().await?;
        Ok(())
    }

    /// The current revision of each.
    pub async fn pipelines(&self, range: Range<'_>) -> Result<Vec<Revision>, Error> {
        let query = select_revisions!(
            "JOIN pipelines p ON p.revision = r.id WHERE p.name > $1 ORDER BY p.name LIMIT $2"
        );
        let rows = query.bind(range.after).bind(i64::from(range.limit)).fetch_all(&self.pool);
        rows.in_time().await?.into_iter().map(read).collect()
    }

    pub async fn revision(&self, name: &str, number: u64) -> Result<Option<Revision>, Error> {
        let Ok(number) = i64::try_from(number) else { return Ok(None) };
        let query = select_revisions!("WHERE r.pipeline = $1 AND r.number = $2");
        query
            .bind(name)
            .bind(number)
            .fetch_optional(&self.pool)
            .in_time()
            .await?
            .map(read)
            .transpose()
    }

    /// At most `limit` of a pipeline's revisions, newest first, from the first below `before`.
    pub async fn revisions(
        &self,
        name: &str,
        before: Option<u64>,
        limit: u32,
    ) -> Result<Vec<Revision>, Error> {
        let before = before.and_then(|number| i64::try_from(number).ok()).unwrap_or(i64::MAX);
        let query = select_revisions!(
            "WHERE r.pipeline = $1 AND r.number < $2 ORDER BY r.number DESC LIMIT $3"
        );
        let rows = query.bind(name).bind(before).bind(i64::from(limit)).fetch_all(&self.pool);
        rows.in_time().await?.into_iter().map(read).collect()
    }

    /// Deletes a pipeline with all its revisions, and retires its layout. False if there was none.
    ///
    /// # Errors
    /// [`Error::ConcurrentChange`] if there is a `number`, and the current revision has another.
    pub async fn delete_pipeline(&self, name: &str, number: Option<u64>) -> Result<bool, Error> {
        let mut write = self.write().await?;
        let Some(last) = current(write.connection(), name).await? else { return Ok(false) };
        if number.is_some_and(|number| number != last.number) {
            return Err(Error::ConcurrentChange);
        }
        write.retire(write.change, name, &last.deployment.layout).await?;
        write.change_orders(name, |orders| orders.moving = None).await?;
        for statement in
            ["DELETE FROM pipelines WHERE name = $1", "DELETE FROM revisions WHERE pipeline = $1"]
        {
            sqlx::query(statement).bind(name).execute(write.connection()).in_time().await?;
        }
        write.commit().await?;
        Ok(true)
    }

    pub async fn retired_layouts(&self) -> Result<Vec<RetiredLayout>, Error> {
        let rows: Vec<(i64, String, String)> =
            sqlx::query_as("SELECT id, pipeline, layout FROM retired_layouts ORDER BY id")
                .fetch_all(&self.pool)
                .in_time()
                .await?;
        let read = |(id, pipeline, layout): (i64, String, String)| {
            Ok(RetiredLayout { id, pipeline, layout: serde_json::from_str(&layout)? })
        };
        rows.into_iter().map(read).collect()
    }

    /// To be called once its topics are gone.
    pub async fn forget_retired_layout(&self, id: i64) -> Result<(), Error> {
        let query = sqlx::query("DELETE FROM retired_layouts WHERE id = $1").bind(id);
        query.execute(&self.pool).in_time().await?;
        Ok(())
    }
}

impl Write<'_> {
    async fn require_module(&mut self, module: &PinnedModule) -> Result<(), Error> {
        sqlx::query("SELECT version FROM modules WHERE name = $1 AND version = $2 AND sha256 = $3")
            .bind(&module.name)
            .bind(i64::from(module.version))
            .bind(&module.sha256)
            .fetch_optional(self.connection())
            .in_time()
            .await?
            .map_or(Err(Error::ConcurrentChange), |_| Ok(()))
    }

    /// Keeps what a revision uses from being deleted while the one just inserted is current.
    async fn share_uses(&mut self, revision: i64) -> Result<(), Error> {
        sqlx::query(
            "INSERT INTO revision_uses (revision, kind, name)
             SELECT $1, kind, name FROM revision_uses WHERE revision = $2 ON CONFLICT DO NOTHING",
        )
        .bind(self.change)
        .bind(revision)
        .execute(self.connection())
        .in_time()
        .await?;
        Ok(())
    }

    pub(crate) async fn insert_revision(
        &mut self,
        name: &str,
        deployment: &Deployment,
        plan: &str,
        reason: &Reason,
        author: Option<&str>,
    ) -> Result<(), Error> {
        let id = self.change;
        sqlx::query(
            "INSERT INTO revisions
                    (id, pipeline, format, deployment, reason, plan, author, number, deployed_at)
             VALUES ($1, $2, $3, $4, $5, $6, $7,
                     (SELECT COALESCE(MAX(number), 0) + 1 FROM revisions WHERE pipeline = $2),
                     (SELECT now FROM clock))",
        )
        .bind(id)
        .bind(name)
        .bind(FORMAT)
        .bind(serde_json::to_string(deployment)?)
        .bind(serde_json::to_string(reason)?)
        .bind(plan)
        .bind(author)
        .execute(self.connection())
        .in_time()
        .await?;
        for (kind, used) in deployment.uses() {
            sqlx::query(
                "INSERT INTO revision_uses (revision, kind, name) VALUES ($1, $2, $3)
                 ON CONFLICT DO NOTHING",
            )
            .bind(id)
            .bind(kind.name())
            .bind(used)
            .execute(self.connection())
            .in_time()
            .await?;
        }
        sqlx::query(
            "INSERT INTO pipelines (name, revision) VALUES ($1, $2)
             ON CONFLICT (name) DO UPDATE SET revision = excluded.revision",
        )
        .bind(name)
        .bind(id)
        .execute(self.connection())
        .in_time()
        .await?;
        Ok(())
    }

    pub(crate) async fn retire(
        &mut self,
        id: i64,
        pipeline: &str,
        layout: &Value,
    ) -> Result<(), Error> {
        sqlx::query("INSERT INTO retired_layouts (id, pipeline, layout) VALUES ($1, $2, $3)")
            .bind(id)
            .bind(pipeline)
            .bind(layout.to_string())
            .execute(self.connection())
            .in_time()
            .await?;
        Ok(())
    }
}
