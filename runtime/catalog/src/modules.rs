//! Modules: numbered versions under a name, whose bytes are stored once for each SHA-256.

use brooklet_plan::FunctionInfo;
use sqlx::AnyConnection;

use crate::error::unsigned;
use crate::time_out::InTime;
use crate::{Catalog, Error, Kind, Range};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ModuleVersion {
    pub name: String,
    pub version: u32,
    pub sha256: String,
    pub size_bytes: u64,
    pub stock: bool,
    /// The scoped token that uploaded it.
    pub owner: Option<String>,
    pub uploaded_at: i64,
    pub functions: Vec<FunctionInfo>,
}

/// A module that the sandbox has accepted.
#[derive(Clone, Copy)]
pub struct Upload<'a> {
    pub name: &'a str,
    pub sha256: &'a str,
    pub bytes: &'a [u8],
    pub functions: &'a [FunctionInfo],
    pub stock: bool,
    pub owner: Option<&'a str>,
}

type Row = (String, i64, String, i64, i64, i64, String, Option<String>);

macro_rules! select_versions {
    ($rest:literal) => {
        sqlx::query_as::<_, Row>(concat!(
            "SELECT m.name, m.version, m.sha256, b.size, m.stock, m.uploaded_at, b.functions, m.owner
             FROM modules m JOIN module_bytes b ON b.sha256 = m.sha256 ",
            $rest
        ))
    };
}

fn read(row: Row) -> Result<ModuleVersion, Error> {
    let (name, version, sha256, size, stock, uploaded_at, functions, owner) = row;
    Ok(ModuleVersion {
        name,
        version: unsigned(version)?,
        sha256,
        size_bytes: unsigned(size)?,
        stock: stock != 0,
        owner,
        uploaded_at,
        functions: serde_json::from_str(&functions)?,
    })
}

async fn latest(database: &mut AnyConnection, name: &str) -> Result<Option<ModuleVersion>, Error> {
    let query = select_versions!("WHERE m.name = $1 ORDER BY m.version DESC LIMIT 1").bind(name);
    query.fetch_optional(database).in_time().await?.map(read).transpose()
}

impl Catalog {
    /// Makes these bytes the name's latest version. True if they were not already.
    ///
    /// # Errors
    /// [`Error::Stock`] if a user's bytes would replace a stock module.
    pub async fn put_module(&self, upload: Upload<'_>) -> Result<(ModuleVersion, bool), Error> {
        let mut write = self.write().await?;
        let version = match latest(write.connection(), upload.name).await? {
            Some(latest) if latest.sha256 == upload.sha256 => return Ok((latest, false)),
            Some(latest) if latest.stock && !upload.stock => return Err(Error::Stock(latest.name)),
            latest => latest.map_or(0, |latest| i64::from(latest.version)) + 1,
        };
        sqlx::query(
            "INSERT INTO module_bytes (sha256, size, functions, bytes) VALUES ($1, $2, $3, $4)
             ON CONFLICT DO NOTHING",
        )
        .bind(upload.sha256)
        .bind(upload.bytes.len() as i64)
        .bind(serde_json::to_string(upload.functions)?)
        .bind(upload.bytes)
        .execute(write.connection())
        .in_time()
        .await?;
        sqlx::query(
            "INSERT INTO modules (name, version, sha256, stock, owner, uploaded_at)
             VALUES ($1, $2, $3, $4, $5, (SELECT now FROM clock))",
        )
        .bind(upload.name)
        .bind(version)
        .bind(upload.sha256)
        .bind(i64::from(upload.stock))
        .bind(upload.owner)
        .execute(write.connection())
        .in_time()
        .await?;
        let stored = latest(write.connection(), upload.name).await?;
        let stored = stored.ok_or(sqlx::Error::RowNotFound)?;
        write.commit().await?;
        Ok((stored, true))
    }

    /// That version, or else the latest.
    pub async fn module(
        &self,
        name: &str,
        version: Option<u32>,
    ) -> Result<Option<ModuleVersion>, Error> {
        let mut connection = self.pool.acquire().await?;
        let Some(version) = version else { return latest(&mut connection, name).await };
        let query = select_versions!("WHERE m.name = $1 AND m.version = $2");
        let row = query.bind(name).bind(i64::from(version)).fetch_optional(&mut *connection);
        row.in_time().await?.map(read).transpose()
    }

    /// Whether any version of the name has these bytes.
    pub async fn has_module(&self, name: &str, sha256: &str) -> Result<bool, Error> {
        let query = sqlx::query("SELECT version FROM modules WHERE name = $1 AND sha256 = $2");
        Ok(query.bind(name).bind(sha256).fetch_optional(&self.pool).in_time().await?.is_some())
    }

    /// The latest version of each.
    pub async fn modules(&self, range: Range<'_>) -> Result<Vec<ModuleVersion>, Error> {
        let query = select_versions!(
            "WHERE m.name > $1 AND m.version = (SELECT MAX(version) FROM modules WHERE name = m.name)
             ORDER BY m.name LIMIT $2"
        );
        let rows = query.bind(range.after).bind(i64::from(range.limit)).fetch_all(&self.pool);
        rows.in_time().await?.into_iter().map(read).collect()
    }

    /// Newest first.
    pub async fn module_versions(&self, name: &str) -> Result<Vec<ModuleVersion>, Error> {
        let query = select_versions!("WHERE m.name = $1 ORDER BY m.version DESC").bind(name);
        query.fetch_all(&self.pool).in_time().await?.into_iter().map(read).collect()
    }

    /// The owner of each name's latest version.
    pub async fn module_owners(&self) -> Result<Vec<(String, Option<String>)>, Error> {
        let query = sqlx::query_as(
            "SELECT name, owner FROM modules m
             WHERE version = (SELECT MAX(version) FROM modules WHERE name = m.name) ORDER BY name",
        );
        Ok(query.fetch_all(&self.pool).in_time().await?)
    }

    pub async fn module_bytes(&self, sha256: &str) -> Result<Option<Vec<u8>>, Error> {
        let query = sqlx::query_scalar("SELECT bytes FROM module_bytes WHERE sha256 = $1");
        Ok(query.bind(sha256).fetch_optional(&self.pool).in_time().await?)
    }

    /// Deletes every version. False if there was none.
    ///
    /// # Errors
    /// [`Error::Stock`], or [`Error::InUse`] if a current revision pins a version.
    pub async fn delete_module(&self, name: &str) -> Result<bool, Error> {
        let mut write = self.write().await?;
        match latest(write.connection(), name).await? {
            None => return Ok(false),
            Some(latest) if latest.stock => return Err(Error::Stock(latest.name)),
            Some(_) => write.refuse_if_used(Kind::Module, name).await?,
        }
        let versions = sqlx::query("DELETE FROM modules WHERE name = $1").bind(name);
        versions.execute(write.connection()).in_time().await?;
        sqlx::query("DELETE FROM module_bytes WHERE sha256 NOT IN (SELECT sha256 FROM modules)")
            .execute(write.connection())
            .in_time()
            .await?;
        write.commit().await?;
        Ok(true)
    }
}
