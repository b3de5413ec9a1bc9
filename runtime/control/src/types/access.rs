//! Tokens and the audit trail.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// In each name, `*` stands for any text.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TokenScope {
    pub pipelines: Vec<String>,
    /// To read and to write.
    pub topics: Vec<String>,
    pub read_topics: Vec<String>,
    pub secrets: Vec<String>,
    pub read_only: bool,
    /// It sees its pipelines' status and metrics, and no record.
    pub status_only: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TokenRequest {
    pub scope: TokenScope,
    /// How long it lasts, such as `90d`. Default: until it is revoked.
    #[serde(default)]
    pub expires: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TokenDescription {
    pub name: String,
    pub state: TokenState,
    pub scope: TokenScope,
    pub created_at: i64,
    pub expires_at: Option<i64>,
}

/// It is not `Debug`, because it holds the token.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct CreatedToken {
    /// It is given this once.
    pub token: String,
    #[serde(flatten)]
    pub description: TokenDescription,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum TokenState {
    Active,
    Expired,
    Revoked,
}

impl fmt::Display for TokenState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            TokenState::Active => "active",
            TokenState::Expired => "expired",
            TokenState::Revoked => "revoked",
        })
    }
}

/// Such as `pipelines risk-*; topics risk.*; read only`.
impl fmt::Display for TokenScope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let TokenScope { pipelines, topics, read_topics, secrets, read_only, status_only } = self;
        let lists = [
            ("pipelines", pipelines),
            ("topics", topics),
            ("reads", read_topics),
            ("secrets", secrets),
        ];
        let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
        let limit = status_only.then_some("status only").or(read_only.then_some("read only"));
        let parts = lists
            .map(|(word, names)| format!("{word} {}", names.join(", ")))
            .chain(limit.map(Into::into));
        f.write_str(&Vec::from_iter(parts).join("; "))
    }
}

/// A change that was asked for, and what came of it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AuditEntry {
    pub at: i64,
    /// A token's name. Null for a caller that showed none which is known.
    pub who: Option<String>,
    /// Where the request came from. Behind a proxy, that is the proxy.
    pub address: String,
    /// Such as `deploy` or `reset (force=true)`.
    pub action: String,
    /// `pipeline`, `module`, `topic`, `window` or `token`.
    pub kind: String,
    pub name: String,
    /// The answer's HTTP status. Null while it is under way, or if its node died meanwhile.
    pub status: Option<u16>,
    /// The revision or version that it left, or why it was refused.
    pub detail: String,
}

impl AuditEntry {
    pub fn outcome(&self) -> &'static str {
        match self.status {
            None => "unknown",
            Some(..400) => "done",
            Some(400..500) => "refused",
            Some(_) => "failed",
        }
    }
}
