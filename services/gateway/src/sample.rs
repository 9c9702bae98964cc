//! Records for unit tests: the batch job `web`, with the group `g` and its task `t`.

use std::sync::Arc;

use drover_model::job::{Group, JobKind, Task};
use drover_model::*;
use uuid::Uuid;

const WEB: Incarnation = Incarnation(5);
const SPEC: SpecId = SpecId(5);
const NODE: u32 = 0xaaaa_aaaa;

/// An ID that listings show as `short`.
fn id(short: u32) -> Uuid {
    Uuid::from_fields(short, 0, 0, &[0; 8])
}

pub fn job(count: u32) -> Job {
    let tasks = vec![Task { name: "t".into(), driver: "raw_exec".into(), ..Task::default() }];
    let groups = vec![Group { name: "g".into(), count, tasks, ..Group::default() }];
    Job { id: "web".into(), name: "web".into(), kind: JobKind::Batch, groups, ..Job::default() }
}

pub fn job_excerpt(job: Job, summary: GroupSummary) -> Excerpt {
    let record = Arc::new(JobRecord {
        incarnation: WEB,
        key: job.key(),
        kind: job.kind,
        version: Version::new(0, SPEC, Index(5), Timestamp(1)),
        earlier: Vec::new(),
        purged: false,
        status: JobStatus::Running,
        child: None,
        revision: Revision(1),
        triggered: Index(5),
        evals: OpenEvals::default(),
        last_tick: None,
        next_tick: None,
        migration: None,
        survey: None,
        scalings: None,
        restart: None,
        stamp: Stamp::new(Index(5), Timestamp(1)),
    });
    let referenced = Referenced {
        specs: [(SPEC, Arc::new(Spec { id: SPEC, job: Arc::new(job) }))].into(),
        jobs: [(WEB, record.clone())].into(),
        nodes: [(
            NodeId(id(NODE)),
            NodeLabel {
                name: "node-1".into(),
                datacenter: "dc1".into(),
                address: [10, 0, 0, 1].into(),
                host_networks: [].into(),
            },
        )]
        .into(),
        ..Referenced::default()
    };
    let summaries = [(WEB, JobSummary { groups: [("g".into(), summary)].into(), ..JobSummary::default() })].into();
    Excerpt { jobs: vec![record], summaries, referenced, ..Excerpt::default() }
}

pub fn slot(index: u32) -> Slot {
    Slot {
        key: SlotKey { job: WEB, group: "g".into(), index, twin: false },
        canary: false,
        state: SlotState::Filled,
        current: AllocId(id(index)),
        overlap: None,
        retries: Default::default(),
    }
}

pub fn add_alloc(excerpt: &mut Excerpt, index: u32, outcome: Option<Outcome>) {
    excerpt.allocs.push(Arc::new(Allocation {
        id: slot(index).current,
        slot: slot(index).key,
        spec: SPEC,
        version: 0,
        node: NodeId(id(NODE)),
        eval: EvalId(id(0xe)),
        resources: Resources { cpu_mhz: 100, memory_mb: 300, disk_mb: 300 },
        ports: Vec::new(),
        hardware: None,
        previous: None,
        next: None,
        retries: Default::default(),
        stop: None,
        no_shutdown_delay: false,
        outcome,
        tenancy: Tenancy::Holding,
        running_since: None,
        trial: None,
        cut_off: None,
        reported: 0,
        tasks: Vec::new(),
        services: None,
        passing_since: None,
        delisted: Default::default(),
        preemption: None,
        stamp: Stamp::new(Index(6), Timestamp(2)),
    }));
}

/// Three allocations wait, and all four nodes are too small.
pub fn blocked_eval() -> Evaluation {
    let memory = |memory_mb| Resources { memory_mb, ..Resources::default() };
    let unplaced = Unplaced {
        group: "g".into(),
        count: 3,
        need: memory(9000),
        available: [("dc1".into(), 3), ("dc2".into(), 1)].into(),
        exhausted: [(Lack::Resource(Dimension::Memory), 4)].into(),
        largest: memory(4096),
        ..Unplaced::default()
    };
    Evaluation {
        id: EvalId(id(0xe)),
        job: WEB,
        key: JobKey::new("default", "web"),
        kind: JobKind::Batch,
        priority: 50,
        trigger: Trigger::QueuedAllocs,
        status: EvalStatus::Blocked,
        previous: None,
        blocked: None,
        deployment: None,
        unplaced: [unplaced].into(),
        planned: Index(5),
        request: RequestId::MIN,
        stamp: Stamp::new(Index(6), Timestamp(2)),
    }
}

pub fn node(short: u32, name: &str) -> Node {
    let drivers = [("raw_exec".into(), DriverHealth { healthy: true, description: String::new() })].into();
    let info = NodeInfo { drivers, ..NodeInfo::bare(NodeId(id(short)), name.into()) };
    Node {
        info: Arc::new(info),
        registered: Index(2),
        status: NodeStatus::Ready,
        status_since: Timestamp(1),
        eligible: true,
        drain: None,
        moved_index: None,
        strays: [].into(),
        events: Vec::new(),
        stamp: Stamp::new(Index(2), Timestamp(1)),
    }
}
