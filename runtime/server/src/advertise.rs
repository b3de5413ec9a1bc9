//! The address at which other nodes reach this one.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs, UdpSocket};

use axum::http::Uri;

/// A node that listens on every interface names the one that leads to its database or its brokers,
/// which is a network that all nodes share.
pub(crate) fn default_address(listening: SocketAddr, database: &str, brokers: &str) -> SocketAddr {
    if !listening.ip().is_unspecified() {
        return listening;
    }
    let services = service_addresses(database, brokers);
    let mut remote = (services.iter().flat_map(ToSocketAddrs::to_socket_addrs).flatten())
        .filter(|service| !service.ip().is_loopback());
    match remote.find_map(|service| interface_toward(service, listening.ip())) {
        Some(interface) => SocketAddr::new(interface, listening.port()),
        None => on_this_machine(listening),
    }
}

/// Where a client on the same machine reaches a listener.
pub(crate) fn on_this_machine(mut listening: SocketAddr) -> SocketAddr {
    match listening.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => listening.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => listening.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    listening
}

/// Each as `HOST:PORT`.
fn service_addresses(database: &str, brokers: &str) -> Vec<String> {
    let address = |url: &str, default_port| {
        let url: Uri = url.trim().parse().ok()?;
        Some(format!("{}:{}", url.host()?, url.port_u16().unwrap_or(default_port)))
    };
    let postgres = address(database, 5432).filter(|_| database.starts_with("postgres"));
    postgres.into_iter().chain(brokers.split(',').filter_map(|it| address(it, 9092))).collect()
}

/// Connecting a UDP socket sends nothing. It only makes the kernel choose a route.
fn interface_toward(service: SocketAddr, listening: IpAddr) -> Option<IpAddr> {
    let socket = UdpSocket::bind((listening, 0)).ok()?;
    socket.connect(service).ok()?;
    Some(socket.local_addr().ok()?.ip().to_canonical())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_database_is_tried_before_the_brokers() {
        let addresses = service_addresses("postgres://me:pass@db/name?a=b", "one:1, [::1]:2,three");
        assert_eq!(addresses, ["db:5432", "one:1", "[::1]:2", "three:9092"]);
        assert_eq!(service_addresses("sqlite://catalog.db", "SSL://one:1"), ["one:1"]);
    }

    #[test]
    fn services_on_this_machine_leave_only_loopback() {
        let default = |listening: &str| {
            let listening = listening.parse().unwrap();
            default_address(listening, "postgres://127.0.0.1/name", "[::1]:9092").to_string()
        };
        assert_eq!(default("0.0.0.0:7070"), "127.0.0.1:7070");
        assert_eq!(default("[::]:7070"), "[::1]:7070");
        assert_eq!(default("127.0.0.2:7070"), "127.0.0.2:7070");
    }

    #[test]
    fn the_kernel_names_the_interface() {
        let service = UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        assert_eq!(interface_toward(service, service.ip()), Some(service.ip()));
    }
}
