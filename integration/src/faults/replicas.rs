//! What is asked of each replica itself, and what an operator does to replace one.

use std::fs;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use drover_model::Role;
use drover_proto::internal::SaveRequest;
use drover_proto::internal::state_service_client::StateServiceClient;
use drover_serve::{call, dial};

use super::http::{Ask, LONG_WAIT, Reply, any_gateway, runtime};
use super::network::Host;
use super::patiently;
use super::site::Site;

#[derive(Clone, Copy)]
pub struct Standing {
    pub term: u64,
    leads: bool,
    has_leader: bool,
}

pub fn standing(replica: Host, wait: Duration) -> Option<Standing> {
    let Reply::Answered { body, .. } = Ask::get("/metrics").send_to(replica.address(), wait) else { return None };
    let gauge = |name: &str| body.lines().find_map(|line| line.strip_prefix(name)?.parse::<u64>().ok());
    let (leads, has_leader) = (gauge("drover_raft_is_leader ")? == 1, gauge("drover_raft_has_leader ")? == 1);
    Some(Standing { term: gauge("drover_raft_term ")?, leads, has_leader })
}

impl Site<'_> {
    /// Of those that answer at once.
    pub fn leader(&self) -> Option<Host> {
        let with_standing = |replica| Some((standing(replica, Duration::from_millis(300))?, replica));
        let leaders = self.replicas().into_iter().filter_map(with_standing).filter(|(standing, _)| standing.leads);
        leaders.max_by_key(|(standing, _)| standing.term).map(|(_, replica)| replica)
    }

    /// The manual asks for this before a disk is replaced, and after: all vote, and no deposed leader lingers.
    fn until_in_accord(&self) -> Result<()> {
        patiently(|| {
            let mut terms = Vec::new();
            for replica in self.replicas() {
                let standing = standing(replica, LONG_WAIT).with_context(|| format!("{replica} does not answer"))?;
                ensure!(standing.has_leader, "{replica} knows of no leader");
                ensure!(!self.data(replica).join("catching-up").exists(), "{replica} does not catch up");
                terms.push(standing.term);
            }
            ensure!(terms.iter().all(|&term| term == terms[0]), "the replicas are in the terms {terms:?}");
            Ok(())
        })
    }

    fn wipe(&mut self, replica: Host) {
        self.kill(&[replica]);
        fs::remove_dir_all(self.data(replica)).unwrap();
    }

    /// Half of the time, the leader is killed in the middle of things.
    fn perhaps_upset(&mut self) {
        sleep(Duration::from_millis(fastrand::u64(..300)));
        if let Some(leader) = self.leader().filter(|_| fastrand::bool()) {
            self.kill(&[leader]);
            self.start(leader);
        }
    }

    /// It starts empty under its old name. That is allowed only while all the replicas are founders.
    pub fn lose_disk(&mut self, replica: Host) -> Result<()> {
        self.until_in_accord()?;
        self.wipe(replica);
        self.start(replica);
        self.perhaps_upset();
        self.until_in_accord()
    }

    /// It is removed, dead or alive, and an empty one is added.
    pub fn replace(&mut self, replica: Host) -> Result<()> {
        self.until_in_accord()?;
        if fastrand::bool() {
            self.kill(&[replica]);
        }
        let removal = Ask::delete(format!("/v1/operator/raft/peer?address={}", replica.address()));
        patiently(|| match removal.send_to(any_gateway(), LONG_WAIT) {
            Reply::Answered { status: 200 | 404, .. } => Ok(()),
            other => bail!("{replica} can't be removed: {other:?}"),
        })?;
        self.wipe(replica);
        self.joiners.insert(replica);
        self.start(replica);
        patiently(|| standing(replica, LONG_WAIT).with_context(|| format!("{replica} does not start")))?;

        let cli = self.drover.clone().env("DROVER_ADDR", format!("http://{}", any_gateway()));
        let add = || cli.spawn(&["operator", "raft", "add-peer", &format!("{replica}={}", replica.address())]);
        let mut adding = add();
        self.perhaps_upset();
        patiently(|| {
            ensure!(!adding.is_running(), "{replica} is not added: {}", adding.output());
            let outcome = adding.finish();
            if outcome.code != Some(0) {
                adding = add();
                bail!("{replica} can't be added: {}", outcome.stderr);
            }
            Ok(())
        })?;
        self.until_in_accord()
    }

    /// Copies every replica's directory aside, or puts those copies back. No cluster can survive the second.
    pub fn copy_disks(&mut self, back: bool) {
        let replicas = self.replicas();
        self.kill(&replicas);
        for replica in replicas {
            let (data, copy) = (self.data(replica), self.data(replica).with_extension("copy"));
            if back {
                fs::remove_dir_all(&data).and_then(|()| fs::rename(&copy, &data)).unwrap();
            } else {
                assert!(Command::new("cp").arg("-a").args([data, copy]).status().unwrap().success());
            }
            self.start(replica);
        }
    }

    /// Each replica hashes its own copy of the ledger. It fails unless all were at the same index.
    pub fn hashes(&self) -> Result<Vec<String>> {
        let save = async |replica: Host| {
            let mut client = StateServiceClient::new(dial(&replica.address().to_string(), Role::State)?);
            let mut pieces = client.save(call(Role::Gateway, SaveRequest { stale: true })).await?.into_inner();
            pieces.message().await?.context("it sent nothing")
        };
        let saved = self.replicas().into_iter().map(|replica| {
            let first = runtime().block_on(async { tokio::time::timeout(LONG_WAIT, save(replica)).await? });
            first.with_context(|| format!("{replica} saves no snapshot"))
        });
        let (indexes, hashes): (Vec<u64>, Vec<String>) =
            saved.map(|first| first.map(|it| (it.index, format!("{:x}", it.sha256)))).collect::<Result<_>>()?;
        ensure!(indexes.iter().all(|&index| index == indexes[0]), "the replicas are at the indexes {indexes:?}");
        Ok(hashes)
    }
}
