//! The keys that a pipeline's state lies under, for taking over state of format 1.

use std::collections::BTreeSet;

use brooklet_json::Decimal;

use super::entry::{Entry, areas_of};
use super::keeper::AREA_BYTES;
use crate::plan::{Node, Operation, Plan};
use crate::state::space::{Area, Space};
use crate::state::{State, StateError};
use crate::wire::Reader;

type Key = Vec<u8>;

/// The record's key that a state entry of `node` is about, if it is about one.
fn key_of(node: &Node, name: &[u8], value: &[u8]) -> Option<Vec<u8>> {
    let is_ranking = matches!(node.operation, Operation::Latest { .. });
    let areas = if is_ranking { vec![Area::Row] } else { areas_of(node) };
    let space = Space::named(&node.name);
    let area = areas.into_iter().find(|area| name.starts_with(&space.area(*area)))?;
    Entry::read(node, area, Reader(&name[AREA_BYTES..]), value).ok()??.record.key
}

/// The keys of up to `limit` entries of a node from `from` on, and where the rest begin.
pub(crate) fn keys_held(
    node: &Node,
    from: &[u8],
    limit: usize,
    state: &mut dyn State,
) -> Result<(BTreeSet<Key>, Option<Key>), StateError> {
    let space = Space::named(&node.name).0.to_be_bytes();
    let (mut keys, mut seen, mut next) = (BTreeSet::new(), 0, None);
    state.scan(&[&space, from].concat(), &mut |name, value| {
        let Some(rest) = name.strip_prefix(&space) else { return false };
        if seen == limit {
            next = Some(rest.to_vec());
            return false;
        }
        keys.extend(key_of(node, name, value));
        seen += 1;
        true
    })?;
    Ok((keys, next))
}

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
