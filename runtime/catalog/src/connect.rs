//! Opening the database and bringing its tables up to date.

use std::fmt::Write;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use sqlx::any::{AnyConnectOptions, AnyPoolOptions};
use sqlx::migrate::{MigrateError, Migrator};
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx::{AnyConnection, ConnectOptions, Connection};

use crate::Error;
use crate::time_out::CONNECT_TIMEOUT;
use crate::tunnel::{self, Destination, Tunnel};

static POSTGRES: Migrator = sqlx::migrate!("../../migrations/postgres");
static SQLITE: Migrator = sqlx::migrate!("../../migrations/sqlite");

const CONNECTIONS: u32 = 6;

/// sqlx ignores any other parameter and logs its value, which may be a secret. A misspelt
/// `sslmode` would also drop the verification that it asked for.
const POSTGRES_PARAMETERS: &str = "sslmode ssl-mode sslrootcert ssl-root-cert ssl-ca sslcert \
    ssl-cert sslkey ssl-key statement-cache-capacity host hostaddr port dbname user password \
    application_name options";

pub(crate) struct Location {
    pub(crate) options: AnyConnectOptions,
    pub(crate) is_postgres: bool,
    /// For messages: it has no credentials.
    place: String,
    _tunnel: Option<Tunnel>,
}

impl Location {
    fn parse(url: &str) -> Result<Location, Error> {
        match url.split_once("://") {
            Some(("sqlite", file)) => Location::sqlite(file),
            Some(("postgres" | "postgresql", _)) => Location::postgres(url),
            _ => Err(Error::Url("names neither Postgres nor SQLite")),
        }
    }

    fn sqlite(file: &str) -> Result<Location, Error> {
        let path = std::path::absolute(file).map_err(|_| Error::Url("names no file"))?;
        let mut url = String::from("sqlite://");
        for &byte in path.as_os_str().as_encoded_bytes() {
            match byte {
                b'/' => url.push('/'),
                _ => drop(write!(url, "%{byte:02X}")),
            }
        }
        let options = format!("{url}?mode=rwc").parse().map_err(|_| Error::Url("is malformed"))?;
        let place = format!("the SQLite database {}", path.display());
        Ok(Location { options, is_postgres: false, place, _tunnel: None })
    }

    fn postgres(url: &str) -> Result<Location, Error> {
        const MALFORMED: Error =
            Error::Url("is malformed (a password's punctuation must be percent-encoded)");
        let mut options: AnyConnectOptions = url.parse().map_err(|_| MALFORMED)?;
        let url = &options.database_url;
        // A bare "/", "?" or "#" in a password spills the rest of it into parts that get shown.
        let spilled = url.path().contains('@')
            || url.fragment().is_some()
            || url.query_pairs().any(|(name, _)| name.contains('@'));
        if spilled {
            return Err(MALFORMED);
        }
        let is_known = |name: &str| {
            name.starts_with("options[") || POSTGRES_PARAMETERS.split(' ').any(|it| it == name)
        };
        if !url.query_pairs().all(|(name, _)| is_known(&name)) {
            return Err(Error::Url(
                "has a parameter that is not supported \
                 (those for TLS are sslmode, sslrootcert, sslcert and sslkey)",
            ));
        }
        let host = url.host_str().unwrap_or("localhost");
        let place = format!("Postgres at {host}:{}{}", url.port().unwrap_or(5432), url.path());
        let server = PgConnectOptions::from_url(url).map_err(|_| MALFORMED)?;
        let _tunnel = through_tunnel(&mut options, &server)
            .map_err(|cause| Error::Refused { place: place.clone(), cause: cause.to_string() })?;
        Ok(Location { options, is_postgres: true, place, _tunnel })
    }

    async fn connect(&self) -> Result<AnyConnection, Error> {
        match tokio::time::timeout(CONNECT_TIMEOUT, self.options.connect()).await {
            Ok(connected) => connected.map_err(|error| self.explain(error)),
            Err(_) => Err(Error::Unreachable {
                place: self.place.clone(),
                cause: format!("no answer in {} s", CONNECT_TIMEOUT.as_secs()),
            }),
        }
    }

    fn will_not_pass(&self, kind: ErrorKind) -> bool {
        match kind {
            ErrorKind::InvalidData | ErrorKind::PermissionDenied => true,
            // Without a certificate's file to miss, it is the Unix socket of a server yet to start.
            ErrorKind::NotFound => {
                let mut parameters = self.options.database_url.query_pairs();
                parameters.any(|(name, _)| name.starts_with("ssl") && !name.ends_with("mode"))
            }
            _ => false,
        }
    }

    fn explain(&self, error: sqlx::Error) -> Error {
        const STARTING_UP: &str = "57P03";
        const TOO_MANY_CONNECTIONS: &str = "53300";
        let place = self.place.clone();
        match error {
            // A certificate that is not trusted, or whose file cannot be read.
            sqlx::Error::Io(cause) if self.will_not_pass(cause.kind()) => {
                Error::Refused { place, cause: cause.to_string() }
            }
            sqlx::Error::Io(cause) => Error::Unreachable { place, cause: cause.to_string() },
            sqlx::Error::Database(error) => {
                let cause = error.message().to_owned();
                match error.code().as_deref() {
                    Some(STARTING_UP | TOO_MANY_CONNECTIONS | tunnel::UNREACHABLE) => {
                        Error::Unreachable { place, cause }
                    }
                    _ => Error::Refused { place, cause },
                }
            }
            other => Error::Refused { place, cause: other.to_string() },
        }
    }

    async fn migrate(&self, connection: &mut AnyConnection) -> Result<(), MigrateError> {
        // `run_direct` is `run` for a future that must be `Send`.
        if self.is_postgres {
            // Otherwise every start logs that the table of migrations already exists.
            sqlx::query("SET client_min_messages = warning").execute(&mut *connection).await?;
            return POSTGRES.run_direct(None, connection, false).await;
        }
        use_write_ahead_log(connection).await?;
        // sqlx locks out other migrators on Postgres only.
        let mut transaction = connection.begin_with("BEGIN IMMEDIATE").await?;
        SQLITE.run_direct(None, &mut *transaction, false).await?;
        Ok(transaction.commit().await?)
    }
}

/// Where `sslrootcert` applies, opens a tunnel and points `options` at it.
fn through_tunnel(
    options: &mut AnyConnectOptions,
    server: &PgConnectOptions,
) -> std::io::Result<Option<Tunnel>> {
    let parameters = Vec::from_iter(options.database_url.query_pairs().into_owned());
    let given = |names: &[&str], variable: &str| {
        let in_url = parameters.iter().rfind(|(name, _)| names.contains(&&**name));
        in_url.map(|(_, value)| value.clone()).or_else(|| std::env::var(variable).ok())
    };
    let is_local = server.get_socket().is_some() || server.get_host().starts_with('/');
    let uses_tls = !is_local && !matches!(server.get_ssl_mode(), PgSslMode::Disable);
    let authorities = given(&["sslrootcert", "ssl-root-cert", "ssl-ca"], "PGSSLROOTCERT");
    let Some(authorities) = authorities.filter(|_| uses_tls) else { return Ok(None) };
    let chain = given(&["sslcert", "ssl-cert"], "PGSSLCERT");
    let key = given(&["sslkey", "ssl-key"], "PGSSLKEY");
    let tunnel = Tunnel::open(Destination {
        host: server.get_host().trim_matches(['[', ']']).into(),
        port: server.get_port(),
        checks_name: matches!(server.get_ssl_mode(), PgSslMode::VerifyFull),
        connector: tunnel::connector(&authorities, chain.as_deref().zip(key.as_deref()))?,
    })?;
    let others = parameters.iter().filter(|(name, _)| !name.starts_with("ssl"));
    (options.database_url.query_pairs_mut().clear().extend_pairs(others))
        .append_pair("sslmode", "disable")
        .append_pair("host", &tunnel.folder().to_string_lossy());
    Ok(Some(tunnel))
}

/// Lets readers run beside a writer. SQLite's own wait for a lock does not cover this switch.
async fn use_write_ahead_log(connection: &mut AnyConnection) -> Result<(), sqlx::Error> {
    const BUSY: &str = "5";
    let mut attempts = 0..100;
    loop {
        match sqlx::query("PRAGMA journal_mode = WAL").execute(&mut *connection).await {
            Err(sqlx::Error::Database(error))
                if error.code().as_deref() == Some(BUSY) && attempts.next().is_some() =>
            {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            outcome => return outcome.map(drop),
        }
    }
}

impl Catalog {
    /// Connects to `postgres://…` or `sqlite://FILE`, and creates or upgrades the tables.
    ///
    /// # Errors
    /// [`Error::Unreachable`] is the only one that may pass by itself.
    pub async fn open(url: &str) -> Result<Catalog, Error> {
        sqlx::any::install_default_drivers();
        let location = Location::parse(url)?;
        let mut connection = location.connect().await?;
        let migrated = location.migrate(&mut connection).await;
        // Closing also frees the lock that a failed migration still holds.
        drop(connection.close().await);
        migrated.map_err(|error| match error {
            MigrateError::VersionMissing(version) => Error::Newer(format!("schema {version}")),
            MigrateError::Execute(error) => location.explain(error),
            other => Error::Refused { place: location.place.clone(), cause: other.to_string() },
        })?;
        let pool = AnyPoolOptions::new()
            .max_connections(CONNECTIONS)
            .acquire_timeout(CONNECT_TIMEOUT)
            .connect_lazy_with(location.options.clone());
        Ok(Catalog { pool, location: Arc::new(location), local_writes: Default::default() })
    }

    /// Waits for the connections in use, and closes all of them.
    pub async fn close(&self) {
        self.pool.close().await;
    }
}

/// A handle on the database. Clones share its connections.
#[derive(Clone)]
pub struct Catalog {
    pub(crate) pool: sqlx::AnyPool,
    pub(crate) location: Arc<Location>,
    pub(crate) local_writes: tokio::sync::watch::Sender<()>,
}
