use std::sync::Arc;

use drover_model::{
    Allocation, Announcement, Change, Commit, Excerpt, GroupSummary, JobRecord, JobStatus, Record, Registry, Revision,
    ServiceInstance, StopReason,
};
use serde_json::Value;

use super::*;
use crate::ops::{Stretch, Teller};
use crate::sample;

struct Listener {
    narrator: Narrator,
    /// The job was registered at index 5, and has an allocation and an evaluation from index 6.
    ledger: Excerpt,
}

impl Listener {
    fn to(topics: &[&str], namespace: &str) -> Self {
        let mut ledger = sample::job_excerpt(sample::job(1), GroupSummary::default());
        sample::add_alloc(&mut ledger, 0, None);
        let subscription = Subscription::new(topics.iter().copied(), ops::namespace_or_all(namespace)).unwrap();
        Self { narrator: Narrator::new(subscription, Vec::new()), ledger }
    }

    fn events(&mut self, index: u64, changes: Vec<Change>) -> Vec<Value> {
        let (index, known) = (Index(index), self.ledger.referenced.clone());
        let stretch = Stretch::new(Cursor::default(), index, vec![Commit { index, changes }], known);
        // A piece for each change, as a line that is too long for one would be.
        let mut pieces = Vec::new();
        for change in &stretch.commits_after(Index(0))[0].changes {
            self.narrator.tell(index, change, &stretch.known);
            pieces.extend(self.narrator.take_piece(None));
        }
        pieces.extend(self.narrator.take_piece(Some(Cursor { index, ..Cursor::default() })));
        let line = String::from_utf8(pieces.concat()).unwrap();
        if line.is_empty() {
            return Vec::new();
        }
        assert_eq!(line.find('\n'), Some(line.len() - 1));
        serde_json::from_value(serde_json::from_str::<Value>(&line).unwrap()["Events"].take()).unwrap()
    }

    fn types(&mut self, index: u64, change: Change) -> Vec<Value> {
        self.events(index, vec![change]).into_iter().map(|mut event| event["Type"].take()).collect()
    }
}

#[test]
fn a_topic_is_narrowed_by_a_records_key_or_its_jobs_and_by_namespace() {
    let topics_told = |topics: &[&str], namespace| {
        let mut listener = Listener::to(topics, namespace);
        let records = [
            Record::Alloc(listener.ledger.allocs[0].clone()),
            Record::Eval(Arc::new(sample::blocked_eval())),
            Record::Job(listener.ledger.jobs[0].clone()),
            Record::Node(Arc::new(sample::node(1, "n"))),
        ];
        Vec::from_iter(listener.events(6, records.map(Change::Put).into()).iter().map(|event| event["Topic"].clone()))
    };
    assert_eq!(topics_told(&[], ""), ["Node", "Job", "Evaluation", "Allocation"]);
    assert_eq!(topics_told(&["*:web"], "*"), ["Job", "Evaluation", "Allocation"]);
    assert_eq!(topics_told(&["Job:other", "Allocation:web", "Node:*"], ""), ["Node", "Allocation"]);
    assert_eq!(topics_told(&[&format!("Evaluation:{}", sample::blocked_eval().id)], ""), ["Evaluation"]);
    assert_eq!(topics_told(&["*"], "other"), ["Node"]);
    let refusal = Subscription::new(["ACLToken"].into_iter(), None).err().unwrap();
    assert!(refusal.message.starts_with(r#"the topic "ACLToken" is not supported"#));
}

#[test]
fn a_job_is_told_when_users_could_see_it_change_and_its_end_only_once() {
    let mut listener = Listener::to(&["Job"], "");
    let job = JobRecord::clone(&listener.ledger.jobs[0]);
    let put = |job: &JobRecord| Change::Put(Record::Job(Arc::new(job.clone())));
    let registered = &listener.events(5, vec![put(&job)])[0];
    assert_eq!([&registered["Type"], &registered["Key"]], ["JobRegistered", "web"]);
    assert_eq!(registered["Payload"]["Job"]["TaskGroups"][0]["Name"], "g");

    assert!(listener.types(6, put(&JobRecord { revision: Revision(2), ..job.clone() })).is_empty());
    assert_eq!(listener.types(7, put(&JobRecord { status: JobStatus::Dead, ..job.clone() })), ["AllocationUpdated"]);
    listener.ledger.referenced.specs.clear();
    let purged = JobRecord { purged: true, ..job };
    assert_eq!(listener.events(8, vec![put(&purged)])[0]["Payload"]["Job"]["ID"], "web");
    assert!(listener.types(9, Change::Remove(Record::Job(Arc::new(purged)))).is_empty());
}

#[test]
fn a_service_is_told_as_it_enters_and_leaves_the_catalogue() {
    let mut listener = Listener::to(&["Service:api"], "");
    let bare = Allocation::clone(&listener.ledger.allocs[0]);
    let instance = ServiceInstance {
        id: "one".into(),
        name: "api".into(),
        task: None,
        registry: Registry::Catalogue,
        address: "10.0.0.1".into(),
        port: 80,
        tags: Vec::new(),
        meta: [].into(),
        checks: Vec::new(),
    };
    let services = Some(Arc::new(Announcement { spec: bare.spec, instances: vec![instance] }));
    let serving = Allocation { services, ..bare.clone() };
    let stopping = Allocation { stop: Some(StopReason::JobStopped), ..serving.clone() };
    let mut told = |alloc: &Allocation| listener.types(7, Change::Put(Record::Alloc(Arc::new(alloc.clone()))));
    let (come, gone) = (["ServiceRegistration"], ["ServiceDeregistration"]);

    // As a replay may first see it.
    assert_eq!(told(&stopping), gone);
    assert!(told(&stopping).is_empty() && told(&bare).is_empty());
    assert_eq!(told(&serving), come);
    assert!(told(&serving).is_empty());
    assert_eq!(told(&bare), gone);
}
