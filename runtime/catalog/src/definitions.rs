//! Registered topics and windows: each a name with a JSON document.

use brooklet_plan::definition::{TopicSpec, Window};
use sqlx::Any;
use sqlx::any::AnyArguments;
use sqlx::query::Query;

use crate::time_out::InTime;
use crate::{Catalog, Error, Kind, Range};

struct Table {
    kind: Kind,
    get: &'static str,
    list: &'static str,
    insert: &'static str,
    delete: &'static str,
}

const TOPICS: Table = Table {
    kind: Kind::Topic,
    get: "SELECT spec FROM topics WHERE name = $1",
    list: "SELECT name, spec FROM topics WHERE name > $1 ORDER BY name LIMIT $2",
    insert: "INSERT INTO topics (name, spec) VALUES ($1, $2)",
    delete: "DELETE FROM topics WHERE name = $1",
};

const WINDOWS: Table = Table {
    kind: Kind::Window,
    get: "SELECT definition FROM windows WHERE name = $1",
    list: "SELECT name, definition FROM windows WHERE name > $1 ORDER BY name LIMIT $2",
    insert: "INSERT INTO windows (name, definition, owner) VALUES ($1, $2, $3)",
    delete: "DELETE FROM windows WHERE name = $1",
};

fn read_topic(json: &str) -> Result<TopicSpec, Error> {
    Ok(serde_json::from_str(json)?)
}

pub(crate) fn read_window(json: &str) -> Result<Window, Error> {
    Window::from_json(json).map_err(|problems| Error::Damaged(problems.to_string()))
}

impl Catalog {
    /// True if the name is new.
    pub async fn put_topic(&self, name: &str, spec: &TopicSpec) -> Result<bool, Error> {
        let insert = sqlx::query(TOPICS.insert).bind(name).bind(serde_json::to_string(spec)?);
        self.put(&TOPICS, name, insert, |_| Ok(())).await
    }

    pub async fn topic(&self, name: &str) -> Result<Option<TopicSpec>, Error> {
        self.get(&TOPICS, name).await?.as_deref().map(read_topic).transpose()
    }

    pub async fn topics(&self, range: Range<'_>) -> Result<Vec<(String, TopicSpec)>, Error> {
        let rows = self.list(&TOPICS, range).await?;
        rows.into_iter().map(|(name, json)| Ok((name, read_topic(&json)?))).collect()
    }

    /// False if there was none. Fails with [`Error::InUse`] if a current revision names it.
    pub async fn delete_topic(&self, name: &str) -> Result<bool, Error> {
        self.delete(&TOPICS, name).await
    }

    /// True if the name is new. Revisions keep the definition that they were deployed with.
    /// `allow` is shown the window that would be replaced, with no other write in between.
    pub async fn put_window<E: From<Error>>(
        &self,
        name: &str,
        window: Window,
        owner: Option<&str>,
        allow: impl FnOnce(Option<Window>) -> Result<(), E>,
    ) -> Result<bool, E> {
        let allow = |json: Option<&str>| allow(json.map(read_window).transpose()?);
        let insert = sqlx::query(WINDOWS.insert).bind(name).bind(window.to_json().to_string());
        self.put(&WINDOWS, name, insert.bind(owner), allow).await
    }

    /// Each window's name, with the scoped token that last put it.
    pub async fn window_owners(&self) -> Result<Vec<(String, Option<String>)>, Error> {
        Ok(sqlx::query_as("SELECT name, owner FROM windows")
            .fetch_all(&self.pool)
            .in_time()
            .await?)
    }

    pub async fn window(&self, name: &str) -> Result<Option<Window>, Error> {
        self.get(&WINDOWS, name).await?.as_deref().map(read_window).transpose()
    }

    pub async fn windows(&self, range: Range<'_>) -> Result<Vec<(String, Window)>, Error> {
        let rows = self.list(&WINDOWS, range).await?;
        rows.into_iter().map(|(name, json)| Ok((name, read_window(&json)?))).collect()
    }

    /// False if there was none. Fails with [`Error::InUse`] if a current revision names it.
    pub async fn delete_window(&self, name: &str) -> Result<bool, Error> {
        self.delete(&WINDOWS, name).await
    }

    async fn put<E: From<Error>>(
        &self,
        table: &Table,
        name: &str,
        insert: Query<'_, Any, AnyArguments>,
        allow: impl FnOnce(Option<&str>) -> Result<(), E>,
    ) -> Result<bool, E> {
        let mut write = self.write().await?;
        let earlier = sqlx::query_scalar(table.get).bind(name).fetch_optional(write.connection());
        let earlier: Option<String> = earlier.in_time().await.map_err(Error::from)?;
        allow(earlier.as_deref())?;
        for statement in [sqlx::query(table.delete).bind(name), insert] {
            statement.execute(write.connection()).in_time().await.map_err(Error::from)?;
        }
        write.commit().await?;
        Ok(earlier.is_none())
    }

    async fn get(&self, table: &Table, name: &str) -> Result<Option<String>, Error> {
        Ok(sqlx::query_scalar(table.get).bind(name).fetch_optional(&self.pool).in_time().await?)
    }

    async fn list(&self, table: &Table, range: Range<'_>) -> Result<Vec<(String, String)>, Error> {
        let query = sqlx::query_as(table.list).bind(range.after).bind(i64::from(range.limit));
        Ok(query.fetch_all(&self.pool).in_time().await?)
    }

    async fn delete(&self, table: &Table, name: &str) -> Result<bool, Error> {
        let mut write = self.write().await?;
        let deleted =
            sqlx::query(table.delete).bind(name).execute(write.connection()).in_time().await?;
        if deleted.rows_affected() == 0 {
            return Ok(false);
        }
        write.refuse_if_used(table.kind, name).await?;
        write.commit().await?;
        Ok(true)
    }
}
