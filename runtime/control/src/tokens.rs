//! Making and revoking tokens with a scope.

use brooklet_catalog::{Scope, Token};
use brooklet_plan::Globs;
use brooklet_record::text::quote;
use brooklet_record::time::Span;

use crate::types::{CreatedToken, TokenDescription, TokenRequest, TokenScope, TokenState};
use crate::{Control, Error, ErrorKind};

/// Begins every scoped token, so that a node and a scanner for leaked secrets can tell one.
pub const PREFIX: &str = "brk_";
/// What the node's own tokens are recorded as, and a caller of a node that has none.
pub const ADMIN: &str = "admin";
pub const READER: &str = "reader";
pub const ANONYMOUS: &str = "anonymous";
const MOST_GLOBS: usize = 100;

fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

pub fn state_of(token: &Token) -> TokenState {
    match token {
        Token { revoked_at: Some(_), .. } => TokenState::Revoked,
        Token { expires_at: Some(end), .. } if *end <= now() => TokenState::Expired,
        _ => TokenState::Active,
    }
}

pub async fn create(
    control: &Control,
    name: &str,
    request: TokenRequest,
) -> Result<CreatedToken, Error> {
    let invalid = |detail: String| Error::new(ErrorKind::Invalid, detail);
    if [ADMIN, READER, ANONYMOUS].contains(&name) {
        return Err(invalid(format!(
            "{name:?} stands for the node's own callers; choose another name"
        )));
    }
    let life = request.expires.map(|text| text.parse::<Span>()).transpose();
    let life = life.map_err(|problem| invalid(format!("expires: {problem}")))?;
    let mut random = [0; 32];
    openssl::rand::rand_bytes(&mut random)
        .map_err(|error| Error::new(ErrorKind::Internal, error))?;
    let (secret, created_at) = (format!("{PREFIX}{}", hex::encode(random)), now());
    let token = Token {
        name: name.into(),
        sha256: brooklet_sandbox::sha256(secret.as_bytes()),
        scope: checked(request.scope).map_err(invalid)?,
        created_at,
        expires_at: life.map(|life| created_at + life.0),
        revoked_at: None,
    };
    if !control.catalog.create_token(&token).await? {
        let detail =
            format!("there is already a token {name:?}; revoke it first, or choose another name");
        return Err(Error::new(ErrorKind::Conflict, detail));
    }
    Ok(CreatedToken { token: secret, description: describe(token) })
}

fn checked(scope: TokenScope) -> Result<Scope, String> {
    let TokenScope { pipelines, topics, read_topics, secrets, read_only, status_only } = scope;
    if pipelines.is_empty() && topics.is_empty() && read_topics.is_empty() {
        return Err("it would allow nothing; give it pipelines or topics, as in risk-*".into());
    }
    if status_only && topics.len() + read_topics.len() + secrets.len() > 0 {
        return Err("a token for status only has pipelines, and neither topics nor secrets".into());
    }
    if let Some(wrong) = pipelines.iter().chain(&secrets).find(|it| it.contains('.')) {
        let wrong = quote(wrong.as_bytes());
        return Err(format!(
            "{wrong} matches nothing, since only a topic's name can have a dot; * alone stands for any text"
        ));
    }
    let globs = |globs: Vec<String>| {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"*._-".contains(&byte);
        match globs.iter().find(|it| !(1..=249).contains(&it.len()) || !it.bytes().all(is_allowed))
        {
            Some(wrong) => Err(format!(
                "{} is not a name in which * stands for any text",
                quote(wrong.as_bytes())
            )),
            None if globs.len() > MOST_GLOBS => {
                Err(format!("a list has more than {MOST_GLOBS} names; use *"))
            }
            None => Ok(Globs(globs)),
        }
    };
    Ok(Scope {
        pipelines: globs(pipelines)?,
        topics: globs(topics)?,
        read_topics: globs(read_topics)?,
        secrets: globs(secrets)?,
        read_only: read_only || status_only,
        status_only,
    })
}

pub async fn list(control: &Control) -> Result<Vec<TokenDescription>, Error> {
    Ok(control.catalog.tokens().await?.into_iter().map(describe).collect())
}

pub async fn revoke(control: &Control, name: &str) -> Result<(), Error> {
    control
        .catalog
        .revoke_token(name)
        .await?
        .then_some(())
        .ok_or_else(|| Error::not_found("token", name))
}

fn describe(token: Token) -> TokenDescription {
    let state = state_of(&token);
    let Token { name, scope, created_at, expires_at, .. } = token;
    let Scope { pipelines, topics, read_topics, secrets, read_only, status_only } = scope;
    let [pipelines, topics, read_topics, secrets] =
        [pipelines, topics, read_topics, secrets].map(|it| it.0);
    let scope = TokenScope { pipelines, topics, read_topics, secrets, read_only, status_only };
    TokenDescription { name, state, scope, created_at, expires_at }
}
