//! What each query and each command needs of its caller. No match here has a catch-all, so a new one must say.

use std::collections::BTreeSet;

use super::Capability::{self, *};
use super::{AccessCommand, AccessQuery, Need, Permissions, Subject};
use crate::job::VolumeKind;
use crate::{Excerpt, Inquiry, Job, JobKey, Name, OperatorCommand, Query, Referenced, Scanned, Visit};

/// Any one of these lets a caller see a namespace's jobs, allocations and evaluations.
#[derive(Clone, Copy, Debug)]
pub struct Sight(pub &'static [Capability]);

impl Sight {
    /// For all that is shown to the caller as it is.
    pub const USUAL: Self = Self(&[ReadJob]);
    /// For finding the allocation that an operation is to act on, which then checks its own capability.
    pub const TO_ACT: Self = Self(&[ReadJob, ReadLogs, AllocExec, AllocLifecycle, ScaleJob, SubmitJob]);
    pub const OF_SCALING: Self = Self(&[ReadJob, ReadJobScaling, ScaleJob, SubmitJob]);
    pub const OF_POLICY_LISTS: Self = Self(&[ListScalingPolicies, ReadJob]);
    pub const OF_POLICIES: Self = Self(&[ReadScalingPolicy, ReadJob]);

    fn within(self, namespace: Option<&Name>) -> Need {
        Need::Any(self.0.iter().map(|&capability| Need::within(namespace, capability)).collect())
    }
}

impl Query {
    /// What it takes to ask at all. [`Permissions::redact`] then takes out of the answer what the caller may not see.
    pub fn need(&self, sight: Sight) -> Need {
        match self {
            Self::Namespaces { .. } | Self::NodePools { .. } => Need::Nothing,
            Self::Access(query) => query.need(),
            Self::Jobs { namespace, .. } => Need::within(namespace.as_ref(), ListJobs),
            Self::Job { key, .. } | Self::Why(key) => sight.within(Some(&key.namespace)),
            Self::Backlog { namespace } => {
                Need::All(vec![sight.within(namespace.as_ref()), Need::of(Subject::Node, Read)])
            }
            Self::JobsAmong(_) => sight.within(None),
            Self::Scan(scan) => scan.need(),
            Self::ScalableJobs { namespace } => sight.within(namespace.as_ref()),
            Self::Allocs { namespace, .. } | Self::Evals { namespace, .. } => sight.within(namespace.as_ref()),
            Self::Services { namespace } | Self::Service { namespace, .. } => sight.within(namespace.as_ref()),
            Self::Deployments { namespace, .. } => sight.within(namespace.as_ref()),
            Self::Alloc(_) | Self::Eval { .. } | Self::Deployment { .. } => sight.within(None),
            Self::Variable { key, .. } => Need::OnVariable(key.clone(), Read),
            Self::Variables { namespace, .. } => Need::OnVariables(namespace.clone()),
            Self::Regions => Need::of(Subject::Node, Read),
            Self::SchedulerConfig => Need::of(Subject::Operator, Read),
            Self::Outbox { .. } | Self::Referents(_) => Need::Management,
            Self::Nodes { .. } | Self::Node { .. } => Need::of(Subject::Node, Read),
        }
    }
}

impl Inquiry {
    pub fn need(&self) -> Need {
        match self {
            // Totals and pages are made in the database, so they can't be redacted afterwards.
            Self::Jobs(sieve, _) | Self::Allocs(sieve, _) | Self::Totals(sieve) => {
                sieve.namespace.as_ref().map_or(Need::Management, |namespace| Need::within(Some(namespace), ReadJob))
            }
            Self::Job(key) | Self::Versions(key, _) => Need::within(Some(&key.namespace), ReadJob),
            Self::Alloc { .. } => Need::within(None, ReadJob),
            Self::Deeds { .. } => Need::Management,
        }
    }
}

impl AccessQuery {
    fn need(&self) -> Need {
        match self {
            Self::Revision | Self::Policies { .. } => Need::Nothing,
            Self::Bearer(_) | Self::Tokens { .. } => Need::Management,
            Self::Token(id) => Need::OwnToken(*id),
            Self::Policy(name) => Need::OwnPolicy(name.clone()),
        }
    }
}

impl OperatorCommand {
    pub fn need(&self) -> Need {
        let on = |job: &JobKey, capability| Need::within(Some(&job.namespace), capability);
        match self {
            Self::RegisterJob { job, .. } => job.need(),
            Self::StopJob { job, .. } | Self::EvaluateJob { job, .. } => on(job, SubmitJob),
            Self::RevertJob { job, .. } | Self::LabelVersion { job, .. } | Self::SteerDeployment { job, .. } => {
                on(job, SubmitJob)
            }
            Self::ScaleJob { job, .. } | Self::NoteScaling { job, .. } => {
                Need::Any(vec![on(job, ScaleJob), on(job, SubmitJob)])
            }
            Self::RestartJob { job, .. } | Self::CancelRestart { job } => on(job, AllocLifecycle),
            Self::Dispatch { job, .. } => on(job, DispatchJob),
            Self::ForceLaunch { job } => Need::Any(vec![on(job, DispatchJob), on(job, SubmitJob)]),
            Self::PutVariable { key, .. } => Need::OnVariable(key.clone(), Write),
            Self::DeleteVariable { key, .. } => Need::OnVariable(key.clone(), Destroy),
            Self::Delist { namespace, .. } => Need::within(Some(namespace), SubmitJob),
            Self::Witness { alloc, visit: Visit::Exec, .. } => Need::OnAlloc(*alloc, AllocExec),
            Self::Witness { alloc, .. } => Need::OnAlloc(*alloc, AllocLifecycle),
            Self::StopAlloc { alloc, .. } => Need::OnAlloc(*alloc, AllocLifecycle),
            Self::Drain { .. } | Self::CancelDrain { .. } | Self::SetEligible { .. } | Self::PurgeNode(_) => {
                Need::of(Subject::Node, Write)
            }
            Self::ConfigureScheduler { .. } => Need::of(Subject::Operator, Write),
            Self::EvaluateNode(_) => Need::of(Subject::Node, Write),
            Self::DeleteEvals(_) => Need::Management,
            Self::WitnessMeta { .. } => Need::of(Subject::Node, Write),
            Self::PutNodePool { name, .. } => Need::On(Subject::NodePool, Some(name.clone()), Write),
            Self::DeleteNodePool(name) => Need::On(Subject::NodePool, Some(name.clone()), Delete),
            Self::JoinRegion { .. } | Self::ForgetRegion(_) | Self::Note(_) => Need::Management,
            Self::Access(AccessCommand::Bootstrap { .. }) => Need::Nothing,
            Self::Access(_) | Self::PutNamespace { .. } | Self::DeleteNamespace(_) | Self::CollectGarbage => {
                Need::Management
            }
        }
    }
}

impl Job {
    /// What it takes to submit it.
    pub fn need(&self) -> Need {
        let mounts = self.groups.iter().flat_map(|group| &group.volumes).map(|volume| match volume.kind {
            VolumeKind::Csi => Need::within(Some(&self.namespace), CsiMountVolume),
            VolumeKind::Host => {
                let capability = if volume.read_only { MountReadOnly } else { MountReadWrite };
                // With `per_alloc` it names many volumes, and only a rule for them all will do.
                let name = if volume.per_alloc { format!("{}[*]", volume.source) } else { volume.source.clone() };
                Need::On(Subject::HostVolume, Some(name.into()), capability)
            }
        });
        Need::All(std::iter::once(Need::within(Some(&self.namespace), SubmitJob)).chain(mounts).collect())
    }
}

impl Permissions {
    /// Takes out of the answer to `query` all that the caller may not see, as if it did not exist.
    pub fn redact(&self, query: &Query, sight: Sight, excerpt: &mut Excerpt) {
        let Self::Limited { rules, token, policies: own_policies } = self else { return };
        // Every field is named, so that a new one must be judged here.
        let Excerpt {
            epoch: _,
            index: _,
            namespaces,
            tokens,
            policies,
            regions,
            scheduler_config,
            jobs,
            summaries,
            circumstances,
            backlog,
            scanned,
            slots,
            chronicles,
            allocs,
            services,
            instances,
            evals,
            deployments,
            variables,
            nodes,
            pools,
            usage,
            referenced: Referenced { specs, jobs: owners, nodes: labels, followups },
        } = excerpt;
        let sight = if matches!(query, Query::Jobs { .. }) { Sight(&[ListJobs]) } else { sight };
        let sees_in = |namespace: &str| sight.0.iter().any(|&it| rules.allows(Subject::Namespace, namespace, it));
        let sees = |key: &JobKey| sees_in(&key.namespace);

        chronicles.clear();
        namespaces.retain(|namespace| rules.opens_namespace(&namespace.name));
        pools.retain(|pool| rules.allows(Subject::NodePool, &pool.name, Read));
        tokens.retain(|listed| Some(listed.id) == *token);
        policies.retain(|policy| own_policies.contains(&policy.name));
        jobs.retain(|job| sees(&job.key));
        let shown = BTreeSet::from_iter(jobs.iter().map(|job| job.incarnation));
        summaries.retain(|job, _| shown.contains(job));
        if let Some(circumstances) = circumstances {
            circumstances.redact(sees, rules.allows(Subject::Node, "", Read));
        }
        if let Some(backlog) = backlog {
            backlog.lines.retain(|line| sees(&line.job));
            backlog.omitted.retain(|namespace, _| sees_in(namespace));
        }
        match scanned.as_deref_mut() {
            Some(Scanned::Nodes(found)) => {
                found.tenants.values_mut().for_each(|tenants| tenants.listed.retain(|tenant| sees(&tenant.job)));
            }
            // A scan of jobs covers only namespaces that its caller may see.
            Some(Scanned::Jobs(_)) | None => {}
        }
        slots.retain(|slot| shown.contains(&slot.key.job));
        owners.retain(|_, job| sees(&job.key));
        allocs.retain(|alloc| owners.contains_key(&alloc.slot.job));
        followups.retain(|(job, _)| owners.contains_key(job));
        services.retain(|service| sees_in(&service.namespace));
        instances.retain(|instance| sees(&instance.job));
        deployments.retain(|deployment| sees(&deployment.key));
        evals.retain(|eval| sees(&eval.key));
        variables.retain(|it| {
            rules.allows_variable(&it.key.namespace, &it.key.path, if it.contents.is_some() { Read } else { List })
        });
        specs.retain(|_, spec| sees(&spec.job.key()));
        let hosts = BTreeSet::from_iter(allocs.iter().map(|alloc| alloc.node));
        labels.retain(|node, _| hosts.contains(node));
        scheduler_config.take_if(|_| !rules.allows(Subject::Operator, "", Read));
        if !rules.allows(Subject::Node, "", Read) {
            regions.clear();
            nodes.clear();
            usage.clear();
        }
    }
}
