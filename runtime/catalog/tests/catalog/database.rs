//! An empty database for one test. The server's tests use this file too.

use sqlx::any::AnyConnectOptions;
use sqlx::{AnyConnection, AssertSqlSafe, Connection};

pub(crate) struct Database {
    pub(crate) url: String,
    home: Home,
}

enum Home {
    Postgres { admin_url: String, name: String },
    Sqlite { _folder: tempfile::TempDir },
}

async fn execute(url: &str, statement: &str) -> Result<(), sqlx::Error> {
    sqlx::any::install_default_drivers();
    let mut connection = AnyConnection::connect(url).await?;
    sqlx::query(AssertSqlSafe(statement)).execute(&mut connection).await?;
    connection.close().await
}

impl Database {
    pub(crate) async fn postgres() -> Database {
        let admin_url = std::env::var("BROOKLET_TEST_POSTGRES")
            .expect("BROOKLET_TEST_POSTGRES is not set; run the tests with scripts/test");
        Database::on_server(admin_url).await
    }

    pub(crate) async fn on_server(admin_url: String) -> Database {
        let name = format!("test_{:016x}", fastrand::u64(..));
        execute(&admin_url, &format!("CREATE DATABASE {name}")).await.unwrap();
        let mut url = admin_url.parse::<AnyConnectOptions>().unwrap().database_url;
        url.set_path(&name);
        Database { url: url.into(), home: Home::Postgres { admin_url, name } }
    }

    pub(crate) fn sqlite() -> Database {
        let folder = tempfile::tempdir().unwrap();
        let url = format!("sqlite://{}/catalog.db", folder.path().display());
        Database { url, home: Home::Sqlite { _folder: folder } }
    }

    pub(crate) async fn execute(&self, statement: &str) {
        execute(&self.url, statement).await.unwrap();
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let Home::Postgres { admin_url, name } = &self.home else { return };
        let statement = format!("DROP DATABASE {name} WITH (FORCE)");
        // The test's own runtime cannot be blocked on from inside.
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
                if let Err(error) = runtime.unwrap().block_on(execute(admin_url, &statement)) {
                    eprintln!("the database {name} was left behind: {error}");
                }
            });
        });
    }
}
