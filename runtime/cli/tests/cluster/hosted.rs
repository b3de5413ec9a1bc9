//! Java's `client.properties` and OAuth, on the secured broker. It has a hosted service's topic policy.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use serde_json::json;

use crate::harness::{Services, an_hour_ago, brooklet, run, wait_for};
use crate::secured::{PIPELINE, TOKEN, wait_until_read, without_secrets};

const JAVA: &str = "org.apache.kafka.common.security";

/// An OAuth server whose tokens last six seconds. Gives its URL, and the count of its tokens.
fn token_server() -> (String, Arc<AtomicUsize>) {
    let (listener, issued) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<AtomicUsize>::default());
    let served = (format!("http://{}/token", listener.local_addr().unwrap()), issued.clone());
    std::thread::spawn(move || {
        for mut socket in listener.incoming().map_while(Result::ok) {
            let mut request = BufReader::new(&socket);
            let lines = (&mut request).lines().map_while(Result::ok);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            let mut form = [0; "grant_type=client_credentials".len()];
            request.read_exact(&mut form).unwrap();
            let credentials = format!("Basic {}", STANDARD.encode("app:oauth-secret"));
            if !head.iter().any(|line| line.ends_with(&credentials))
                || &form != b"grant_type=client_credentials"
            {
                write!(socket, "HTTP/1.0 401 Unauthorized\r\n\r\n").unwrap();
                continue;
            }
            let now = jiff::Timestamp::now().as_second();
            let parts =
                [json!({"alg": "none"}), json!({"sub": "brooklet", "iat": now, "exp": now + 6})];
            let [header, claims] = parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string()));
            let grant =
                json!({"access_token": format!("{header}.{claims}."), "expires_in": 6}).to_string();
            write!(socket, "HTTP/1.0 200 OK\r\nContent-Length: {}\r\n\r\n{grant}", grant.len())
                .unwrap();
            issued.fetch_add(1, Ordering::Relaxed);
        }
    });
    served
}

/// One pipeline goes on under each way of signing in.
pub(crate) fn a_pipeline_runs_on_files_as_providers_hand_them_out(
    services: &Services,
    database: &str,
) {
    let (authority, store) = (services.path("ca.pem"), services.path("trust.p12"));
    let mut keytool = Command::new("keytool");
    keytool.args([
        "-importcert",
        "-noprompt",
        "-storetype",
        "PKCS12",
        "-storepass",
        "store-secret",
    ]);
    run(keytool.args(["-file", &authority, "-keystore", &store]), "");
    let pem = std::fs::read_to_string(&authority).unwrap().trim().replace('\n', " \\\n  ");
    let common = format!(
        "# Required connection configs\r\nbootstrap.servers={}\r\nsecurity.protocol=SASL_SSL\r\n\
         client.dns.lookup=use_all_dns_ips\r\nsession.timeout.ms=45000\r\nacks=all\r\n",
        services.brokers
    );
    let (url, issued) = token_server();
    let files = [
        format!(
            "sasl.mechanism=PLAIN\nssl.truststore.type=PKCS12\nssl.truststore.location={store}\n\
             ssl.truststore.password=store-secret\nsasl.jaas.config={JAVA}.plain.PlainLoginModule \
             required username='brooklet' password='kafka-secret';"
        ),
        format!(
            "sasl.mechanism=OAUTHBEARER\nssl.truststore.type=PEM\nssl.truststore.certificates={pem}\n\
             sasl.oauthbearer.token.endpoint.url={url}\n\
             sasl.login.callback.handler.class={JAVA}.oauthbearer.OAuthBearerLoginCallbackHandler\n\
             sasl.jaas.config={JAVA}.oauthbearer.OAuthBearerLoginModule required \\\n  \
             clientId=\"app\" clientSecret=\"oauth-secret\";"
        ),
        format!(
            "sasl.mechanism=OAUTHBEARER\nssl.ca.location={authority}\nsasl.oauthbearer.token.command=\
             curl -s --noproxy '*' -u app:oauth-secret -d grant_type=client_credentials {url}"
        ),
    ];
    let (start, mut rounds) = (an_hour_ago(), 0);
    for (file, is_first) in files.iter().zip([true, false, false]) {
        let mut node = services.serve(&services.write(&format!("{common}{file}")), database);
        let url = node.wait_until_it_says("API are at ");
        if is_first {
            let pipeline = PIPELINE
                .replace("team.out", "team.hosted")
                .replace("\"1h\"", "\"1h\", start = \"latest\"");
            let deploy = ["deploy", &services.write(&pipeline), "--server", &url];
            run(brooklet(&deploy).env("BROOKLET_TOKEN", TOKEN), "");
        }
        // By the fourth token the first has expired.
        let enough = issued.load(Ordering::Relaxed) + if is_first { 0 } else { 4 };
        let round = || {
            let tokens = issued.load(Ordering::Relaxed);
            services.send(start, &[10 * rounds]);
            rounds += 1;
            wait_until_read(&url, 2 * rounds as u64);
            tokens
        };
        wait_for("tokens to expire", round, |tokens| *tokens >= enough);
        node.stop();
        let log = without_secrets(node.stderr());
        assert_eq!(log.lines().find(|line| line.contains("starting again")), None);
    }
    let results = services.kcat(&["-Ce", "-t", "team.hosted"], "");
    assert!(results.lines().all(|line| line.contains("\"count\":2")), "{results}");
    assert!((rounds - 2..rounds).contains(&(results.lines().count() as i64)), "{results}");
}
