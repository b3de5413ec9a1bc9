//! TLS by OpenSSL, which librdkafka uses too, so that both trust the same brokers.

use std::collections::BTreeMap;
use std::net::TcpStream;
use std::path::Path;
use std::{fs, io};

use openssl::pkcs12::Pkcs12;
use openssl::pkey::{PKey, Private};
use openssl::ssl::{
    Ssl, SslContext, SslContextBuilder, SslMethod, SslMode, SslStream, SslVerifyMode, SslVersion,
};
use openssl::x509::X509;
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig, TlsProvider};

use crate::{Error, Result};

pub(crate) struct Tls {
    settings: BTreeMap<String, String>,
}

impl Tls {
    pub(crate) fn new(settings: &BTreeMap<String, String>) -> Result<Tls> {
        let tls = Tls { settings: settings.clone() };
        let wrong = |error| Error::Refused(format!("those for TLS are wrong: {error}"));
        tls.context().map_err(wrong)?;
        Ok(tls)
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.settings.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    fn is(&self, name: &str, values: &[&str]) -> bool {
        self.get(name).is_some_and(|set| values.iter().any(|value| set.eq_ignore_ascii_case(value)))
    }

    pub(super) fn secure(&self, socket: TcpStream, host: &str) -> io::Result<SslStream<TcpStream>> {
        // Made for each connection, so that renewed certificates are picked up.
        let context = self.context()?;
        let mut session = Ssl::new(&context)?;
        let checks_name = !self.is("ssl.endpoint.identification.algorithm", &["none"]);
        match host.parse() {
            Ok(address) if checks_name => session.param_mut().set_ip(address)?,
            Ok(_) => {}
            Err(_) => {
                session.set_hostname(host)?;
                if checks_name {
                    session.param_mut().set_host(host)?;
                }
            }
        }
        session.connect(socket).map_err(|error| io::Error::other(error.to_string()))
    }

    fn context(&self) -> io::Result<SslContext> {
        let mut context = SslContext::builder(SslMethod::tls_client())?;
        context.set_min_proto_version(Some(SslVersion::TLS1_2))?;
        context.set_mode(SslMode::AUTO_RETRY);
        let is_lax = self.is("enable.ssl.certificate.verification", &["false", "f", "0"]);
        context.set_verify(if is_lax { SslVerifyMode::NONE } else { SslVerifyMode::PEER });
        self.get("ssl.cipher.suites").map(|list| context.set_cipher_list(list)).transpose()?;
        self.get("ssl.curves.list").map(|list| context.set_groups_list(list)).transpose()?;
        self.get("ssl.sigalgs.list").map(|list| context.set_sigalgs_list(list)).transpose()?;
        self.trust(&mut context)?;
        self.identify(&mut context)?;
        Ok(context.build())
    }

    fn trust(&self, context: &mut SslContextBuilder) -> io::Result<()> {
        let inline = self.get("ssl.ca.pem");
        inline.map(|pem| add_authorities(context, pem.as_bytes())).transpose()?;
        Ok(match self.get("ssl.ca.location").filter(|path| *path != "probe").map(Path::new) {
            Some(folder) if folder.is_dir() => context.load_verify_locations(None, Some(folder)),
            Some(file) => return add_authorities(context, &read(file)?),
            None if inline.is_some() => Ok(()),
            None => context.set_default_verify_paths(),
        }?)
    }

    /// The same trust and identity, for a server of HTTP. Its name is always checked.
    pub(crate) fn for_https(&self) -> io::Result<TlsConfig> {
        let certificates = |all: Vec<X509>| {
            let der = all.iter().map(|it| Ok(Certificate::from_der(&it.to_der()?).to_owned()));
            der.collect::<io::Result<Vec<_>>>()
        };
        let authorities = self.pem("ssl.ca")?.map(|pem| X509::stack_from_pem(&pem)).transpose()?;
        let roots = authorities.map(certificates).transpose()?.map(RootCerts::from);
        let (chain, key) = self.identity()?;
        let key = key.map(|key| key.private_key_to_pem_pkcs8()).transpose()?;
        let key =
            key.map(|pem| PrivateKey::from_pem(&pem)).transpose().map_err(io::Error::other)?;
        let chain = certificates(chain)?;
        let config = TlsConfig::builder().provider(TlsProvider::NativeTls);
        let config = config.root_certs(roots.unwrap_or(RootCerts::PlatformVerifier));
        Ok(config.client_cert(key.map(|key| ClientCert::new_with_certs(&chain, key))).build())
    }

    /// What the setting `NAME.pem` holds, or the file at `NAME.location`.
    fn pem(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        match self.get(&format!("{name}.pem")) {
            Some(inline) => Ok(Some(inline.into())),
            None => self.get(&format!("{name}.location")).map(read).transpose(),
        }
    }

    fn identify(&self, context: &mut SslContextBuilder) -> io::Result<()> {
        let (chain, key) = self.identity()?;
        let mut chain = chain.into_iter();
        chain.next().map(|own| context.set_certificate(&own)).transpose()?;
        chain.try_for_each(|issuer| context.add_extra_chain_cert(issuer))?;
        key.map(|key| context.set_private_key(&key)).transpose()?;
        Ok(())
    }

    /// The client's own certificates and key, if it has them.
    fn identity(&self) -> io::Result<(Vec<X509>, Option<PKey<Private>>)> {
        let password = |name| self.get(name).unwrap_or_default();
        let mut chain = X509::stack_from_pem(&self.pem("ssl.certificate")?.unwrap_or_default())?;
        let unlock = |pem: Vec<u8>| {
            PKey::private_key_from_pem_passphrase(&pem, password("ssl.key.password").as_bytes())
        };
        let mut key = self.pem("ssl.key")?.map(unlock).transpose()?;
        if let Some(path) = self.get("ssl.keystore.location") {
            let store = Pkcs12::from_der(&read(path)?)?;
            let store = store.parse2(password("ssl.keystore.password"))?;
            chain = store.cert.into_iter().chain(store.ca.into_iter().flatten()).collect();
            key = store.pkey;
        }
        Ok((chain, key))
    }
}

fn add_authorities(context: &mut SslContextBuilder, pem: &[u8]) -> io::Result<()> {
    let authorities = X509::stack_from_pem(pem)?;
    if authorities.is_empty() {
        return Err(io::Error::other("the authorities hold no certificate in PEM"));
    }
    Ok(authorities.into_iter().try_for_each(|it| context.cert_store_mut().add_cert(it))?)
}

fn read(path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
    fs::read(&path)
        .map_err(|error| io::Error::other(format!("{}: {error}", path.as_ref().display())))
}

#[cfg(test)]
mod tests;
