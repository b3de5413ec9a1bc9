//! Handshakes with a server on loopback that demands a client's certificate.

use std::io::{Read, Write};
use std::net::TcpListener;

use openssl::asn1::Asn1Time;
use openssl::ec::{EcGroup, EcKey};
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::Private;
use openssl::ssl::SslAcceptor;
use openssl::symm::Cipher;
use openssl::x509::X509Name;

use super::*;

fn self_signed(name: &str) -> (X509, PKey<Private>) {
    let curve = EcGroup::from_curve_name(Nid::X9_62_PRIME256V1).unwrap();
    let key = PKey::from_ec_key(EcKey::generate(&curve).unwrap()).unwrap();
    let mut subject = X509Name::builder().unwrap();
    subject.append_entry_by_text("CN", name).unwrap();
    let (subject, mut certificate) = (subject.build(), X509::builder().unwrap());
    certificate.set_subject_name(&subject).unwrap();
    certificate.set_issuer_name(&subject).unwrap();
    certificate.set_not_before(&Asn1Time::from_unix(0).unwrap()).unwrap();
    certificate.set_not_after(&Asn1Time::days_from_now(1).unwrap()).unwrap();
    certificate.set_pubkey(&key).unwrap();
    certificate.sign(&key, MessageDigest::sha256()).unwrap();
    (certificate.build(), key)
}

#[test]
fn both_sides_are_checked_as_the_settings_say() {
    let ((broker, broker_key), (client, client_key)) = (self_signed("kafka"), self_signed("us"));
    let mut acceptor = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls()).unwrap();
    acceptor.set_certificate(&broker).unwrap();
    acceptor.set_private_key(&broker_key).unwrap();
    acceptor.cert_store_mut().add_cert(client.clone()).unwrap();
    acceptor.set_verify(SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT);
    let (acceptor, listener) = (acceptor.build(), TcpListener::bind("127.0.0.1:0").unwrap());
    let connects = |host: &str, settings: &[&[(&str, &str)]]| {
        let settings = settings.concat().into_iter().map(|(k, v)| (k.into(), v.into())).collect();
        let socket = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let greet = |mut stream: SslStream<_>| stream.write_all(b"!");
        std::thread::scope(|scope| {
            scope.spawn(|| acceptor.accept(listener.accept().unwrap().0).map(greet).is_ok());
            let secured = Tls::new(&settings).unwrap().secure(socket, host);
            secured.and_then(|mut stream| stream.read_exact(&mut [0])).is_ok()
        })
    };

    let text = |pem: Result<Vec<u8>, _>| String::from_utf8(pem.unwrap()).unwrap();
    let (broker_pem, client_pem) = (text(broker.to_pem()), text(client.to_pem()));
    let locked = text(client_key.private_key_to_pem_pkcs8_passphrase(Cipher::aes_128_cbc(), b"pw"));
    let trust = &[("ssl.ca.pem", &*broker_pem)][..];
    let identity = &[
        ("ssl.certificate.pem", &*client_pem),
        ("ssl.key.pem", &locked),
        ("ssl.key.password", "pw"),
    ][..];
    assert!(connects("kafka", &[trust, identity]));
    assert!(!connects("kafka", &[trust]), "the client has no certificate");
    assert!(!connects("kafka", &[identity]), "the broker is not trusted");
    assert!(connects("kafka", &[identity, &[("enable.ssl.certificate.verification", "false")]]));
    for host in ["other", "127.0.0.1"] {
        assert!(!connects(host, &[trust, identity]), "the broker has another name");
        let any_name = [("ssl.endpoint.identification.algorithm", "none")];
        assert!(connects(host, &[trust, identity, &any_name]));
    }

    let store = Pkcs12::builder().cert(&client).pkey(&client_key).build2("pw").unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, store.to_der().unwrap()).unwrap();
    let path = file.path().to_str().unwrap();
    let stored = [("ssl.keystore.location", path), ("ssl.keystore.password", "pw")];
    assert!(connects("kafka", &[trust, &stored]));
}
