//! Finds what a person means by a name or by the start of an ID.

use std::sync::Arc;

use drover_model::access::Sight;
use drover_model::{AllocId, DeploymentId, EvalId, Name, Node, NodeId, Query};

use super::{Gateway, at_once};
use crate::error::{Error, Result};

/// As many digits as listings show. Fewer could be a slip of the hand.
const MIN_DIGITS_TO_CHANGE: usize = 8;
const MAX_CANDIDATES_NAMED: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Read { stale: bool },
    Change,
}

impl Purpose {
    pub const READ: Self = Self::Read { stale: false };

    fn is_stale(self) -> bool {
        self == Self::Read { stale: true }
    }
}

/// A whole ID is taken at its word, with no read. Whatever uses it finds out whether it exists.
impl Gateway {
    pub async fn find_alloc(&self, text: &str, purpose: Purpose) -> Result<AllocId> {
        if let Ok(id) = required("an allocation", text)?.parse() {
            return Ok(id);
        }
        let query = Query::Allocs { namespace: None, prefix: text.into() };
        let found = self.read_with(Sight::TO_ACT, query, at_once(purpose.is_stale()));
        let ids = found.await?.allocs.iter().map(|alloc| alloc.id.0).collect::<Vec<_>>();
        by_prefix("allocation", text, &ids, purpose).map(AllocId)
    }

    pub async fn find_eval(&self, text: &str, purpose: Purpose) -> Result<EvalId> {
        if let Ok(id) = required("an evaluation", text)?.parse() {
            return Ok(id);
        }
        let query = Query::Evals { namespace: None, prefix: text.into(), job: None, status: None };
        let found = self.read(query, at_once(purpose.is_stale())).await?;
        let ids = found.evals.iter().map(|eval| eval.id.0).collect::<Vec<_>>();
        by_prefix("evaluation", text, &ids, purpose).map(EvalId)
    }

    pub async fn find_deployment(&self, text: &str, purpose: Purpose) -> Result<DeploymentId> {
        if let Ok(id) = required("a deployment", text)?.parse() {
            return Ok(id);
        }
        let query = Query::Deployments { namespace: None, prefix: text.into() };
        let found = self.read_with(Sight::TO_ACT, query, at_once(purpose.is_stale()));
        let ids = found.await?.deployments.iter().map(|deployment| deployment.id.0).collect::<Vec<_>>();
        by_prefix("deployment", text, &ids, purpose).map(DeploymentId)
    }

    pub async fn find_node(&self, text: &str, purpose: Purpose) -> Result<NodeId> {
        if let Ok(id) = required("a node", text)?.parse() {
            return Ok(id);
        }
        // The ledger prefers IDs, and a name such as `db1` could start some other node's.
        let could_be_both = text.len() < MIN_DIGITS_TO_CHANGE && NodeId::with_prefix(text).is_some();
        let prefix = if could_be_both { Name::default() } else { text.into() };
        let found = self.read(Query::Nodes { prefix }, at_once(purpose.is_stale())).await?;
        choose_node(text, &found.nodes, purpose)
    }
}

fn required<'a>(what: &str, text: &'a str) -> Result<&'a str> {
    if text.is_empty() { Err(Error::invalid(format!("{what} must be named"))) } else { Ok(text) }
}

fn choose_node(text: &str, nodes: &[Arc<Node>], purpose: Purpose) -> Result<NodeId> {
    let ids = |keep: &dyn Fn(&Node) -> bool| -> Vec<_> {
        nodes.iter().filter(|node| keep(node)).map(|node| node.id().0).collect()
    };
    let named = ids(&|node| node.info.name == text);
    if !named.is_empty() {
        return the_only("node", text, &named).map(NodeId);
    }
    let range = NodeId::with_prefix(text);
    let started = ids(&|node| range.as_ref().is_some_and(|range| range.contains(&node.id())));
    by_prefix("node", text, &started, purpose).map(NodeId)
}

fn by_prefix(what: &str, text: &str, ids: &[uuid::Uuid], purpose: Purpose) -> Result<uuid::Uuid> {
    let id = the_only(what, text, ids)?;
    if purpose == Purpose::Change && text.replace('-', "").len() < MIN_DIGITS_TO_CHANGE {
        let advice = format!("give at least {MIN_DIGITS_TO_CHANGE} digits of its ID");
        return Err(Error::invalid(format!("{text:?} is the start of {what} {id}; to change it, {advice}")));
    }
    Ok(id)
}

fn the_only(what: &str, text: &str, ids: &[uuid::Uuid]) -> Result<uuid::Uuid> {
    match ids {
        [] => Err(Error::not_found(format_args!("{what} {text:?}"))),
        [id] => Ok(*id),
        _ => {
            let named: Vec<_> = ids.iter().take(MAX_CANDIDATES_NAMED).map(ToString::to_string).collect();
            let more = if ids.len() > named.len() { ", ..." } else { "" };
            Err(Error::invalid(format!("{text:?} could be any of {} {what}s: {}{more}", ids.len(), named.join(", "))))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sample;

    fn choose(text: &str, purpose: Purpose) -> Result<String, String> {
        let nodes = [(0xdb10_0000, "web"), (0x1111_0000, "db1"), (0x1112_0000, "twin"), (0x2222_0000, "twin")];
        let nodes = nodes.map(|(id, name)| Arc::new(sample::node(id, name)));
        choose_node(text, &nodes, purpose).map(|id| id.short()).map_err(|error| error.message)
    }

    #[test]
    fn a_name_wins_over_the_start_of_another_nodes_id() {
        assert_eq!(choose("db1", Purpose::Change).unwrap(), "11110000");
        assert_eq!(choose("db", Purpose::READ).unwrap(), "db100000");
    }

    #[test]
    fn a_change_needs_as_many_digits_as_listings_show() {
        assert!(choose("db", Purpose::Change).unwrap_err().ends_with("give at least 8 digits of its ID"));
        assert_eq!(choose("db100000", Purpose::Change).unwrap(), "db100000");
    }

    #[test]
    fn it_never_guesses() {
        assert!(choose("twin", Purpose::READ).unwrap_err().starts_with(r#""twin" could be any of 2 nodes: 11120000-"#));
        assert!(choose("111", Purpose::READ).unwrap_err().starts_with(r#""111" could be any of 2 nodes"#));
        assert_eq!(choose("we", Purpose::READ).unwrap_err(), r#"node "we" not found"#);
    }
}
