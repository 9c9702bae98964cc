//! Commands and queries of every kind, about what a ledger holds.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_fuzz::Rng;
use drover_ledger::Ledger;
use drover_model::access::{AccessCommand, AccessQuery, Digest, Policy, TokenKind, Workload};
use drover_model::{
    Acknowledgement, AllocId, AllocReport, Announcement, Change, Command, Contents, Cursor, DeploymentId, EvalId,
    Index, Job, JobKey, JobParts, JobRecord, KeyId, Name, NodeCommand, NodeId, NodeInfo, OperatorCommand, Progress,
    Query, Record, Registry, Removal, ScalingNote, SchedulerConfig, Sealed, ServiceInstance, Span, SpecId, Steer,
    Terms, TokenId, Upkeep, VariableKey, Visit,
};

#[derive(Default)]
pub struct Known {
    pub jobs: Vec<Arc<JobRecord>>,
    cursor: Cursor,
    specs: Vec<Arc<Job>>,
    nodes: Vec<Arc<NodeInfo>>,
    allocs: Vec<(AllocId, NodeId)>,
    wanted: Vec<(AllocId, NodeId)>,
    evals: Vec<EvalId>,
    deployments: Vec<(DeploymentId, JobKey)>,
    tokens: Vec<TokenId>,
}

fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> Option<T> {
    rng.choice(choices).cloned()
}

fn report(rng: &mut Rng, id: AllocId, sequence: u64, progress: Progress) -> AllocReport {
    let instance = ServiceInstance {
        id: "one".into(),
        name: "web".into(),
        task: None,
        registry: Registry::Catalogue,
        address: "127.0.0.1".into(),
        port: 80,
        tags: vec!["a".into()],
        meta: BTreeMap::new(),
        checks: Vec::new(),
    };
    let services = Some(Arc::new(Announcement { spec: SpecId(rng.u64(..20)), instances: vec![instance] }));
    AllocReport { id, sequence, progress, services, tasks: Vec::new() }
}

impl Known {
    pub fn of(ledger: &Ledger) -> Self {
        let mut known = Self { cursor: ledger.cursor(), ..Self::default() };
        for change in ledger.freeze().records() {
            match change {
                Change::Put(Record::Job(job)) => known.jobs.push(job),
                Change::Put(Record::Spec(spec)) => known.specs.push(spec.job.clone()),
                Change::Put(Record::Node(node)) => known.nodes.push(node.info.clone()),
                Change::Put(Record::Alloc(alloc)) => {
                    known.allocs.push((alloc.id, alloc.node));
                    known.wanted.extend(alloc.is_wanted().then_some((alloc.id, alloc.node)));
                }
                Change::Put(Record::Eval(eval)) => known.evals.push(eval.id),
                Change::Put(Record::Deployment(it)) if it.status.is_active() => {
                    known.deployments.push((it.id, it.key.clone()))
                }
                Change::Put(Record::Access(drover_model::access::Access::Token(token))) => known.tokens.push(token.id),
                _ => {}
            }
        }
        known
    }

    fn job(&self, rng: &mut Rng) -> JobKey {
        pick(rng, &self.jobs).map_or(JobKey::new("default", "none"), |job| job.key.clone())
    }

    /// A thing that is made and at once removed, which arbitrary commands would seldom come to.
    pub fn make_and_remove(&self, rng: &mut Rng) -> [Command; 2] {
        use OperatorCommand::*;
        let (name, description, meta) = (Name::from("brief"), String::new(), BTreeMap::new());
        let job = self.job(rng);
        match rng.u8(..5) {
            0 => [PutNodePool { name: name.clone(), description, meta }.into(), DeleteNodePool(name).into()],
            1 => [PutNamespace { name: name.clone(), description, meta }.into(), DeleteNamespace(name).into()],
            2 => [JoinRegion { name: name.clone(), gateway: "a:1".into() }.into(), ForgetRegion(name).into()],
            3 => [RestartJob { job: job.clone(), terms: Box::default() }.into(), CancelRestart { job }.into()],
            _ => {
                let (id, node) = pick(rng, &self.wanted).unwrap_or_default();
                let reports = vec![report(rng, id, u64::from(u32::MAX), Progress::Running)];
                let delist = Delist { namespace: "default".into(), service: "web".into(), instance: "one".into() };
                [NodeCommand::Report { node, reports }.into(), delist.into()]
            }
        }
    }

    pub fn steer(&self, rng: &mut Rng) -> OperatorCommand {
        let (id, job) = pick(rng, &self.deployments).unwrap_or((DeploymentId::MIN, self.job(rng)));
        let (alloc, _) = pick(rng, &self.allocs).unwrap_or_default();
        let (healthy, unhealthy) = if rng.bool() { (vec![alloc], vec![]) } else { (vec![], vec![alloc]) };
        let judge = Steer::Judge { healthy, unhealthy };
        let steers = [Steer::Promote(vec!["a".into()]), Steer::Pause, Steer::Resume, Steer::Fail, judge];
        OperatorCommand::SteerDeployment { job, id, steer: steers[rng.usize(..steers.len())].clone() }
    }

    pub fn command(&self, rng: &mut Rng) -> Command {
        let (id, node) = pick(rng, &self.allocs).unwrap_or_default();
        let progress = [Progress::Starting, Progress::Running, Progress::Succeeded, Progress::Halted][rng.usize(..4)];
        let sequence = rng.u64(..100);
        let reports = vec![report(rng, id, sequence, progress)];
        match (rng.u8(..16), pick(rng, &self.nodes)) {
            (0, Some(info)) => NodeCommand::Register { info, reports, after: self.cursor.index }.into(),
            (1 | 15, _) => NodeCommand::Report { node, reports }.into(),
            (2, _) => Command::History(Acknowledgement { through: self.cursor, capacity: rng.u64(..10_000) }),
            (3..=9, _) => self.about_a_job(rng).into(),
            (10..=12, _) => self.about_a_node(rng).into(),
            _ => self.about_the_cluster(rng).into(),
        }
    }

    fn about_a_job(&self, rng: &mut Rng) -> OperatorCommand {
        use OperatorCommand::*;
        let (job, group, yes) = (self.job(rng), Name::from("a"), rng.bool());
        let ((alloc, node), version) = (pick(rng, &self.allocs).unwrap_or_default(), rng.u64(..3));
        let note = Box::new(ScalingNote { message: "why".into(), meta: "{}".into(), is_error: yes });
        match rng.u8(..15) {
            0 => {
                let terms = Terms { keep_counts: yes, eval_priority: Some(70) };
                RegisterJob { job: pick(rng, &self.specs).unwrap_or_default(), expect: None, terms }
            }
            1 => StopJob { job, purge: yes, no_shutdown_delay: rng.bool(), eval_priority: Some(9) },
            2 => {
                let remove = [Removal::Alloc(alloc), Removal::Node(node)][..rng.usize(..3)].to_vec();
                ScaleJob { job, group, count: rng.u32(..5), remove, note: yes.then_some(note) }
            }
            3 => NoteScaling { job, group, note },
            4 => EvaluateJob { job, force_reschedule: yes },
            5 => RevertJob { job, version, expect: None },
            6 => LabelVersion { job, version, stable: yes },
            7 => self.steer(rng),
            8 => RestartJob { job, terms: Box::default() },
            9 => {
                let restarting = self.jobs.iter().find(|job| job.restart.as_ref().is_some_and(|it| it.is_running()));
                CancelRestart { job: restarting.map_or(job, |job| job.key.clone()) }
            }
            10 => Dispatch { job, input: Default::default() },
            11 => ForceLaunch { job },
            12 => StopAlloc { alloc, no_shutdown_delay: yes },
            13 => DeleteEvals(Vec::from_iter((0..rng.usize(..3)).filter_map(|_| pick(rng, &self.evals)))),
            _ if yes => Witness { alloc, visit: Visit::Exec, task: "main".into() },
            _ => Delist { namespace: job.namespace, service: "web".into(), instance: "one".into() },
        }
    }

    fn about_a_node(&self, rng: &mut Rng) -> OperatorCommand {
        use OperatorCommand::*;
        let (node, yes) = (pick(rng, &self.nodes).map_or(NodeId::MIN, |node| node.id), rng.bool());
        match rng.u8(..6) {
            0 => Drain { node, deadline: Some(Span::seconds(rng.u64(..5))), ignore_system: yes, meta: BTreeMap::new() },
            1 => CancelDrain { node, mark_eligible: yes },
            2 => SetEligible { node, eligible: yes },
            3 => PurgeNode(node),
            4 => EvaluateNode(node),
            _ => WitnessMeta { node, keys: vec!["rack".into()] },
        }
    }

    fn about_the_cluster(&self, rng: &mut Rng) -> OperatorCommand {
        use OperatorCommand::*;
        let name = Name::from(["other", "other", "other", "default"][rng.usize(..4)]);
        let (description, meta, key) = (String::new(), BTreeMap::new(), VariableKey::new("default", "a"));
        match rng.u8(..14) {
            0 => PutNodePool { name, description, meta },
            1 => DeleteNodePool(name),
            2 => PutNamespace { name, description, meta },
            3 => DeleteNamespace(name),
            4 => JoinRegion { name, gateway: "a:1".into() },
            5 => ForgetRegion(name),
            6 => ConfigureScheduler { config: SchedulerConfig::INITIAL, expect: None },
            7 => Note(Upkeep::Restored(Index(1))),
            8 => PutVariable {
                key,
                contents: Contents::Sealed(Sealed { key: KeyId(1), bytes: "a".into() }),
                expect: None,
            },
            9 => DeleteVariable { key, expect: None },
            10 => CollectGarbage,
            _ => Access(self.about_access(rng, name)),
        }
    }

    fn about_access(&self, rng: &mut Rng, name: Name) -> AccessCommand {
        let (digest, id) = (Digest([rng.u8(..3); 32]), pick(rng, &self.tokens).unwrap_or_default());
        let kinds = [TokenKind::Management, TokenKind::Client([name.clone()].into()), TokenKind::Join { chosen: true }];
        let kind = kinds[rng.usize(..kinds.len())].clone();
        match rng.u8(..7) {
            0 => AccessCommand::Bootstrap { digest, reset: None },
            1 => AccessCommand::CreateToken { digest, name: name.into(), kind, lifetime: Some(Span::seconds(60)) },
            2 => AccessCommand::UpdateToken { id, name: name.into(), kind },
            3 => AccessCommand::DeleteToken(id),
            4 => AccessCommand::RevokeJoinToken(id),
            5 => AccessCommand::DeletePolicy(name),
            _ => AccessCommand::PutPolicy(Arc::new(Policy {
                name,
                description: String::new(),
                text: String::new(),
                rules: Default::default(),
                workload: Some(Workload { job: self.job(rng), group: None, task: None }),
                stamp: Default::default(),
            })),
        }
    }

    pub fn queries(&self, rng: &mut Rng) -> Vec<Query> {
        let namespace = || [None, Some(Name::from("other"))].into_iter();
        let prefix = Name::from(["", "", "a", "w", "é"][rng.usize(..5)]);
        let listings = namespace().flat_map(|namespace| {
            let both = || (namespace.clone(), prefix.clone());
            let evals = |status: Option<&str>| Query::Evals {
                namespace: both().0,
                prefix: both().1,
                job: None,
                status: status.map(Name::from),
            };
            [
                Query::Jobs { namespace: both().0, prefix: both().1 },
                Query::Allocs { namespace: both().0, prefix: both().1 },
                Query::Deployments { namespace: both().0, prefix: both().1 },
                Query::Variables { namespace: both().0, prefix: both().1, reader: None },
                evals(None),
                evals(Some("blocked")),
                evals(Some("complete")),
                Query::ScalableJobs { namespace: both().0 },
                Query::Backlog { namespace: both().0 },
                Query::Services { namespace: both().0 },
            ]
        });
        let everything = JobParts { evals: true, versions: true, ..JobParts::PROGRESS };
        let of_jobs = self
            .jobs
            .iter()
            .flat_map(|job| [Query::Why(job.key.clone()), Query::Job { key: job.key.clone(), with: everything }]);
        let of_nodes = self.nodes.iter().map(|node| Query::Node { id: node.id, with_allocs: true });
        let others = [Query::Outbox { weight: 1 << 20 }, Query::Access(AccessQuery::Bearer(Digest([0; 32])))];
        let referents = Query::Referents(Box::new(drover_model::Referents {
            jobs: self.jobs.iter().map(|job| job.incarnation).collect(),
            specs: self.jobs.iter().map(|job| job.version.spec).collect(),
            nodes: self.nodes.iter().map(|node| node.id).collect(),
        }));
        listings.chain(of_jobs.take(8)).chain(of_nodes).chain(others).chain([referents]).collect()
    }
}
