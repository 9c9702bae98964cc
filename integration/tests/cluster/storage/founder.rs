//! A replica that founded its cluster alone, and loses its disk after others were added.

use std::fs;

use drover_link::Rearrangement;
use rustix::process::Signal;

use super::disk::Image;
use super::rig::{Rig, data_dir, kill, refusal};

#[test]
fn an_emptied_founder_rejoins_its_cluster_or_gives_up_one_that_it_founded_unawares() {
    let (rig, others, root) = (Rig::new(), [Rig::new(), Rig::new()], Image::default().write());
    let data = root.path().join("state-1");
    let mut founder = rig.start("state", &[&data_dir(&data)]);
    rig.write(&mut founder, 0).unwrap();
    let mut added = Vec::new();
    for (other, name) in others.iter().zip(["state-2", "state-3"]) {
        added.push(other.start("state", &["--join", "--name", name, &data_dir(&root.path().join(name))]));
        let (link, change) = (rig.link(), Rearrangement::Add(format!("{name}={}", other.address("state"))));
        while !rig.ask(&mut founder, async || link.rearrange(change.clone()).await).unwrap().voter {}
    }

    // With the others out of reach for as long as it listens, it can't know of them.
    added.iter_mut().for_each(|replica| replica.signal(Signal::STOP));
    kill(&mut founder);
    fs::remove_dir_all(&data).unwrap();
    let mut founder = rig.start("state", &[&data_dir(&data)]);
    assert_eq!(rig.written(&mut founder), Ok(0));
    added.iter_mut().for_each(|replica| replica.signal(Signal::CONT));
    let said = refusal(&mut founder);
    assert!(said.contains(&format!("To go back to theirs, empty {}", data.display())), "{said}");
    let said = rig.try_start(&[], "state", &[&data_dir(&data)]).err().unwrap();
    assert!(said.contains("To go back to theirs") && !said.contains("listening"), "{said}");

    fs::remove_dir_all(&data).unwrap();
    let mut founder = rig.start("state", &[&data_dir(&data), "--founding-delay=5s"]);
    founder.until_said("it has caught up with the leader");
    // There is a majority only with its vote.
    kill(&mut added[0]);
    assert_eq!(rig.written(&mut founder), Ok(1));
    rig.write(&mut founder, 1).unwrap();
}
