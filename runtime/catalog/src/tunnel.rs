//! TLS to Postgres that trusts `sslrootcert` and no other authority.
//!
//! sqlx adds that file to the system's authorities, any of which could then vouch for an impostor.
//! So sqlx speaks in the clear to a socket in a private folder, and this carries its bytes on.

use std::io;
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;

use openssl::pkey::PKey;
use openssl::ssl::{SslConnector, SslMethod};
use openssl::x509::X509;
use openssl::x509::store::X509StoreBuilder;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UnixListener, UnixStream};
use tokio::task::JoinHandle;
use tokio_openssl::SslStream;

const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 4, 210, 22, 47];
/// Postgres's codes for a connection that could not be made, and for one that was rejected.
pub(crate) const UNREACHABLE: &str = "08001";
const REJECTED: &str = "08004";

pub(crate) struct Destination {
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) checks_name: bool,
    pub(crate) connector: SslConnector,
}

/// Each is PEM, or the path of a file that is.
pub(crate) fn connector(
    authorities: &str,
    identity: Option<(&str, &str)>,
) -> io::Result<SslConnector> {
    let read = |given: &str| match given.trim_start().starts_with("-----BEGIN") {
        true => Ok(given.as_bytes().to_vec()),
        false => std::fs::read(given).map_err(|it| io::Error::other(format!("{given}: {it}"))),
    };
    let certificates = |name: &str, given: &str| match X509::stack_from_pem(&read(given)?)? {
        none if none.is_empty() => {
            Err(io::Error::other(format!("{name} holds no PEM certificate")))
        }
        some => Ok(some),
    };
    let (mut builder, mut store) =
        (SslConnector::builder(SslMethod::tls())?, X509StoreBuilder::new()?);
    certificates("sslrootcert", authorities)?.into_iter().try_for_each(|it| store.add_cert(it))?;
    builder.set_cert_store(store.build());
    if let Some((chain, key)) = identity {
        let mut chain = certificates("sslcert", chain)?;
        builder.set_certificate(&chain.remove(0))?;
        chain.into_iter().try_for_each(|it| builder.add_extra_chain_cert(it))?;
        // With no password, OpenSSL would ask the terminal for one.
        let key = PKey::private_key_from_pem_passphrase(&read(key)?, b"")?;
        builder.set_private_key(&key)?;
    }
    Ok(builder.build())
}

pub(crate) struct Tunnel {
    folder: TempDir,
    listener: JoinHandle<()>,
}

impl Tunnel {
    pub(crate) fn open(destination: Destination) -> io::Result<Tunnel> {
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("brooklet-").permissions(private).tempdir()?;
        let socket =
            UnixListener::bind(folder.path().join(format!(".s.PGSQL.{}", destination.port)))?;
        let destination = Arc::new(destination);
        let listener = tokio::spawn(async move {
            loop {
                match socket.accept().await {
                    Ok((client, _)) => drop(tokio::spawn(carry(client, destination.clone()))),
                    Err(_) => tokio::time::sleep(std::time::Duration::from_millis(100)).await,
                }
            }
        });
        Ok(Tunnel { folder, listener })
    }

    /// What to give sqlx as the host.
    pub(crate) fn folder(&self) -> &Path {
        self.folder.path()
    }
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        self.listener.abort();
    }
}

async fn carry(mut client: UnixStream, destination: Arc<Destination>) -> io::Result<()> {
    let connected = tokio::time::timeout(crate::time_out::CONNECT_TIMEOUT, destination.connect());
    match connected.await? {
        Ok(mut server) => tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop),
        // As Postgres would say it, so that sqlx passes the cause on.
        Err((code, cause)) => {
            let fields = format!("SFATAL\0C{code}\0M{cause}\0\0");
            let length = (fields.len() as u32 + 4).to_be_bytes();
            client.write_all(&[b"E", &length[..], fields.as_bytes()].concat()).await?;
            tokio::io::copy(&mut client, &mut tokio::io::sink()).await.map(drop)
        }
    }
}

impl Destination {
    async fn connect(&self) -> Result<SslStream<TcpStream>, (&'static str, String)> {
        let ask_for_tls = async {
            let mut socket = TcpStream::connect((&*self.host, self.port)).await?;
            socket.set_nodelay(true)?;
            socket.write_all(&SSL_REQUEST).await?;
            io::Result::Ok((socket.read_u8().await?, socket))
        };
        let socket = match ask_for_tls.await.map_err(|it| (UNREACHABLE, it.to_string()))? {
            (b'S', socket) => socket,
            _ => {
                return Err((REJECTED, "it does not offer TLS, which sslrootcert asks for".into()));
            }
        };
        let session = self.connector.configure().and_then(|configuration| {
            SslStream::new(
                configuration.verify_hostname(self.checks_name).into_ssl(&self.host)?,
                socket,
            )
        });
        let mut stream = session.map_err(|it| (REJECTED, it.to_string()))?;
        match Pin::new(&mut stream).connect().await {
            Ok(()) => Ok(stream),
            Err(error) if error.ssl_error().is_none() => Err((UNREACHABLE, error.to_string())),
            Err(error) => Err((REJECTED, format!("{error} ({})", stream.ssl().verify_result()))),
        }
    }
}
