//! Listings, read to their last page.

use anyhow::Result;
use drover_proto::v1::{
    self, AclPolicy, AclToken, Allocation, Deployment, Evaluation, Job, JobVersion, JoinToken, Namespace, Node,
    NodePool, Service, ServiceListing, Variable,
};

use super::{
    Acls, Allocations, Catalogue, Deployments, Evaluations, Jobs, JoinTokens, Namespaces, NodePools, Nodes, Session,
    Variables,
};

macro_rules! listings {
    ($($service:ident::$method:ident($request:ident) -> $field:ident: $item:ident;)*) => {
        impl Session {$(
            pub async fn $method(&self, mut request: v1::$request) -> Result<Vec<$item>> {
                let mut items = Vec::new();
                loop {
                    let page = self.call($service::$method, request.clone()).await?;
                    items.extend(page.$field);
                    if page.next_page_token.is_empty() {
                        return Ok(items);
                    }
                    request.page_token = page.next_page_token;
                }
            }
        )*}
    };
}

listings! {
    Acls::list_acl_policies(ListAclPoliciesRequest) -> policies: AclPolicy;
    Acls::list_acl_tokens(ListAclTokensRequest) -> tokens: AclToken;
    Allocations::list_allocations(ListAllocationsRequest) -> allocations: Allocation;
    Catalogue::list_service_instances(ListServiceInstancesRequest) -> listings: ServiceListing;
    Catalogue::list_services(ListServicesRequest) -> services: Service;
    Deployments::list_deployments(ListDeploymentsRequest) -> deployments: Deployment;
    Evaluations::list_evaluations(ListEvaluationsRequest) -> evaluations: Evaluation;
    Jobs::list_jobs(ListJobsRequest) -> jobs: Job;
    Jobs::list_job_versions(ListJobVersionsRequest) -> versions: JobVersion;
    JoinTokens::list_join_tokens(ListJoinTokensRequest) -> tokens: JoinToken;
    Namespaces::list_namespaces(ListNamespacesRequest) -> namespaces: Namespace;
    NodePools::list_node_pools(ListNodePoolsRequest) -> node_pools: NodePool;
    Nodes::list_nodes(ListNodesRequest) -> nodes: Node;
    Variables::list_variables(ListVariablesRequest) -> variables: Variable;
}
