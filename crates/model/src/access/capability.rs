//! The words of the policy language.

use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! capabilities {
    ($($variant:ident = $word:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Capability {
            $($variant,)*
        }

        impl Capability {
            pub fn word(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                }
            }
        }
    };
}

capabilities! {
    Deny = "deny",
    List = "list",
    Read = "read",
    Write = "write",
    Delete = "delete",
    Destroy = "destroy",
    MountReadOnly = "mount-readonly",
    MountReadWrite = "mount-readwrite",
    ListJobs = "list-jobs",
    ParseJob = "parse-job",
    ReadJob = "read-job",
    SubmitJob = "submit-job",
    DispatchJob = "dispatch-job",
    ReadLogs = "read-logs",
    ReadFs = "read-fs",
    AllocExec = "alloc-exec",
    AllocNodeExec = "alloc-node-exec",
    AllocLifecycle = "alloc-lifecycle",
    ListScalingPolicies = "list-scaling-policies",
    ReadScalingPolicy = "read-scaling-policy",
    ReadJobScaling = "read-job-scaling",
    ScaleJob = "scale-job",
    CsiListVolume = "csi-list-volume",
    CsiReadVolume = "csi-read-volume",
    CsiWriteVolume = "csi-write-volume",
    CsiMountVolume = "csi-mount-volume",
    CsiRegisterPlugin = "csi-register-plugin",
    SentinelOverride = "sentinel-override",
    SubmitRecommendation = "submit-recommendation",
}

impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.word())
    }
}

/// What a rule is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Subject {
    Namespace,
    /// A path of variables, within a namespace.
    Variable,
    NodePool,
    HostVolume,
    Node,
    Agent,
    Operator,
    Quota,
    Plugin,
}

use Capability::*;

#[rustfmt::skip]
const OF_NAMESPACE: &[Capability] = &[
    Deny, ListJobs, ParseJob, ReadJob, SubmitJob, DispatchJob, ReadLogs, ReadFs, AllocExec, AllocNodeExec,
    AllocLifecycle, ListScalingPolicies, ReadScalingPolicy, ReadJobScaling, ScaleJob, CsiListVolume, CsiReadVolume,
    CsiWriteVolume, CsiMountVolume, CsiRegisterPlugin, SentinelOverride, SubmitRecommendation,
];
#[rustfmt::skip]
const NAMESPACE_READ: &[Capability] = &[
    ListJobs, ParseJob, ReadJob, ListScalingPolicies, ReadScalingPolicy, ReadJobScaling, CsiListVolume, CsiReadVolume,
];
#[rustfmt::skip]
const NAMESPACE_WRITE: &[Capability] = &[
    ListJobs, ParseJob, ReadJob, ListScalingPolicies, ReadScalingPolicy, ReadJobScaling, CsiListVolume, CsiReadVolume,
    SubmitJob, DispatchJob, ReadLogs, ReadFs, AllocExec, AllocLifecycle, ScaleJob, CsiWriteVolume, CsiMountVolume,
    SubmitRecommendation,
];
const NAMESPACE_SCALE: &[Capability] = &[ListScalingPolicies, ReadScalingPolicy, ReadJobScaling, ScaleJob];

impl Subject {
    /// The name of its block.
    pub fn word(self) -> &'static str {
        match self {
            Self::Namespace => "namespace",
            Self::Variable => "path",
            Self::NodePool => "node_pool",
            Self::HostVolume => "host_volume",
            Self::Node => "node",
            Self::Agent => "agent",
            Self::Operator => "operator",
            Self::Quota => "quota",
            Self::Plugin => "plugin",
        }
    }

    /// What its `capabilities` may list. A subject with none is one of a kind, and its block has no label.
    pub fn capabilities(self) -> &'static [Capability] {
        match self {
            Self::Namespace => OF_NAMESPACE,
            Self::Variable => &[Deny, List, Read, Write, Destroy],
            Self::NodePool => &[Deny, Read, Write, Delete],
            Self::HostVolume => &[Deny, MountReadOnly, MountReadWrite],
            Self::Node | Self::Agent | Self::Operator | Self::Quota | Self::Plugin => &[],
        }
    }

    /// What its `policy` may be, and what each stands for.
    pub fn dispositions(self) -> &'static [(&'static str, &'static [Capability])] {
        const DENY: (&str, &[Capability]) = ("deny", &[Deny]);
        match self {
            Self::Namespace => {
                &[DENY, ("read", NAMESPACE_READ), ("write", NAMESPACE_WRITE), ("scale", NAMESPACE_SCALE)]
            }
            Self::Variable => &[],
            Self::NodePool => &[DENY, ("read", &[Read]), ("write", &[Read, Write, Delete])],
            Self::HostVolume => &[DENY, ("read", &[MountReadOnly]), ("write", &[MountReadWrite])],
            Self::Node | Self::Agent | Self::Operator | Self::Quota => {
                &[DENY, ("read", &[Read]), ("write", &[Read, Write])]
            }
            Self::Plugin => &[DENY, ("list", &[List]), ("read", &[List, Read]), ("write", &[List, Read, Write])],
        }
    }

    /// What comes with a capability.
    pub fn implied_by(self, capability: Capability) -> Option<Capability> {
        match (self, capability) {
            (Self::Variable, Read | Write) => Some(List),
            (Self::HostVolume, MountReadWrite) => Some(MountReadOnly),
            (Self::Namespace, ReadFs) => Some(ReadLogs),
            _ => None,
        }
    }
}
