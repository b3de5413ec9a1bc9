//! Tokens with a scope. Only their hashes are stored.

use brooklet_plan::Globs;
use serde::{Deserialize, Serialize};

use crate::time_out::InTime;
use crate::{Catalog, Error};

/// A field that this release does not know may narrow a scope, so one is refused.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Scope {
    pub pipelines: Globs,
    /// To read and to write.
    pub topics: Globs,
    pub read_topics: Globs,
    pub secrets: Globs,
    pub read_only: bool,
    /// It sees no record, nor anything that could quote one.
    pub status_only: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Token {
    pub name: String,
    pub sha256: String,
    pub scope: Scope,
    pub created_at: i64,
    pub expires_at: Option<i64>,
    pub revoked_at: Option<i64>,
}

type Row = (String, String, String, i64, Option<i64>, Option<i64>);

impl Catalog {
    /// It may take the name of one that has expired or been revoked. False if one in force has it.
    pub async fn create_token(&self, token: &Token) -> Result<bool, Error> {
        let mut write = self.write().await?;
        sqlx::query(
            "DELETE FROM tokens WHERE name = $1 AND (revoked_at IS NOT NULL OR expires_at <= $2)",
        )
        .bind(&token.name)
        .bind(token.created_at)
        .execute(write.connection())
        .in_time()
        .await?;
        let inserted = sqlx::query(
            "INSERT INTO tokens (name, sha256, scope, created_at, expires_at)
             VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING",
        )
        .bind(&token.name)
        .bind(&token.sha256)
        .bind(serde_json::to_string(&token.scope)?)
        .bind(token.created_at)
        .bind(token.expires_at)
        .execute(write.connection())
        .in_time()
        .await?;
        write.commit().await?;
        Ok(inserted.rows_affected() > 0)
    }

    /// In order of name, with those that are no longer in force.
    pub async fn tokens(&self) -> Result<Vec<Token>, Error> {
        let query = sqlx::query_as(
            "SELECT name, sha256, scope, created_at, expires_at, revoked_at FROM tokens ORDER BY name",
        );
        let read = |(name, sha256, scope, created_at, expires_at, revoked_at): Row| {
            Ok(Token {
                name,
                sha256,
                scope: serde_json::from_str(&scope)?,
                created_at,
                expires_at,
                revoked_at,
            })
        };
        query.fetch_all(&self.pool).in_time().await?.into_iter().map(read).collect()
    }

    /// False if there is none.
    pub async fn revoke_token(&self, name: &str) -> Result<bool, Error> {
        let query = sqlx::query(
            "UPDATE tokens SET revoked_at = COALESCE(revoked_at, (SELECT now FROM clock)) WHERE name = $1",
        );
        Ok(query.bind(name).execute(&self.pool).in_time().await?.rows_affected() > 0)
    }
}
