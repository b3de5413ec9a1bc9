//! How to reach a registry: from its URL, and from the settings that Confluent's clients take.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use brooklet_kafka::Settings;
use brooklet_kafka::neighbours::{self, BearerTokens};
use percent_encoding::percent_decode_str;
use ureq::tls::TlsConfig;
use url::Url;

const PREFIX: &str = "schema.registry.";
/// Settings of Confluent Cloud's, and the headers that they become.
const HEADERS: [(&str, &str); 2] = [
    ("bearer.auth.logical.cluster", "target-sr-cluster"),
    ("bearer.auth.identity.pool.id", "Confluent-Identity-Pool-Id"),
];

/// It holds passwords, and so cannot be printed.
pub struct Access {
    /// Of one registry's servers, with no user and no final slash.
    pub(crate) urls: Vec<String>,
    pub(crate) credentials: Credentials,
    pub(crate) headers: Vec<(&'static str, String)>,
    pub(crate) tls: TlsConfig,
}

pub(crate) enum Credentials {
    None,
    /// An `Authorization` header.
    Fixed(String),
    Issued(BearerTokens),
}

fn basic(user_info: &str) -> Credentials {
    Credentials::Fixed(format!("Basic {}", BASE64.encode(user_info)))
}

impl Access {
    /// Takes the registry's own out of Kafka's `settings`. `url` and `token` come before those. None
    /// if nothing names a registry.
    pub fn take(
        url: Option<&str>,
        token: Option<&str>,
        settings: &mut Settings,
    ) -> Result<Option<Access>, String> {
        let named = url.map(String::from).or(settings.get("schema.registry.url").cloned());
        let Some(named) = named.filter(|urls| !urls.trim().is_empty()) else { return Ok(None) };
        let is_own = |name: &String, _: &mut String| {
            [PREFIX, "basic.auth.", "bearer.auth."].iter().any(|start| name.starts_with(start))
        };
        let own = settings.extract_if(.., is_own);
        let mut own = Settings::from_iter(own.map(|(name, it)| (name.replacen(PREFIX, "", 1), it)));
        let (mut urls, mut user_info) = (Vec::new(), None);
        for text in named.split(',') {
            let (url, user) = without_user(text.trim())?;
            urls.push(url);
            user_info = user_info.or(user);
        }
        let tls =
            neighbours::https_config(own.extract_if(.., |it, _| it.starts_with("ssl.")).collect());
        let tls =
            tls.map_err(|it| format!("the settings {PREFIX}ssl.… cannot be honoured: {it}"))?;
        let credentials = match (token, user_info) {
            (Some(token), _) => Credentials::Fixed(format!("Bearer {}", token.trim())),
            (None, Some(user_info)) => basic(&user_info),
            (None, None) => credentials_in(&own, settings)?,
        };
        let headers =
            HEADERS.iter().filter_map(|(name, header)| Some((*header, own.remove(*name)?)));
        Ok(Some(Access { urls, credentials, headers: headers.collect(), tls }))
    }
}

/// The URL without its `USER:PASSWORD`, and that.
fn without_user(text: &str) -> Result<(String, Option<String>), String> {
    let is_plain = |url: &Url| {
        ["http", "https"].contains(&url.scheme()) && url.query().or(url.fragment()).is_none()
    };
    let url = Url::parse(text).ok().filter(is_plain).ok_or(
        "write the schema registry's URL as http://HOST:PORT or https://…, with any path after it; \
         in a password, / # ? and , must be %2F %23 %3F and %2C",
    )?;
    let [user, password] = [url.username(), url.password().unwrap_or_default()]
        .map(|part| percent_decode_str(part).decode_utf8_lossy());
    let bare =
        format!("{}{}", url.origin().ascii_serialization(), url.path().trim_end_matches('/'));
    Ok((bare, (!user.is_empty()).then(|| format!("{user}:{password}"))))
}

fn credentials_in(own: &Settings, of_kafka: &Settings) -> Result<Credentials, String> {
    let get = |name: &str| own.get(name).filter(|value| !value.is_empty());
    let source =
        |kind: &str| get(&format!("{kind}.auth.credentials.source")).map(|it| it.to_uppercase());
    let issued = |settings: &Settings| {
        BearerTokens::new(settings).map(Credentials::Issued).map_err(|_| {
            "the schema registry's OAuth needs \"bearer.auth.issuer.endpoint.url\", with a client's \
             id and secret"
                .to_owned()
        })
    };
    let inherited = || neighbours::translated(of_kafka.clone());
    match (source("bearer").as_deref(), source("basic").as_deref()) {
        (Some("OAUTHBEARER"), _) => {
            let names = [
                ("issuer.endpoint.url", "token.endpoint.url"),
                ("client.id", "client.id"),
                ("client.secret", "client.secret"),
                ("scope", "scope"),
            ];
            let renamed = names.iter().filter_map(|(own, kafka)| {
                Some((format!("sasl.oauthbearer.{kafka}"), get(&format!("bearer.auth.{own}"))?.clone()))
            });
            issued(&renamed.collect())
        }
        (Some("SASL_OAUTHBEARER_INHERIT"), _) => issued(&inherited()),
        (None, Some("SASL_INHERIT")) => {
            let settings = inherited();
            let login = settings.get("sasl.username").zip(settings.get("sasl.password"));
            let (user, password) = login.ok_or("SASL_INHERIT needs Kafka's own user and password")?;
            Ok(basic(&format!("{user}:{password}")))
        }
        (None | Some("STATIC_TOKEN"), None | Some("USER_INFO" | "URL")) => {
            let token = get("bearer.auth.token").map(|it| Credentials::Fixed(format!("Bearer {it}")));
            Ok(token.or(get("basic.auth.user.info").map(|it| basic(it))).unwrap_or(Credentials::None))
        }
        _ => Err("the schema registry's credentials.source must be USER_INFO, URL or SASL_INHERIT for \
                  basic.auth, and STATIC_TOKEN, OAUTHBEARER or SASL_OAUTHBEARER_INHERIT for bearer.auth"
            .into()),
    }
}
