//! The keys that a pipeline's state lies under, for taking over state of format 1.

use std::collections::BTreeSet;

use brooklet_json::Decimal;
use brooklet_plan::{Node, Plan};

use crate::state::entry::key_of;

/// Looks for keys such as `42.0`, whose state records would no longer reach once equal JSON is one
/// key.
pub struct KeyAudit(Vec<(String, Node)>);

impl KeyAudit {
    pub fn of(plan: &Plan) -> KeyAudit {
        let nodes = plan.nodes_keyed_by_fields();
        KeyAudit(nodes.map(|(stage, node)| (stage.to_owned(), node.clone())).collect())
    }

    /// The stages whose state it needs to see.
    pub fn stages(&self) -> BTreeSet<&str> {
        self.0.iter().map(|(stage, _)| stage.as_str()).collect()
    }

    /// A key does not say whether it was a string, so any that could be respelled counts.
    pub fn may_be_respelled(&self, stage: &str, name: &[u8], value: &[u8]) -> bool {
        let is_respelled = |part: &str| {
            let is_number = serde_json::from_str::<serde_json::Number>(part).is_ok();
            part.starts_with(['{', '['])
                || (is_number && Decimal::parse(part).is_some_and(|it| it.to_string() != part))
        };
        let mut nodes = self.0.iter().filter(|(of, _)| of == stage);
        let key = nodes.find_map(|(_, node)| key_of(node, name, value)).unwrap_or_default();
        String::from_utf8_lossy(&key).split(' ').any(is_respelled)
    }
}
