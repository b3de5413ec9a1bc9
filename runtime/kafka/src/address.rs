//! Where a broker listens.

use std::fmt;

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

pub(crate) fn addresses(brokers: &str) -> Vec<Address> {
    brokers.split([',', ' ']).filter(|one| !one.is_empty()).filter_map(Address::parse).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brokers_are_listed_as_librdkafka_lists_them() {
        let addresses = addresses("a:1, SSL://b:2,c,[::1]:3,::1");
        let listed: Vec<_> = addresses.iter().map(|it| (&*it.host, it.port)).collect();
        assert_eq!(listed, [("a", 1), ("b", 2), ("c", 9092), ("::1", 3), ("::1", 9092)]);
    }
}
