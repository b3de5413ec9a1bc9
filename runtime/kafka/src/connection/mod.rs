//! One connection to one broker, with one request at a time.

mod oauth;
mod sasl;
mod tls;
mod versions;

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use bytes::Bytes;
use kafka_protocol::messages::{
    ApiVersionsRequest, RequestHeader, ResponseHeader, SaslAuthenticateRequest,
    SaslHandshakeRequest, TopicName,
};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, StrBytes};
use socket2::{SockRef, TcpKeepalive};

use crate::address::Address;
use crate::error::RequestError;
use crate::{Access, Error};

pub(crate) use self::oauth::{Token, Tokens};
pub(crate) use self::sasl::Sasl;
pub(crate) use self::tls::Tls;
pub(crate) use self::versions::Call;

/// Load balancers drop connections that are idle for some minutes, and tell neither end.
const KEEPALIVE: Duration = Duration::from_secs(30);
const LONGEST_IDLE: Duration = Duration::from_secs(180);
/// A broker that has greeted us is alive, and may have to ask another service about our credentials.
const LONGEST_SIGN_IN: Duration = Duration::from_secs(10);
const LARGEST_RESPONSE_BYTES: u32 = 256 << 20;

trait Stream: Read + Write + Send {}

impl<T: Read + Write + Send> Stream for T {}

/// After an error it must be dropped.
pub(crate) struct Connection {
    stream: Box<dyn Stream>,
    /// The socket under the stream.
    socket: TcpStream,
    client_id: StrBytes,
    /// What the broker speaks, by request.
    versions: BTreeMap<i16, RangeInclusive<i16>>,
    correlation: i32,
    /// The version of the request whose answer is owed.
    awaited: Option<i16>,
    answered_at: Instant,
    /// A broker closes a connection that is used after its credentials have expired.
    sign_in_again_at: Option<Instant>,
}

pub(crate) fn text(text: &str) -> StrBytes {
    StrBytes::from_string(text.into())
}

pub(crate) fn topic_name(name: &str) -> TopicName {
    TopicName(text(name))
}

pub(crate) fn unanswered(address: &Address, error: &io::Error) -> RequestError {
    let cause = match error.kind() {
        ErrorKind::WouldBlock | ErrorKind::TimedOut => "the request timed out".into(),
        ErrorKind::UnexpectedEof => "it closed the connection; if it demands TLS or SASL, set security.protocol with --kafka-config".into(),
        _ => error.to_string(),
    };
    let cause = format!("Kafka at {address} is not answering: {cause}");
    match error.kind() {
        // The same credentials would be refused again just now, though they may be let in later.
        ErrorKind::PermissionDenied => RequestError::Final(Error::Unavailable(cause)),
        _ => RequestError::Unanswered(cause),
    }
}

fn connect(Address { host, port }: &Address, limit: Duration) -> io::Result<TcpStream> {
    let mut failure = io::Error::other("its name has no address");
    for address in (host.as_str(), *port).to_socket_addrs()? {
        match TcpStream::connect_timeout(&address, limit) {
            Ok(socket) => return Ok(socket),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

impl Connection {
    /// A `limit`, here and below, is on the broker's silence.
    pub(crate) fn open(access: &Access, address: &Address, limit: Duration) -> io::Result<Self> {
        let socket = connect(address, limit)?;
        socket.set_nodelay(true)?;
        let keepalive = TcpKeepalive::new().with_time(KEEPALIVE).with_interval(KEEPALIVE / 3);
        SockRef::from(&socket).set_tcp_keepalive(&keepalive)?;
        socket.set_read_timeout(Some(limit))?;
        socket.set_write_timeout(Some(limit))?;
        let stream: Box<dyn Stream> = match &access.tls {
            Some(tls) => Box::new(tls.secure(socket.try_clone()?, &address.host)?),
            None => Box::new(socket.try_clone()?),
        };
        let mut connection = Connection {
            stream,
            socket,
            client_id: text(&access.client_id),
            versions: [(ApiVersionsRequest::KEY as i16, 0..=0)].into(),
            correlation: 0,
            awaited: None,
            answered_at: Instant::now(),
            sign_in_again_at: None,
        };
        let spoken = connection.call(&ApiVersionsRequest::default(), limit)?.api_keys;
        connection.versions =
            spoken.iter().map(|api| (api.api_key, api.min_version..=api.max_version)).collect();
        if let Some(sasl) = &access.sasl {
            connection.sign_in(sasl, LONGEST_SIGN_IN)?;
        }
        Ok(connection)
    }

    fn sign_in(&mut self, sasl: &Sasl, limit: Duration) -> io::Result<()> {
        let handshake = SaslHandshakeRequest::default().with_mechanism(text(&sasl.mechanism));
        if self.call(&handshake, limit)?.error_code != 0 {
            return Err(io::Error::other(format!("it does not offer {}", sasl.mechanism)));
        }
        sasl.sign_in(|message| {
            let request = SaslAuthenticateRequest::default().with_auth_bytes(message.into());
            let answer = self.call(&request, limit)?;
            if answer.error_code != 0 {
                let cause = answer.error_message.unwrap_or_default();
                let cause = format!("it refuses us: {}", cause.escape_debug());
                return Err(io::Error::new(ErrorKind::PermissionDenied, cause));
            }
            let lifetime = u64::try_from(answer.session_lifetime_ms).ok().filter(|ms| *ms > 0);
            let usable_for = lifetime.map(|ms| Duration::from_millis(ms / 10 * 8));
            self.sign_in_again_at = usable_for.and_then(|time| Instant::now().checked_add(time));
            Ok(String::from_utf8_lossy(&answer.auth_bytes).into_owned())
        })
    }

    /// Whether a new connection should take its place before the next request.
    pub(crate) fn is_worn_out(&self) -> bool {
        let now = Instant::now();
        let has_expired = self.sign_in_again_at.is_some_and(|at| now >= at);
        self.awaited.is_none() && (has_expired || now > self.answered_at + LONGEST_IDLE)
    }

    /// Whether the answer has begun to come, or the connection has ended.
    pub(crate) fn answers_within(&self, wait: Duration) -> io::Result<bool> {
        use ErrorKind::{Interrupted, TimedOut, WouldBlock};
        self.socket.set_read_timeout(Some(wait))?;
        match self.socket.peek(&mut [0]) {
            Err(error) if matches!(error.kind(), WouldBlock | TimedOut | Interrupted) => Ok(false),
            peeked => peeked.map(|_| true),
        }
    }

    /// Shutting it down ends a request that another thread is waiting for.
    pub(crate) fn socket(&self) -> io::Result<TcpStream> {
        self.socket.try_clone()
    }

    pub(crate) fn version_up_to<R: Call>(&self, highest: i16) -> io::Result<i16> {
        let theirs = self.versions.get(&(R::KEY as i16));
        let mut ours = R::SPOKEN.iter().copied().filter(|version| *version <= highest);
        ours.find(|version| theirs.is_some_and(|it| it.contains(version))).ok_or_else(|| {
            io::Error::other(format!(
                "it takes {:?} in none of the versions {:?}; Brooklet needs Kafka 2.5 or later",
                R::KEY,
                R::SPOKEN
            ))
        })
    }

    pub(crate) fn call<R: Call>(
        &mut self,
        request: &R,
        limit: Duration,
    ) -> io::Result<R::Response> {
        self.send(request, limit)?;
        self.receive::<R>(limit)
    }

    pub(crate) fn send<R: Call>(&mut self, request: &R, limit: Duration) -> io::Result<()> {
        self.send_as(self.version_up_to::<R>(i16::MAX)?, request, limit)
    }

    pub(crate) fn send_as<R: Call>(
        &mut self,
        version: i16,
        request: &R,
        limit: Duration,
    ) -> io::Result<()> {
        (self.correlation, self.awaited) = (self.correlation.wrapping_add(1), Some(version));
        let header = RequestHeader::default()
            .with_request_api_key(R::KEY as i16)
            .with_request_api_version(version)
            .with_correlation_id(self.correlation)
            .with_client_id(Some(self.client_id.clone()));
        let body_bytes = request.compute_size(version).map_err(io::Error::other)?;
        let mut frame = Vec::with_capacity(body_bytes + self.client_id.len() + 16);
        frame.extend([0; 4]);
        header.encode(&mut frame, R::header_version(version)).map_err(io::Error::other)?;
        request.encode(&mut frame, version).map_err(io::Error::other)?;
        let length = i32::try_from(frame.len() - 4).map_err(io::Error::other)?;
        frame[..4].copy_from_slice(&length.to_be_bytes());
        self.socket.set_write_timeout(Some(limit))?;
        self.stream.write_all(&frame)
    }

    /// The answer to the request that was sent last.
    pub(crate) fn receive<R: Call>(&mut self, limit: Duration) -> io::Result<R::Response> {
        let version = self.awaited.take().ok_or_else(|| io::Error::other("it was not asked"))?;
        self.socket.set_read_timeout(Some(limit))?;
        let mut length = [0; 4];
        self.stream.read_exact(&mut length)?;
        let length = u32::from_be_bytes(length);
        if length > LARGEST_RESPONSE_BYTES {
            return Err(io::Error::other(format!(
                "its answer has {length} bytes, past the limit of {LARGEST_RESPONSE_BYTES}; \
                 if it demands TLS, set security.protocol"
            )));
        }
        let mut frame = vec![0; length as usize];
        self.stream.read_exact(&mut frame)?;
        self.answered_at = Instant::now();
        let mut frame = Bytes::from(frame);
        let header = ResponseHeader::decode(&mut frame, R::Response::header_version(version));
        if header.map_err(io::Error::other)?.correlation_id != self.correlation {
            return Err(io::Error::other("it answered another request"));
        }
        R::Response::decode(&mut frame, version).map_err(io::Error::other)
    }
}
