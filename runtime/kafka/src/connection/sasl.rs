//! Signing in with SASL: PLAIN (RFC 4616), SCRAM (RFC 5802) and OAUTHBEARER (RFC 7628).
//!
//! The `rsasl` crate is not used: it gives its proof to a server that asks for a single iteration.

use std::collections::BTreeMap;
use std::io;

use openssl::base64::{decode_block, encode_block};
use openssl::hash::{MessageDigest, hash};
use openssl::pkey::PKey;
use openssl::sign::Signer;

use super::Tokens;
use crate::{Error, Result};

/// Kafka allows 4,096 to 16,384. Fewer would make the password easier to guess from a proof.
const ITERATIONS: std::ops::RangeInclusive<usize> = 4096..=1_000_000;

pub(crate) struct Sasl {
    pub(super) mechanism: String,
    /// For OAUTHBEARER.
    pub(crate) tokens: Option<Tokens>,
    /// For SCRAM.
    digest: Option<MessageDigest>,
    username: String,
    password: String,
}

impl Sasl {
    pub(crate) fn new(settings: &BTreeMap<String, String>) -> Result<Sasl> {
        let get = |name: &str| settings.get(name).cloned();
        let mechanism = get("sasl.mechanism").or(get("sasl.mechanisms")).unwrap_or_default();
        let digest = match &*mechanism {
            "PLAIN" | "OAUTHBEARER" => None,
            "SCRAM-SHA-256" => Some(MessageDigest::sha256()),
            "SCRAM-SHA-512" => Some(MessageDigest::sha512()),
            _ => {
                return Err(Error::Refused(
                    "\"sasl.mechanism\" must be PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER"
                        .into(),
                ));
            }
        };
        let [username, password] =
            ["sasl.username", "sasl.password"].map(|name| get(name).unwrap_or_default());
        let tokens = (mechanism == "OAUTHBEARER").then(|| Tokens::new(settings)).transpose()?;
        Ok(Sasl { mechanism, tokens, digest, username, password })
    }

    /// `exchange` sends a message to the broker, and gives its answer.
    pub(super) fn sign_in(
        &self,
        mut exchange: impl FnMut(String) -> io::Result<String>,
    ) -> io::Result<()> {
        if let Some(tokens) = &self.tokens {
            let pairs = tokens.extensions.iter().map(|(name, value)| format!("{name}={value}\x01"));
            let (token, extensions) = (tokens.current()?, String::from_iter(pairs));
            let complaint =
                exchange(format!("n,,\x01auth=Bearer {}\x01{extensions}\x01", token.value))?;
            let refusal = || format!("it refuses our token: {}", complaint.escape_debug());
            return match complaint.is_empty() {
                true => Ok(()),
                false => Err(io::Error::new(io::ErrorKind::PermissionDenied, refusal())),
            };
        }
        let Some(digest) = self.digest else {
            return exchange(format!("\0{}\0{}", self.username, self.password)).map(drop);
        };
        let mut nonce = [0; 24];
        openssl::rand::rand_bytes(&mut nonce)?;
        self.scram(digest, &encode_block(&nonce), exchange)
    }

    fn scram(
        &self,
        digest: MessageDigest,
        nonce: &str,
        mut exchange: impl FnMut(String) -> io::Result<String>,
    ) -> io::Result<()> {
        let sign = |key: &[u8], message: &str| {
            let key = PKey::hmac(key)?;
            Signer::new(digest, &key)?.sign_oneshot_to_vec(message.as_bytes())
        };
        let unsound = || io::Error::other("it does not prove that it knows the password");
        let opening =
            format!("n={},r={nonce}", self.username.replace('=', "=3D").replace(',', "=2C"));
        let challenge = exchange(format!("n,,{opening}"))?;
        let part = |name| challenge.split(',').find_map(|part| part.strip_prefix(name));
        let nonces = part("r=").filter(|both| both.starts_with(nonce)).ok_or_else(unsound)?;
        let iterations = part("i=").and_then(|count| count.parse().ok());
        let iterations =
            iterations.filter(|count| ITERATIONS.contains(count)).ok_or_else(unsound)?;
        let (salt, mut salted) =
            (decode_block(part("s=").ok_or_else(unsound)?)?, vec![0; digest.size()]);
        openssl::pkcs5::pbkdf2_hmac(
            self.password.as_bytes(),
            &salt,
            iterations,
            digest,
            &mut salted,
        )?;

        let response = format!("c=biws,r={nonces}");
        let (transcript, key) =
            (format!("{opening},{challenge},{response}"), sign(&salted, "Client Key")?);
        let signature = sign(&hash(digest, &key)?, &transcript)?;
        let proof: Vec<u8> = key.iter().zip(signature).map(|(one, other)| one ^ other).collect();
        let verdict = exchange(format!("{response},p={}", encode_block(&proof)))?;
        let expected = encode_block(&sign(&sign(&salted, "Server Key")?, &transcript)?);
        match verdict.split(',').next().and_then(|part| part.strip_prefix("v=")) {
            Some(signature) if signature == expected => Ok(()),
            _ => Err(unsound()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The example of RFC 7677, with the server's last word replaced by `verdict`.
    fn sign_in(iterations: u32, verdict: &str) -> (io::Result<()>, Vec<String>) {
        let nonces = "rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
        let challenge = format!("r={nonces},s=W22ZaJ0SNY7soEsUEjb6gQ==,i={iterations}");
        let (mut answers, mut sent) = ([challenge, verdict.into()].into_iter(), Vec::new());
        let (username, password) = ("user".into(), "pencil".into());
        let sasl =
            Sasl { mechanism: String::new(), tokens: None, digest: None, username, password };
        let outcome = sasl.scram(MessageDigest::sha256(), &nonces[..20], |message| {
            sent.push(message);
            Ok(answers.next().unwrap())
        });
        (outcome, sent)
    }

    #[test]
    fn scram_proves_the_password_and_demands_the_same() {
        let right = "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=";
        let (outcome, sent) = sign_in(4096, right);
        outcome.unwrap();
        assert!(sent[1].ends_with(",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="));
        assert!(sign_in(4096, "v=AAAA").0.is_err());
        assert_eq!(sign_in(1, right).1.len(), 1, "no proof is given for a cheap challenge");
    }
}
