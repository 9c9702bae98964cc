//! What a node says it is and has decides what runs there: its pool, class, meta, cores and devices.

use std::fs;

use drover_integration::harness::{Run, until};
use serde_json::json;

use crate::cluster;

/// The line of one of the process's files in `/proc` that starts with `name`, less that.
fn proc_entry(run: &Run, file: &str, name: &str) -> String {
    let text = fs::read_to_string(format!("/proc/{}/{file}", run.pid)).unwrap();
    text.split(['\0', '\n']).find_map(|line| line.strip_prefix(name)).unwrap().trim().to_owned()
}

#[test]
fn work_goes_by_pool_class_and_meta_that_outlasts_the_client() {
    let cluster = cluster().nodes(2).client_flag("node-2:node-pool=gpu").client_flag("node-class=big").start();
    let job = |id, pool: &str| {
        let rule = |name, value| format!("constraint {{\n attribute = \"${{{name}}}\"\n value = \"{value}\"\n}}");
        let job = cluster.journal.service(id, "stay").in_job(&format!("node_pool = {pool:?}"));
        job.in_job(&rule("node.class", "big")).in_job(&rule("meta.rack", "r7"))
    };
    cluster.run(&job("lost", "tpu")).refused("node pool \"tpu\" not found");
    cluster.run(&job("train", "gpu")).exited(2).said("node_pool \"gpu\" rules out 1 of 2 nodes");
    for node in ["node-1", "node-2"] {
        cluster.cli().ok(&["node", "meta", "apply", "-node-id", node, "rack=r7"]);
    }
    let [run] = cluster.journal.until_live("train");
    assert_eq!(cluster.node_of(&run), "node-2");
    cluster.cli().run(&["node", "pool", "jobs", "gpu"]).exited(0).said("train");
    cluster.cli().run(&["node", "pool", "delete", "gpu"]).refused("node node-2 is in it");

    cluster.kill("node-2");
    let read = || cluster.api.send("GET", "/v1/client/metadata?node_id=node-2", "");
    until("the node to be back", || read().status == 200);
    assert_eq!(read().json()["Dynamic"], json!({ "rack": "r7" }));
    let unset = json!({ "NodeID": "node-2", "Meta": { "rack": null } });
    assert_eq!(cluster.api.put("/v1/client/metadata", &unset)["Meta"], json!({}));
}

#[test]
fn a_task_is_given_its_own_core_and_devices_and_hands_them_on() {
    let cluster = cluster().client_flag("device=acme/gpu/one,ids=a+b+c,attr.memory=4096 MiB").start();
    let run = |id, cpu: &str| {
        let rule = "constraint {\n attribute = \"${device.attr.memory}\"\n operator = \">\"\n value = \"2 GiB\"\n}";
        let asks = format!("{cpu}\ndevice \"gpu\" {{\n count = 2\n {rule}\n}}");
        let file = cluster.journal.batch(id, "stay").to_string().replace("cpu    = 10", &asks);
        cluster.cli().input(file).run(&["job", "run", "-"])
    };
    run("holder", "cores = 1").exited(0);
    run("waiter", "cpu = 10").exited(2).said("needs 2 of device \"gpu\"");

    let [holder] = cluster.journal.until_live("holder");
    let core = proc_entry(&holder, "environ", "NOMAD_CPU_CORES=");
    assert_eq!(proc_entry(&holder, "status", "Cpus_allowed_list:"), core);
    let given = &cluster.alloc(&holder)["AllocatedResources"]["Tasks"]["main"];
    assert_eq!(given["Cpu"]["ReservedCores"].to_string(), format!("[{core}]"));
    assert_eq!(given["Devices"][0]["DeviceIDs"], json!(["a", "b"]));

    holder.exit(0);
    let [waiter] = cluster.journal.until_live("waiter");
    assert_eq!(proc_entry(&waiter, "environ", "NOMAD_DEVICE_GPU="), "a,b");
}

/// Regular expressions make the leader try a plan's rules, and a preview's, away from the ledger.
#[test]
fn rules_that_are_costly_to_try_place_and_preview_as_any_others_do() {
    let cluster = crate::cluster().nodes(2).start();
    let mut job = crate::hostile::job("picky");
    let rule =
        |n| json!({ "LTarget": "${node.unique.name}", "Operand": "regexp", "RTarget": format!("^(node-2|x{n})$") });
    job["Job"]["Constraints"] = (0..12).map(rule).collect();
    (job["Job"]["Type"], job["Job"]["TaskGroups"][0]["Scaling"]) = ("sysbatch".into(), json!(null));
    let plan = cluster.api.put("/v1/job/picky/plan", &job);
    assert_eq!(plan["Annotations"]["DesiredTGUpdates"]["work"]["Place"], 1);
    cluster.api.put("/v1/jobs", &job);
    cluster.until_statuses("picky", &["complete"]);
    assert_eq!(cluster.allocs("picky")[0]["NodeName"], "node-2");
}
