//! Java's settings for signing in and for TLS, under librdkafka's names.

use openssl::pkcs12::Pkcs12;
use regex_lite::{Captures, Regex};

use super::properties::Settings;

const JKS_MAGIC: [u8; 4] = [0xFE, 0xED, 0xFE, 0xED];

pub(super) fn begins_own_setting(line: &str) -> bool {
    ["sasl.jaas.", "ssl.truststore.", "ssl.keystore.type", "ssl.keystore.key"]
        .iter()
        .any(|name| line.starts_with(name))
}

/// Returns what cannot be honoured.
pub(super) fn translate(settings: &mut Settings) -> Vec<String> {
    for (java, ours) in [
        ("client.credentials.client.id", "client.id"),
        ("client.credentials.client.secret", "client.secret"),
    ] {
        let value = settings.remove(&format!("sasl.oauthbearer.{java}"));
        settings.extend(value.map(|value| (format!("sasl.oauthbearer.{ours}"), value)));
    }
    for (java, ours) in [
        ("ssl.truststore.certificates", "ssl.ca.pem"),
        ("ssl.keystore.certificate.chain", "ssl.certificate.pem"),
        ("ssl.keystore.key", "ssl.key.pem"),
    ] {
        let value = settings.remove(java);
        settings.extend(value.map(|pem| (ours.into(), with_line_breaks(&pem))));
    }
    if let Some(check) = settings.get_mut("ssl.endpoint.identification.algorithm") {
        *check = if check.is_empty() { "none".into() } else { check.to_ascii_lowercase() };
    }
    let steps = [login, callback_handlers, trust_store, key_store];
    steps.iter().filter_map(|step| step(settings).err()).collect()
}

/// A PEM value is one long line in a properties file, and OpenSSL wants the lines back.
fn with_line_breaks(pem: &str) -> String {
    let block = pattern(r"\s*(-----BEGIN [A-Z0-9 ]+-----)([^-]*)(-----END [A-Z0-9 ]+-----)\s*");
    let broken = block.replace_all(pem, |parts: &Captures<'_>| {
        let body = Vec::from_iter(parts[2].chars().filter(|it| !it.is_whitespace()));
        let lines = Vec::from_iter(body.chunks(64).map(String::from_iter));
        format!("{}\n{}\n{}\n", &parts[1], lines.join("\n"), &parts[3])
    });
    broken.into()
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is a constant")
}

/// Reads `MODULE required name="value" …;`.
fn login(settings: &mut Settings) -> Result<(), String> {
    const OPTION: &str =
        r#"([\w.-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;"']+))"#;
    let Some(entry) = settings.remove("sasl.jaas.config") else { return Ok(()) };
    let whole = pattern(&format!(r"^([\w.]+)\s+[a-zA-Z]+((?:\s*{OPTION})*)\s*;?$"));
    let parts = whole.captures(&entry).ok_or(
        "\"sasl.jaas.config\" is malformed; write MODULE required name=\"value\" …; on one line, \
         or end each but the last with a backslash",
    )?;
    let module = parts[1].rsplit('.').next().unwrap_or_default();
    if !["PlainLoginModule", "ScramLoginModule", "OAuthBearerLoginModule"].contains(&module) {
        return Err(format!(
            "\"sasl.jaas.config\" names {module}, and only PLAIN, SCRAM and OAUTHBEARER are spoken; \
             for MSK's IAM use OAUTHBEARER with \"sasl.oauthbearer.token.command\""
        ));
    }
    let (mut extensions, mut unknown) = (Vec::new(), Vec::new());
    for option in pattern(OPTION).captures_iter(&parts[2]) {
        let written = (2..=4).find_map(|quoting| option.get(quoting)).map_or("", |it| it.as_str());
        let value = pattern(r"\\(.)").replace_all(written, "$1").into_owned();
        let name = match &option[1] {
            "username" => "sasl.username",
            "password" => "sasl.password",
            "clientId" => "sasl.oauthbearer.client.id",
            "clientSecret" => "sasl.oauthbearer.client.secret",
            "scope" => "sasl.oauthbearer.scope",
            "serviceName" => continue,
            other => {
                match other.strip_prefix("extension_") {
                    Some(extension) => extensions.push(format!("{extension}={value}")),
                    None => unknown.push(format!("{other:?}")),
                }
                continue;
            }
        };
        settings.insert(name.into(), value);
    }
    if !extensions.is_empty() {
        settings.insert("sasl.oauthbearer.extensions".into(), extensions.join(","));
    }
    match unknown.join(", ") {
        none if none.is_empty() => Ok(()),
        names => Err(format!("\"sasl.jaas.config\" has options that are not supported: {names}")),
    }
}

/// Kafka's own handler asks for a token by client credentials. A command can do what others do.
fn callback_handlers(settings: &mut Settings) -> Result<(), String> {
    let has_command = settings.contains_key("sasl.oauthbearer.token.command");
    let is_handler = |name: &String, _: &mut String| name.ends_with(".callback.handler.class");
    let mut handlers = Vec::from_iter(settings.extract_if(.., is_handler));
    handlers
        .retain(|(_, class)| !has_command && !class.ends_with(".OAuthBearerLoginCallbackHandler"));
    handlers.first().map_or(Ok(()), |(name, _)| {
        Err(format!(
            "{name:?} names a Java class, which cannot run here; have \
             \"sasl.oauthbearer.token.command\" print the token"
        ))
    })
}

/// A store's bytes, and whether they are PEM. Java too goes by these, whatever its type is said to be.
fn read_store(name: &str, path: &str) -> Result<(Vec<u8>, bool), String> {
    let bytes = std::fs::read(path).map_err(|error| format!("{name:?}: {path}: {error}"))?;
    if bytes.starts_with(&JKS_MAGIC) {
        return Err(format!(
            "{name:?} is a JKS store; make it PKCS#12 with `keytool -importkeystore -srckeystore \
             {path} -destkeystore store.p12 -deststoretype PKCS12`"
        ));
    }
    let is_pem = bytes.windows(10).any(|part| part == b"-----BEGIN");
    Ok((bytes, is_pem))
}

fn trust_store(settings: &mut Settings) -> Result<(), String> {
    let [_, password, path] = ["type", "password", "location"]
        .map(|part| settings.remove(&format!("ssl.truststore.{part}")));
    let Some(path) = path else { return Ok(()) };
    let (bytes, is_pem) = read_store("ssl.truststore.location", &path)?;
    if is_pem {
        settings.insert("ssl.ca.location".into(), path);
        return Ok(());
    }
    let as_pem = Pkcs12::from_der(&bytes).and_then(|store| {
        let store = store.parse2(&password.unwrap_or_default())?;
        let authorities = store.cert.into_iter().chain(store.ca.into_iter().flatten());
        authorities.map(|it| it.to_pem()).collect::<Result<Vec<_>, _>>()
    });
    let as_pem = as_pem.map_err(|error| {
        format!("\"ssl.truststore.location\" is no PKCS#12 store with that password: {error}")
    })?;
    settings.insert("ssl.ca.pem".into(), String::from_utf8_lossy(&as_pem.concat()).into());
    Ok(())
}

fn key_store(settings: &mut Settings) -> Result<(), String> {
    settings.remove("ssl.keystore.type");
    let Some(path) = settings.remove("ssl.keystore.location") else { return Ok(()) };
    let names = match read_store("ssl.keystore.location", &path)? {
        (_, true) => &["ssl.certificate.location", "ssl.key.location"][..],
        (_, false) => &["ssl.keystore.location"],
    };
    settings.extend(names.iter().map(|name| (name.to_string(), path.clone())));
    Ok(())
}
