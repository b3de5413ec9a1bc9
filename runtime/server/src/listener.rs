//! Accepting connections, with TLS or without.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::pin::Pin;
use std::time::Duration;

use axum::extract::connect_info::Connected;
use axum::serve::IncomingStream;
use openssl::pkey::PKey;
use openssl::ssl::{Ssl, SslAcceptor, SslMethod};
use openssl::x509::X509;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_openssl::SslStream;

const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(10);
const MOST_HANDSHAKES: usize = 1024;

/// What a node serves HTTPS with.
#[derive(Clone)]
pub struct Tls {
    acceptor: SslAcceptor,
    /// The SHA-256 of its certificate.
    pub(crate) fingerprint: String,
}

impl Tls {
    /// Both files are PEM. The first has the node's certificate, and then any intermediate ones.
    pub fn from_files(certificates: &Path, key: &Path) -> Result<Tls, String> {
        let read = |flag: &str, path: &Path| {
            std::fs::read(path).map_err(|error| format!("{flag} {}: {error}", path.display()))
        };
        let chain = X509::stack_from_pem(&read("--tls-cert", certificates)?).unwrap_or_default();
        let (own, intermediates) = chain.split_first().ok_or_else(|| {
            format!("--tls-cert {} holds no certificate in PEM", certificates.display())
        })?;
        // With no passphrase given, OpenSSL would ask for one on the terminal.
        let key =
            PKey::private_key_from_pem_passphrase(&read("--tls-key", key)?, b"").map_err(|_| {
                format!(
                    "--tls-key {} holds no private key in PEM, or one with a passphrase",
                    key.display()
                )
            })?;
        if !own.public_key().is_ok_and(|public| public.public_eq(&key)) {
            return Err("--tls-key is not the key of the first certificate in --tls-cert".into());
        }
        let build = || {
            let mut acceptor = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server())?;
            acceptor.set_certificate(own)?;
            acceptor.set_private_key(&key)?;
            intermediates.iter().try_for_each(|it| acceptor.add_extra_chain_cert(it.clone()))?;
            Ok(Tls {
                acceptor: acceptor.build(),
                fingerprint: brooklet_sandbox::sha256(&own.to_der()?),
            })
        };
        build().map_err(|error: openssl::error::ErrorStack| {
            format!("--tls-cert cannot be used: {error}")
        })
    }
}

pub(crate) trait Connection: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Connection for T {}

type Accepted = (Box<dyn Connection>, SocketAddr);

pub(crate) struct Listener {
    tcp: TcpListener,
    tls: Option<Tls>,
    /// They go on side by side, so that a client which stalls holds up no other.
    handshakes: JoinSet<io::Result<Accepted>>,
}

impl Listener {
    pub(crate) fn new(tcp: TcpListener, tls: Option<Tls>) -> Listener {
        Listener { tcp, tls, handshakes: JoinSet::new() }
    }
}

impl axum::serve::Listener for Listener {
    type Io = Box<dyn Connection>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> Accepted {
        loop {
            tokio::select! {
                (stream, address) = axum::serve::Listener::accept(&mut self.tcp), if self.handshakes.len() < MOST_HANDSHAKES => {
                    let Some(tls) = &self.tls else { return (Box::new(stream), address) };
                    self.handshakes.spawn(shake_hands(tls.acceptor.clone(), stream, address));
                }
                Some(Ok(handshake)) = self.handshakes.join_next() => match handshake {
                    Ok(accepted) => return accepted,
                    Err(error) => tracing::debug!("a TLS handshake failed: {error}"),
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.tcp.local_addr()
    }
}

async fn shake_hands(
    acceptor: SslAcceptor,
    plain: TcpStream,
    address: SocketAddr,
) -> io::Result<Accepted> {
    let mut stream = SslStream::new(Ssl::new(acceptor.context())?, plain)?;
    tokio::time::timeout(HANDSHAKE_PATIENCE, Pin::new(&mut stream).accept())
        .await?
        .map_err(io::Error::other)?;
    Ok((Box::new(stream), address))
}

/// Where a request came from.
#[derive(Clone, Copy)]
pub(crate) struct Remote(pub(crate) IpAddr);

impl Connected<IncomingStream<'_, Listener>> for Remote {
    fn connect_info(stream: IncomingStream<'_, Listener>) -> Remote {
        Remote(stream.remote_addr().ip().to_canonical())
    }
}
