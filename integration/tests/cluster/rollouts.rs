//! Deployments, with real checks and both APIs.

use drover_integration::harness::{Cluster, Job, needs, text, until_equal};
use serde_json::json;

use crate::cluster;

/// Its check passes only in a release whose name starts with `good`.
fn web(cluster: &Cluster, release: &str, update: &str) -> Job {
    let script = format!("touch local/{release:.4}\nbusybox httpd -f -p 127.0.0.1:$NOMAD_PORT_http -h local &\nstay");
    let group = format!(
        r#"update {{
             min_healthy_time = "50ms"
             auto_revert      = true
             {update}
           }}
           network {{
             port "http" {{}}
           }}
           service {{
             name        = "web"
             port        = "http"
             tags        = ["{release}"]
             canary_tags = ["canary"]
             check {{
               name     = "answers"
               type     = "http"
               path     = "/good"
               interval = "1s"
               timeout  = "30s"
             }}
           }}"#
    );
    cluster.journal.service("web", &script).count(2).in_group(&group)
}

fn until_tags(cluster: &Cluster, wanted: &[&str]) {
    let tags = || {
        let mut tags = Vec::from_iter(cluster.api.list("/v1/service/web").iter().map(|it| text(&it["Tags"][0])));
        tags.sort();
        tags
    };
    until_equal("the tags of web", tags, wanted);
}

#[test]
fn a_canary_waits_for_its_promotion_and_a_failed_release_is_reverted_with_its_reason() {
    if needs::program("busybox").is_none() {
        return;
    }
    let cluster = cluster().start();
    cluster.run(&web(&cluster, "good-1", "")).exited(0).said("2 of 2 healthy");
    cluster.run(&web(&cluster, "good-2", "canary = 1")).exited(0).said("drover deployment promote web");
    until_tags(&cluster, &["canary", "good-1", "good-1"]);
    cluster.cli().run(&["job", "promote", "web"]).exited(0).said("2 of 2 healthy");
    until_tags(&cluster, &["good-2", "good-2"]);
    cluster.cli().run(&["deployment", "fail", "web"]).refused("its status is successful");

    let manual = "health_check = \"manual\"\ncanary = 1";
    cluster.submit(&web(&cluster, "good-3", manual));
    until_tags(&cluster, &["canary", "good-2", "good-2"]);
    let id = text(&cluster.api.get("/v1/job/web/deployment")["ID"]);
    cluster.cli().run(&["deployment", "promote", &id[..8]]).refused("0 of 1 healthy canaries");
    let canary = cluster.api.list(&format!("/v1/deployment/allocations/{id}")).remove(0);
    // It has the name of the member beside it.
    cluster.cli().run(&["deployment", "judge", "web", "-healthy", &text(&canary["Name"])]).refused("could be");
    let judged = cluster
        .api
        .put(&format!("/v1/deployment/allocation-health/{id}"), &json!({"UnhealthyAllocationIDs": [canary["ID"]]}));
    assert_eq!(judged["RevertedJobVersion"], 1);
    until_equal("the revert", || text(&cluster.api.get("/v1/job/web/deployment")["Status"]), "successful");
    until_tags(&cluster, &["good-2", "good-2"]);

    let hasty = "healthy_deadline = \"12s\"\nprogress_deadline = \"0s\"";
    let reason = "1 of 1 unhealthy: check \"answers\"";
    cluster.run(&web(&cluster, "bad", hasty)).exited(1).said(reason).said("rolling back to version 3");
    until_tags(&cluster, &["good-2", "good-2"]);
    assert!(cluster.cli().ok(&["job", "status", "web"]).contains(reason));

    cluster.cli().run(&["job", "revert", "web", "0"]).exited(0);
    until_tags(&cluster, &["good-1", "good-1"]);
    cluster.api.put("/v1/job/web/stable", &json!({"JobVersion": 0, "Stable": false}));
    let versions = cluster.api.get("/v1/job/web/versions")["Versions"].clone();
    assert_eq!(
        [&versions[0]["Version"], &versions[0]["Stable"], &versions[6]["Stable"]],
        [&json!(6), &json!(true), &json!(false)]
    );
}

#[test]
fn a_job_that_is_in_two_namespaces_is_steered_only_in_one_that_is_named() {
    let cluster = cluster().nodes(0).start();
    let (cli, job) = (cluster.cli(), crate::hostile::job("web"));
    cluster.api.put("/v1/namespace/other", &json!({}));
    for namespace in ["default", "other"] {
        cluster.api.put(&format!("/v1/jobs?namespace={namespace}"), &job);
    }
    cli.run(&["deployment", "pause", "web", "-namespace=*"]).refused("several namespaces");
    cli.ok(&["deployment", "pause", "web", "-namespace=other"]);
    assert_eq!(cluster.api.get("/v1/job/web/deployment")["Status"], "running");
    // What a plan suggests must not land somewhere else either.
    let plan = cli.input(job).run(&["job", "plan", "-namespace=other", "-"]);
    plan.said("drover job run -namespace other -check-index");
}
