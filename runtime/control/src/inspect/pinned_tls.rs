//! TLS to another node, which must have the very certificate that its heartbeat names.
//!
//! The catalog is what nodes trust already. So a certificate needs no authority that they know, and
//! need not name the address by which they reach each other.

use std::io::{self, Read, Write};

use openssl::hash::MessageDigest;
use openssl::ssl::{Ssl, SslContext, SslMethod, SslStream, SslVersion};
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, LazyBuffers, NextTimeout, Transport, TransportAdapter,
};

/// Holds the certificate's SHA-256.
#[derive(Debug)]
pub(super) struct PinnedTls(pub(super) String);

pub(super) struct Secured {
    stream: SslStream<TransportAdapter>,
    buffers: LazyBuffers,
}

impl<In: Transport> Connector<In> for PinnedTls {
    type Out = Secured;

    fn connect(
        &self,
        details: &ConnectionDetails,
        plain: Option<In>,
    ) -> Result<Option<Secured>, ureq::Error> {
        let Some(plain) = plain else { return Ok(None) };
        let mut plain = TransportAdapter::new(plain.boxed(), details.current_time.clone());
        plain.set_timeout(details.timeout);
        let buffers = LazyBuffers::new(
            details.config.input_buffer_size(),
            details.config.output_buffer_size(),
        );
        Ok(Some(Secured { stream: self.shake_hands(plain)?, buffers }))
    }
}

impl PinnedTls {
    fn shake_hands(&self, plain: TransportAdapter) -> io::Result<SslStream<TransportAdapter>> {
        let mut context = SslContext::builder(SslMethod::tls_client())?;
        context.set_min_proto_version(Some(SslVersion::TLS1_2))?;
        let mut stream = SslStream::new(Ssl::new(&context.build())?, plain)?;
        stream.connect().map_err(io::Error::other)?;
        let shown = stream
            .ssl()
            .peer_certificate()
            .map(|it| it.digest(MessageDigest::sha256()))
            .transpose()?;
        if shown.is_none_or(|digest| hex::encode(digest) != self.0) {
            return Err(io::Error::other(
                "its certificate is not the one that the node has registered",
            ));
        }
        Ok(stream)
    }
}

impl Transport for Secured {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), ureq::Error> {
        self.stream.get_mut().set_timeout(timeout);
        Ok(self.stream.write_all(&self.buffers.output()[..amount])?)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, ureq::Error> {
        self.stream.get_mut().set_timeout(timeout);
        let amount = self.stream.read(self.buffers.input_append_buf())?;
        self.buffers.input_appended(amount);
        Ok(amount > 0)
    }

    fn is_open(&mut self) -> bool {
        self.stream.get_mut().get_mut().is_open()
    }

    fn is_tls(&self) -> bool {
        true
    }
}

impl std::fmt::Debug for Secured {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Secured").finish_non_exhaustive()
    }
}
