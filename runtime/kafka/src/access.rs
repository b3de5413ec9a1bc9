//! How to reach a cluster, from the same properties that librdkafka is given.

use std::collections::BTreeMap;
use std::fmt;

use crate::connection::{Sasl, Tls};
use crate::records::Compression;
use crate::{Error, Result};

const DEFAULT_PORT: u16 = 9092;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Address {
    pub(crate) host: String,
    pub(crate) port: u16,
}

impl Address {
    /// Reads `[PROTOCOL://]HOST[:PORT]`, with an IPv6 host in brackets if a port follows.
    fn parse(text: &str) -> Option<Address> {
        let text = text.split_once("://").map_or(text, |(_, rest)| rest);
        let has_port = |(host, _): &(&str, &str)| !host.contains(':') || host.ends_with(']');
        let (host, port) = match text.rsplit_once(':').filter(has_port) {
            Some((host, port)) => (host, port.parse().ok()?),
            None => (text, DEFAULT_PORT),
        };
        let host = host.trim_matches(['[', ']']);
        Some(Address { host: if host.is_empty() { "localhost" } else { host }.into(), port })
    }

    pub(crate) fn announced(host: &str, port: i32) -> Option<Address> {
        Some(Address { host: host.into(), port: port.try_into().ok()? })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.host.escape_debug(), self.port)
    }
}

/// It holds passwords, and so cannot be printed.
pub struct Access {
    pub(crate) bootstrap: Vec<Address>,
    pub(crate) client_id: String,
    pub(crate) tls: Option<Tls>,
    pub(crate) sasl: Option<Sasl>,
    pub(crate) compression: Compression,
    pub(crate) fetch_bytes: i32,
    pub(crate) partition_fetch_bytes: i32,
    /// It leads to the embedded broker, which needs allowances that no other may have.
    pub(crate) is_embedded: bool,
}

impl Access {
    /// Refuses a security setting that it would otherwise have to ignore.
    pub fn new(brokers: &str, settings: &BTreeMap<String, String>) -> Result<Access> {
        let get = |names: &[&str]| names.iter().find_map(|name| settings.get(*name));
        let wrong = |name: &str, wanted: &str| {
            Error::Refused(format!("the Kafka setting {name:?} is wrong: it must be {wanted}"))
        };
        let bytes = |names: &[&str], default| match get(names).map(|text| text.parse()) {
            None => Ok(default),
            Some(Ok(bytes @ 1..=0x0800_0000)) => Ok(bytes),
            Some(_) => Err(wrong(names[0], "a number of bytes up to 134217728")),
        };
        let protocol = get(&["security.protocol"]).map(|name| name.to_ascii_lowercase());
        let protocol = protocol.unwrap_or_default();
        let compression = get(&["compression.type", "compression.codec"]).map_or("lz4", |it| it);
        let brokers = get(&["bootstrap.servers", "metadata.broker.list"]).map_or(brokers, |it| it);
        let bootstrap = brokers.split([',', ' ']).filter(|one| !one.is_empty());
        Ok(Access {
            bootstrap: bootstrap.filter_map(Address::parse).collect(),
            client_id: get(&["client.id"]).map_or("brooklet", |id| id).into(),
            tls: protocol.ends_with("ssl").then(|| Tls::new(settings)).transpose()?,
            sasl: protocol.starts_with("sasl").then(|| Sasl::new(settings)).transpose()?,
            compression: Compression::named(compression)
                .ok_or_else(|| wrong("compression.type", "none, gzip, snappy, lz4 or zstd"))?,
            fetch_bytes: bytes(&["fetch.max.bytes"], 4 << 20)?,
            partition_fetch_bytes: bytes(
                &["max.partition.fetch.bytes", "fetch.message.max.bytes"],
                1 << 20,
            )?,
            is_embedded: false,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brokers_are_listed_as_librdkafka_lists_them() {
        let access = Access::new("a:1, SSL://b:2,c,[::1]:3,::1", &BTreeMap::new()).unwrap();
        let listed: Vec<_> = access.bootstrap.iter().map(|it| (&*it.host, it.port)).collect();
        assert_eq!(listed, [("a", 1), ("b", 2), ("c", 9092), ("::1", 3), ("::1", 9092)]);
    }

    #[test]
    fn a_setting_that_would_be_ignored_is_refused_by_name() {
        for (protocol, name, value) in [
            ("SSL", "ssl.crl.location", "revoked.pem"),
            ("SASL_PLAINTEXT", "sasl.mechanism", "GSSAPI"),
            ("PLAINTEXT", "compression.type", "brotli"),
            ("PLAINTEXT", "fetch.max.bytes", "134217729"),
        ] {
            let settings = [("security.protocol", protocol), (name, value)];
            let settings = settings.map(|(name, value)| (name.into(), value.into())).into();
            let refusal = Access::new("", &settings).err().unwrap().to_string();
            assert!(refusal.contains(name), "{refusal}");
        }
    }
}
