//! A disk that stalls for longer than the election timeout.

use std::fs;

use drover_integration::harness::{Drover, needs, until};

use crate::hostile::padded_job;
use crate::operations::STEADY;

#[test]
fn a_leader_keeps_its_term_while_a_new_file_of_its_log_is_synced() {
    let Some(strace) = needs::root().then(|| needs::program("strace")).flatten() else { return };
    let cluster = crate::cluster().replicas(3).nodes(0).env("DROVER_ELECTION_TIMEOUT", STEADY).start();
    let leader = cluster.leader();
    let (replica, log) = (cluster.api_of(&leader), cluster.data().join(&leader).join("log"));
    let term = replica.metric("drover_raft_term").unwrap();
    let mut stalling = Drover::new(strace).spawn(&[
        "--follow-forks",
        "--trace=fsync",
        "--inject=fsync:delay_enter=7s",
        &format!("--trace-path={}", log.display()),
        &format!("--attach={}", cluster.pid(&leader)),
    ]);
    stalling.until_said("attached");

    let mut jobs = (0..).map(|n| padded_job(&format!("large-{n}"), 900 << 10));
    until("the stall to be over", || {
        // One that waits out the stall on a busy machine may be told to try again.
        let answer = cluster.api.send("PUT", "/v1/jobs", jobs.next().unwrap());
        assert!([200, 503].contains(&answer.status), "{answer:?}");
        stalling.output().contains("DELAYED")
    });
    assert!(
        fs::read_dir(log).unwrap().flatten().filter(|file| file.path().extension() == Some("wal".as_ref())).count() > 1
    );
    assert_eq!((cluster.leader(), replica.metric("drover_raft_term")), (leader, Some(term)));
}
