//! The small languages of the model, and its encoding.

use std::sync::Arc;

use drover_fuzz::{mangle, run, texts};
use drover_model::codec::Wire;
use drover_model::job::{Constraint, Operator, Periodic, Schedule};
use drover_model::{
    AllocId, BatchSize, Check, Command, NodeId, NodeInfo, OperatorCommand, Role, Timestamp, VariableKey,
};

#[test]
fn cron_expressions() {
    let samples = [
        "*/15 0,12 L * *",
        "0 0 * January Saturday,SUNDAY",
        "0/10 1-5/2 * 15W jan-dec ? 2026-2030",
        "@daily",
        "30 2 * * 5#3 *",
        "0 0 * * 6-0",
        "0 0 LW * *",
        "0 0 * * 5L",
    ];
    let now = Timestamp::from_unix_seconds(1_800_000_000);
    texts(&samples, 1000, |cron| {
        let periodic =
            Periodic { crons: vec![cron.into()], time_zone: "America/New_York".into(), ..Periodic::default() };
        let Ok(schedule) = Schedule::new(&periodic) else { return false };
        if let Some(next) = schedule.next_after(now) {
            assert!(next > now);
            assert!(schedule.latest_until(next).is_none_or(|latest| latest <= next));
        }
        true
    });
}

#[test]
fn constraints() {
    use Operator::{Greater, Regexp, Semver, SetContains, Version};
    let samples =
        ["1.4.2 ~> 1.2, != 1.3.0-beta1", "v2.0.0-rc.1+b >= 2", "a,b ^(a|b)+\\w$", "10 ${meta.v}", "1e3 ${node.class}"];
    texts(&samples, 2000, |both| {
        let (had, wanted) = both.split_once(' ').unwrap_or((both, both));
        let node = NodeInfo { meta: [("v".into(), had.into())].into(), ..NodeInfo::bare(NodeId::MIN, "n".into()) };
        let holds = |operator| {
            let constraint = Constraint { attribute: "${meta.v}".into(), operator, value: wanted.into() };
            Check::compile(&constraint).is_ok_and(|check| check.holds(&node))
        };
        [Version, Semver, Regexp, SetContains, Greater].map(holds).contains(&true)
    });
}

#[test]
fn names_and_numbers() {
    let id = "0a1b2c3d-4e5f-4061-8273-8495a6b7c8d9";
    texts(&[id, "0a1b"], 3000, |text| AllocId::with_prefix(text).inspect(|ids| assert!(!ids.is_empty())).is_some());
    texts(&[&format!("node/{id}"), "gateway"], 3000, |text| text.parse::<Role>().is_ok());
    texts(&["3", "25%"], 3000, |text| text.parse::<BatchSize>().inspect(|size| assert!(size.of(10) <= 10)).is_ok());
    texts(&["nomad/jobs/web/g/t", "a-b_c~d"], 3000, |text| VariableKey::check_path(text).is_ok());
}

#[test]
fn encoded_commands() {
    let document = drover_jobspec::read("job", drover_jobspec::EXAMPLE.as_bytes(), &Default::default()).unwrap();
    let job = Arc::new(document.decode(&Default::default()).unwrap());
    let samples = [
        OperatorCommand::RegisterJob { job, expect: None, terms: Default::default() },
        OperatorCommand::PurgeNode(NodeId::MAX),
    ];
    let samples = samples.map(|command| Command::from(command).encode());
    let is_read =
        |bytes: &Vec<u8>| Command::decode(bytes).inspect(|read| _ = Command::decode(&read.encode()).unwrap()).is_ok();
    run(5000, |rng| mangle(rng, &samples), is_read);
}
