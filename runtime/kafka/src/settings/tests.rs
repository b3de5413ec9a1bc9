use super::*;
use crate::Cluster;

fn translated(file: &str) -> (Settings, Vec<String>, Vec<String>) {
    translate(parse_properties(file).unwrap())
}

#[test]
fn librdkafkas_values_keep_their_backslashes_and_signs() {
    let settings = parse_properties("# TLS\r\n\r\n sasl.password = a\\n=b#c\\ \r\nempty=").unwrap();
    let expected = [("sasl.password", "a\\n=b#c\\"), ("empty", "")];
    assert_eq!(settings, expected.map(|(name, value)| (name.into(), value.into())).into());
    assert_eq!(parse_properties("a=1\n\nsecret"), Err(3));
    assert_eq!(parse_properties("=1"), Err(1));
}

#[test]
fn a_providers_file_signs_in_as_it_would_for_java() {
    let (settings, unused, problems) = translated(
        "\u{feff}bootstrap.servers=a\\:9092\r\nsecurity.protocol : SASL_SSL\r\n\
         sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \\\r\n  \
           username='$Connection;String' \\\r\n  password=\"a=\\\\\"b\\\\\" é;\" ;\r\n\
         sasl.mechanism=PLAIN \r\nclient.dns.lookup=use_all_dns_ips\r\nsession.timeout.ms=45000\r\n\
         acks=all\r\nschema.registry.url=https://r\r\nssl.endpoint.identification.algorithm=\r\n",
    );
    assert_eq!((unused, problems), (vec!["acks".into(), "schema.registry.url".into()], vec![]));
    for (name, value) in [
        ("bootstrap.servers", "a:9092"),
        ("sasl.mechanism", "PLAIN"),
        ("sasl.username", "$Connection;String"),
        ("sasl.password", "a=\"b\" é;"),
        ("session.timeout.ms", "45000"),
        ("ssl.endpoint.identification.algorithm", "none"),
    ] {
        assert_eq!(settings[name], value);
    }
}

#[test]
fn oauth_is_read_from_the_login_modules_options() {
    let (settings, _, problems) = translated(
        "sasl.login.callback.handler.class=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler\n\
         sasl.jaas.config=x.OAuthBearerLoginModule required clientId='i' scope='a b' clientSecret='s' \
         extension_logicalCluster='c' extension_identityPoolId='p';",
    );
    assert!(problems.is_empty(), "{problems:?}");
    let values = Vec::from_iter(settings.values().map(String::as_str));
    assert_eq!(values, ["i", "s", "logicalCluster=c,identityPoolId=p", "a b"]);
}

#[test]
fn all_that_cannot_be_honoured_is_named_at_once_and_no_secret_is() {
    let folder = tempfile::tempdir().unwrap();
    let store = folder.path().join("trust.jks");
    std::fs::write(&store, b"\xFE\xED\xFE\xED\0\0\0\x02").unwrap();
    let file = format!(
        "security.protocol=SASL_SSL\nsasl.mechanism=AWS_MSK_IAM\nsecuirty.providers=a-secret\n\
         sasl.jaas.config=software.amazon.msk.auth.iam.IAMLoginModule required;\n\
         sasl.client.callback.handler.class=x.IAMClientCallbackHandler\nssl.crl.location=r.pem\n\
         ssl.truststore.location={}\nfetch.max.bytes=134217729\ncompression.type=b-secret\n\
         Stray-secret\n",
        store.display()
    );
    let refusal =
        Cluster::connect("a:1", parse_properties(&file).unwrap()).err().unwrap().to_string();
    for words in [
        "sasl.mechanism",
        "secuirty.providers",
        "IAMLoginModule",
        "sasl.client.callback.handler.class",
        "ssl.crl.location",
        "keytool -importkeystore",
        "fetch.max.bytes",
        "compression.type",
        "no setting's name",
    ] {
        assert!(refusal.contains(words), "{words} is not in {refusal}");
    }
    assert!(!refusal.contains("-secret"), "{refusal}");
}

#[test]
fn a_streams_applications_file_is_taken_and_a_number_with_a_unit_is_not() {
    let file = "client.id: me\nnum.stream.threads : 4\nproducer.acks=all\nsession.timeout.ms=45s";
    let (settings, unused, problems) = translated(file);
    assert_eq!(settings, [("client.id".into(), "me".into())].into());
    assert_eq!(unused, ["num.stream.threads", "producer.acks"]);
    assert_eq!(problems, ["\"session.timeout.ms\" must be a whole number, with no unit"]);
}
