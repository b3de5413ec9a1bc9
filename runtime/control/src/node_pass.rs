//! How a node shows another that it is of the same cluster, without sending a token.
//!
//! A pass is signed with the token that all nodes have. It holds for one question to one node, and
//! for a few minutes, so whoever overhears it learns no more than the answer told them.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

/// Of the `Authorization` header.
pub const SCHEME: &str = "Brooklet-Node ";
/// Either way, since nodes' clocks need not agree.
const LIFE_SECONDS: u64 = 300;

#[derive(Clone)]
pub struct NodePasses(Hmac<Sha256>);

impl NodePasses {
    pub fn new(token: &str) -> NodePasses {
        NodePasses(Hmac::new_from_slice(token.as_bytes()).expect("HMAC takes any key"))
    }

    fn signing(&self, node: &str, target: &str, time: i64) -> Hmac<Sha256> {
        self.0.clone().chain_update(format!("{SCHEME}{node} {time} {target}"))
    }

    /// For a GET of `target`, a path with its query, from the node with this id.
    pub(crate) fn issue(&self, node: &str, target: &str, now: i64) -> String {
        format!("{now}.{}", hex::encode(self.signing(node, target, now).finalize().into_bytes()))
    }

    pub fn accepts(&self, pass: &str, node: &str, target: &str, now: i64) -> bool {
        let parts = pass
            .split_once('.')
            .and_then(|(time, mac)| time.parse().ok().zip(hex::decode(mac).ok()));
        parts.is_some_and(|(time, signature)| {
            now.abs_diff(time) <= LIFE_SECONDS
                && self.signing(node, target, time).verify_slice(&signature).is_ok()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pass_holds_for_one_question_to_one_node_for_a_while() {
        let passes = NodePasses::new("token");
        let pass = passes.issue("b", "/state?key=a", 1000);
        assert!(passes.accepts(&pass, "b", "/state?key=a", 1300));
        assert!(!passes.accepts(&pass, "b", "/state?key=a", 1301));
        assert!(!passes.accepts(&pass.replacen("1000", "1001", 1), "b", "/state?key=a", 1301));
        assert!(!passes.accepts(&pass, "c", "/state?key=a", 1000));
        assert!(!passes.accepts(&pass, "b", "/state?key=b", 1000));
        assert!(!NodePasses::new("other").accepts(&pass, "b", "/state?key=a", 1000));
    }
}
