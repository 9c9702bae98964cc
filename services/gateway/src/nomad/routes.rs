//! Every route, with the query parameters that it honours.

use axum::response::Response;
use futures_util::future::BoxFuture;
use http::Method;
use percent_encoding::percent_decode_str;

use super::call::Call;
use super::{
    acl, allocations, cluster, deployments, exec, files, job_changes, job_reads, nodes, services, tasks, variables,
};
use crate::error::Result;

pub struct Route {
    pub verb: Verb,
    pub pattern: &'static str,
    /// Beside those that every route of its verb takes. `filter` brings paging with it.
    pub params: &'static [&'static str],
    pub handler: fn(Call) -> BoxFuture<'static, Result<Response>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Get,
    /// Or POST.
    Put,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Miss {
    Path,
    Method,
}

macro_rules! routes {
    ($($verb:ident $pattern:literal $($param:literal)* => $handler:path,)*) => {
        &[$(Route {
            verb: Verb::$verb,
            pattern: $pattern,
            params: &[$($param),*],
            handler: |call| Box::pin($handler(call)),
        }),*]
    };
}

static ROUTES: &[Route] = routes! {
    Put "/v1/jobs" => job_changes::register,
    Get "/v1/jobs" "prefix" "meta" "filter" => job_reads::list,
    Put "/v1/jobs/parse" => job_changes::parse,
    Put "/v1/validate/job" => job_changes::validate,
    Get "/v1/job/:id" => job_reads::get,
    Put "/v1/job/:id" => job_changes::register,
    Delete "/v1/job/:id" "purge" "no_shutdown_delay" "eval_priority" "global" => job_changes::stop,
    Get "/v1/job/:id/summary" => job_reads::summary,
    Get "/v1/job/:id/allocations" "all" "filter" => job_reads::allocations,
    Get "/v1/job/:id/evaluations" "filter" => job_reads::evaluations,
    Get "/v1/job/:id/versions" "diffs" => job_reads::versions,
    Get "/v1/job/:id/scale" => super::scaling::status,
    Get "/v1/job/:id/submission" "version" => job_reads::submission,
    Get "/v1/job/:id/deployment" => deployments::latest_of_job,
    Get "/v1/job/:id/deployments" "all" "filter" => deployments::of_job,
    Put "/v1/job/:id/revert" => job_changes::revert,
    Put "/v1/job/:id/stable" => job_changes::label,
    Put "/v1/job/:id/evaluate" => job_changes::evaluate,
    Put "/v1/job/:id/plan" => job_changes::plan,
    Put "/v1/job/:id/scale" => super::scaling::scale,
    Get "/v1/job/:id/restart" => super::restarts::latest,
    Put "/v1/job/:id/restart" => super::restarts::begin,
    Delete "/v1/job/:id/restart" => super::restarts::cancel,
    Put "/v1/job/:id/dispatch" "idempotency_token" => job_changes::dispatch,
    Put "/v1/job/:id/periodic/force" => job_changes::force_launch,
    Get "/v1/scaling/policies" "prefix" "job" "type" "filter" => super::scaling::policies,
    Get "/v1/scaling/policy/:id" => super::scaling::policy,
    Get "/v1/deployments" "prefix" "filter" => deployments::list,
    Get "/v1/deployment/:id" => deployments::get,
    Get "/v1/deployment/allocations/:id" "filter" => deployments::allocations,
    Put "/v1/deployment/promote/:id" => deployments::promote,
    Put "/v1/deployment/pause/:id" => deployments::pause,
    Put "/v1/deployment/fail/:id" => deployments::fail,
    Put "/v1/deployment/allocation-health/:id" => deployments::judge,

    Get "/v1/allocations" "prefix" "resources" "task_states" "filter" => allocations::list,
    Get "/v1/allocation/:id" => allocations::get,
    Put "/v1/allocation/:id/stop" "no_shutdown_delay" => allocations::stop,
    Get "/v1/client/fs/logs/:id" "task" "type" "follow" "offset" "origin" "plain" => files::logs,
    Get "/v1/client/fs/ls/:id" "path" => files::list,
    Get "/v1/client/fs/stat/:id" "path" => files::stat,
    Get "/v1/client/fs/cat/:id" "path" => files::read,
    Get "/v1/client/fs/readat/:id" "path" "offset" "limit" => files::read,
    Get "/v1/client/fs/stream/:id" "path" "offset" "origin" "follow" => files::stream,
    Get "/v1/client/allocation/:id/gc" => files::collect_of_alloc,
    Put "/v1/client/allocation/:id/gc" => files::collect_of_alloc,
    Get "/v1/client/gc" "node_id" => files::collect_of_node,
    Put "/v1/client/gc" "node_id" => files::collect_of_node,
    Put "/v1/client/allocation/:id/signal" => tasks::signal,
    Put "/v1/client/allocation/:id/restart" => tasks::restart,
    Get "/v1/client/allocation/:id/stats" "task" => tasks::alloc_usage,
    Get "/v1/client/stats" "node_id" => tasks::node_usage,
    Get "/v1/client/allocation/:id/exec" "task" "tty" "command" "action" => exec::in_alloc,
    Get "/v1/job/:id/action" "allocID" "group" "task" "tty" "command" "action" => exec::in_job,
    Get "/v1/job/:id/actions" => exec::actions,
    Get "/v1/job/:id/why" "logs" => super::diagnosis::why,
    Get "/v1/demand" => super::diagnosis::demand,
    Get "/v1/evaluations" "prefix" "job" "status" "filter" => allocations::list_evaluations,
    Delete "/v1/evaluations" => allocations::delete_evaluations,
    Get "/v1/evaluations/count" "prefix" "job" "status" "filter" => allocations::count_evaluations,
    Get "/v1/evaluation/:id" => allocations::get_evaluation,
    Get "/v1/evaluation/:id/allocations" "filter" => allocations::of_evaluation,

    Get "/v1/services" "filter" => services::list,
    Get "/v1/service/:id" "choose" "filter" => services::get,
    Delete "/v1/service/:id/:instance" => services::delete,
    Get "/v1/job/:id/services" "filter" => services::of_job,
    Get "/v1/allocation/:id/services" "filter" => services::of_allocation,
    Get "/v1/allocation/:id/checks" => services::checks,
    Get "/v1/client/allocation/:id/checks" => services::checks,

    Get "/v1/nodes" "prefix" "resources" "os" "filter" => nodes::list,
    Get "/v1/node/pools" "prefix" "filter" => super::pools::list,
    Put "/v1/node/pools" => super::pools::put,
    Get "/v1/node/pool/:id" => super::pools::get,
    Put "/v1/node/pool/:id" => super::pools::put,
    Delete "/v1/node/pool/:id" => super::pools::delete,
    Get "/v1/node/pool/:id/nodes" "resources" "os" "filter" => super::pools::nodes,
    Get "/v1/node/pool/:id/jobs" "meta" "filter" => super::pools::jobs,
    Get "/v1/node/:id" => nodes::get,
    Get "/v1/node/:id/allocations" "filter" => nodes::allocations,
    Put "/v1/node/:id/drain" => nodes::drain,
    Put "/v1/node/:id/eligibility" => nodes::set_eligibility,
    Put "/v1/node/:id/evaluate" => nodes::evaluate,
    Put "/v1/node/:id/purge" => nodes::purge,
    Get "/v1/client/metadata" "node_id" => super::node_meta::read,
    Put "/v1/client/metadata" "node_id" => super::node_meta::apply,

    Put "/v1/acl/bootstrap" => acl::bootstrap,
    Get "/v1/acl/tokens" "prefix" "filter" => acl::list_tokens,
    Put "/v1/acl/token" => acl::put_token,
    Get "/v1/acl/token/:id" => acl::get_token,
    Put "/v1/acl/token/:id" => acl::put_token,
    Delete "/v1/acl/token/:id" => acl::delete_token,
    Get "/v1/acl/policies" "prefix" "filter" => acl::list_policies,
    Get "/v1/acl/policy/:id" => acl::get_policy,
    Put "/v1/acl/policy/:id" => acl::put_policy,
    Delete "/v1/acl/policy/:id" => acl::delete_policy,

    Get "/v1/namespaces" "prefix" "filter" => cluster::list_namespaces,
    Get "/v1/namespace/:id" => cluster::get_namespace,
    Put "/v1/namespace" => cluster::put_namespace,
    Put "/v1/namespace/:id" => cluster::put_namespace,
    Delete "/v1/namespace/:id" => cluster::delete_namespace,
    Get "/v1/vars" "prefix" "filter" => variables::list,
    Get "/v1/var/*path" => variables::get,
    Put "/v1/var/*path" "cas" => variables::put,
    Delete "/v1/var/*path" "cas" => variables::delete,
    Put "/v1/search" "stale" => super::search::by_prefix,
    Put "/v1/search/fuzzy" "stale" => super::search::fuzzy,
    Get "/v1/event/stream" "topic" => super::events::stream,
    Get "/v1/status/leader" => cluster::leader,
    Get "/v1/status/peers" => cluster::peers,
    Get "/v1/operator/raft/configuration" => cluster::raft_configuration,
    Delete "/v1/operator/raft/peer" "id" "address" => super::upkeep::remove_peer,
    Put "/v1/operator/raft/transfer-leadership" "id" "address" => super::upkeep::transfer_leadership,
    Get "/v1/operator/scheduler/configuration" => super::scheduler_config::get,
    Put "/v1/operator/scheduler/configuration" "cas" => super::scheduler_config::put,
    Get "/v1/operator/snapshot" => super::upkeep::save_snapshot,
    Put "/v1/operator/snapshot" => super::upkeep::restore_snapshot,
    Get "/v1/agent/members" => cluster::members,
    Get "/v1/agent/self" => super::agent::describe,
    Get "/v1/agent/servers" => super::agent::servers,
    Get "/v1/agent/health" "type" => super::agent::health,
    Get "/v1/metrics" "format" => super::agent::metrics,
    Get "/v1/operator/autopilot/configuration" => super::agent::autopilot,
    Get "/v1/volumes" "type" "prefix" "node_id" "plugin_id" "filter" => super::absent::volumes,
    Get "/v1/plugins" "type" "prefix" "filter" => super::absent::plugins,
    Get "/v1/regions" => cluster::regions,
    Put "/v1/system/gc" => cluster::collect_garbage,
    Put "/v1/system/reconcile/summaries" => cluster::reconcile_summaries,
};

/// The method and the pattern of every route.
pub fn all() -> impl Iterator<Item = (&'static str, &'static str)> {
    let method = |verb| match verb {
        Verb::Get => "GET",
        Verb::Put => "PUT",
        Verb::Delete => "DELETE",
    };
    ROUTES.iter().map(move |route| (method(route.verb), route.pattern))
}

/// The parameters that the routes with this pattern honour, beside those of every route.
pub fn parameters(pattern: &str) -> impl Iterator<Item = &'static str> {
    ROUTES.iter().filter(move |route| route.pattern == pattern).flat_map(|route| route.params).copied()
}

/// The route, and what stands in the path for its `:id`.
pub fn find(method: &Method, path: &str) -> Result<(&'static Route, String), Miss> {
    let verb = match *method {
        Method::GET | Method::HEAD => Some(Verb::Get),
        Method::PUT | Method::POST => Some(Verb::Put),
        Method::DELETE => Some(Verb::Delete),
        _ => None,
    };
    let mut miss = Miss::Path;
    for route in ROUTES {
        let Some(id) = capture(route.pattern, path) else { continue };
        if Some(route.verb) == verb {
            return Ok((route, percent_decode_str(id).decode_utf8().map_err(|_| Miss::Path)?.into_owned()));
        }
        miss = Miss::Method;
    }
    Err(miss)
}

fn capture<'a>(pattern: &str, path: &'a str) -> Option<&'a str> {
    if let Some(before) = pattern.strip_suffix("*path") {
        return path.strip_prefix(before);
    }
    let Some((before, after)) = pattern.split_once(":id") else { return (pattern == path).then_some("") };
    if after == "/:instance" {
        return path.strip_prefix(before).filter(|both| both.contains('/'));
    }
    let id = path.strip_prefix(before)?.strip_suffix(after)?;
    // Clients escape a slash in an ID, but people paste a child's ID as it is.
    let is_one_id = match id.split_once('/') {
        None => !id.is_empty(),
        Some((_, child)) => !child.contains('/') && (child.starts_with("dispatch-") || child.starts_with("periodic-")),
    };
    is_one_id.then_some(id)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(method: Method, path: &str) -> Result<String, Miss> {
        find(&method, path).map(|(route, id)| format!("{} {id}", route.pattern))
    }

    #[test]
    fn a_slash_in_an_id_is_told_from_a_slash_in_the_path() {
        assert_eq!(found(Method::GET, "/v1/job/a/summary").unwrap(), "/v1/job/:id/summary a");
        assert_eq!(found(Method::GET, "/v1/job/a%2Fsummary").unwrap(), "/v1/job/:id a/summary");
        assert_eq!(found(Method::GET, "/v1/job/summary").unwrap(), "/v1/job/:id summary");
        assert_eq!(found(Method::GET, "/v1/job/a/periodic-17").unwrap(), "/v1/job/:id a/periodic-17");
        assert_eq!(found(Method::GET, "/v1/job/a/dispatch-1-f/summary").unwrap(), "/v1/job/:id/summary a/dispatch-1-f");
    }

    #[test]
    fn a_route_that_is_not_served_is_never_taken_for_a_job() {
        assert_eq!(found(Method::PUT, "/v1/job/a/rewind"), Err(Miss::Path));
        assert_eq!(found(Method::GET, "/v1/job/"), Err(Miss::Path));
        assert_eq!(found(Method::DELETE, "/v1/job/a/summary"), Err(Miss::Method));
        assert_eq!(found(Method::GET, "/v1/system/gc"), Err(Miss::Method));
    }

    #[test]
    fn post_is_put() {
        assert_eq!(find(&Method::POST, "/v1/jobs").unwrap().0.verb, Verb::Put);
    }
}
