//! The variables that a task is given.

mod interpolate;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use drover_model::job::{Group, Task};
use drover_model::{Assignment, Job, NodeInfo};
use interpolate::Interpolator;
pub use interpolate::Variables;
use serde_json::Value;

use crate::lifecycle::StartError;
use crate::sys::User;

/// Credentials of the client's own, which tasks must ask for in other ways, and its line to systemd.
const WITHHELD: [&str; 9] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "CONSUL_HTTP_AUTH",
    "CONSUL_HTTP_TOKEN",
    "CONSUL_TOKEN",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "NOTIFY_SOCKET",
    "VAULT_TOKEN",
];

/// The client's own environment, as far as it is text.
pub fn own() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
}

/// The part of the client's own environment that tasks get.
pub fn inheritable(own: impl Iterator<Item = (String, String)>) -> Variables {
    let is_setting = |name: &str| {
        ["DROVER_", "NOMAD_"].iter().any(|ours| name.strip_prefix(ours).is_some_and(|rest| rest != "ADDR"))
    };
    own.filter(|(name, _)| !WITHHELD.contains(&name.as_str()) && !is_setting(name)).collect()
}

/// How a task sees the machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// As the client does.
    Host,
    /// A root of its own made of the host's programs, with `/alloc`, `/local` and `/secrets`.
    Chroot,
    /// The same three in an image, which also brings its own users and environment.
    Image,
}

/// One task, where it has been placed.
pub struct Placement<'a> {
    pub node: &'a NodeInfo,
    pub region: &'a str,
    pub assignment: &'a Assignment,
    pub job: &'a Job,
    pub group: &'a Group,
    pub task: &'a Task,
    pub user: Option<&'a User>,
    pub alloc_dir: &'a Path,
    pub layout: Layout,
    /// By its templates and Vault. `env` may refer to these, and they override it.
    pub supplied: &'a Variables,
}

/// With every reference filled in.
pub struct Resolved {
    pub env: Variables,
    pub config: BTreeMap<String, Value>,
}

impl Placement<'_> {
    /// Each layer may refer to the node and to the layers before it: `NOMAD_*`, meta, `env`, and then `config`.
    pub fn resolve(&self, inherited: &Variables) -> Result<Resolved, StartError> {
        let mut interpolator = Interpolator::new(self.node, self.region);
        let mut own = self.identity();
        self.add_ports(&mut own);
        if let Some(grant) = self.assignment.grant(&self.task.name) {
            crate::hardware::add_variables(grant, self.node, &mut own);
        }
        let meta = self.meta(&mut interpolator, &own)?;

        let mut env = Variables::new();
        if self.layout != Layout::Image {
            env.clone_from(inherited);
            env.insert("PWD".into(), self.dirs().1.display().to_string());
        }
        if let Some(User { name, home, .. }) = self.user {
            env.extend(
                [("USER", name), ("LOGNAME", name), ("HOME", home)].map(|(key, value)| (key.into(), value.clone())),
            );
        }
        env.extend(own.into_iter().chain(meta).chain(self.supplied.clone()));
        let given = self.task.env.iter().map(|(name, value)| Ok((name.clone(), interpolator.text(value, &env)?)));
        env.extend(given.collect::<Result<Vec<_>, _>>()?);
        env.extend(self.supplied.clone());

        let mut config = self.task.config.clone();
        config.values_mut().try_for_each(|value| interpolator.config(value, &env))?;
        // A name with these in it would be taken apart differently by the task.
        env.retain(|name, _| !name.is_empty() && !name.contains(['=', '\0']));
        Ok(Resolved { env, config })
    }

    /// Fills in the references of some other field, from a resolved environment. Unknown ones stay as they are.
    pub fn interpolate(&self, text: &str, env: &Variables) -> Result<String, StartError> {
        Interpolator::new(self.node, self.region).text(text, env)
    }

    /// The shared directory and the task's own, as the task sees them.
    fn dirs(&self) -> (PathBuf, PathBuf) {
        match self.layout {
            Layout::Host => (self.alloc_dir.join("alloc"), self.alloc_dir.join(&*self.task.name)),
            Layout::Chroot | Layout::Image => ("/alloc".into(), "/".into()),
        }
    }

    fn identity(&self) -> Variables {
        let Assignment { id, job: key, child, index, .. } = self.assignment;
        let (resources, (shared_dir, task_dir)) = (&self.task.resources, self.dirs());
        let always = [
            ("ALLOC_ID", id.to_string()),
            ("SHORT_ALLOC_ID", id.short()),
            ("ALLOC_INDEX", index.to_string()),
            ("ALLOC_NAME", format!("{}.{}[{index}]", key.id, self.group.name)),
            ("JOB_ID", key.id.to_string()),
            ("JOB_NAME", if child.is_some() { key.id.to_string() } else { self.job.name.clone() }),
            ("GROUP_NAME", self.group.name.to_string()),
            ("TASK_NAME", self.task.name.to_string()),
            ("NAMESPACE", key.namespace.to_string()),
            ("REGION", self.region.into()),
            ("DC", self.node.datacenter.to_string()),
            ("ALLOC_DIR", shared_dir.display().to_string()),
            ("TASK_DIR", task_dir.join("local").display().to_string()),
            ("SECRETS_DIR", task_dir.join("secrets").display().to_string()),
            ("CPU_LIMIT", self.assignment.cpu_mhz(self.task).to_string()),
            ("MEMORY_LIMIT", resources.memory_mb.to_string()),
        ];
        let parent = child.as_ref().map(|child| ("JOB_PARENT_ID", child.parent.to_string()));
        let memory_max = resources.memory_max_mb.map(|limit| ("MEMORY_MAX_LIMIT", limit.to_string()));
        always
            .into_iter()
            .chain(parent)
            .chain(memory_max)
            .map(|(name, value)| (format!("NOMAD_{name}"), value))
            .collect()
    }

    fn add_ports(&self, env: &mut Variables) {
        for (ask, &host_port) in self.group.ports().zip(&self.assignment.ports) {
            let ip = self.node.address_of(ask.port);
            let (address, inside) = (SocketAddr::new(ip, host_port), ask.port.to.unwrap_or(host_port));
            let label = match ask.task {
                Some(owner) if owner.name != self.task.name => format!("{}_{}", owner.name, ask.port.label),
                _ => ask.port.label.to_string(),
            };
            let values: [(&str, &dyn ToString); 7] = [
                ("IP", &ip),
                ("PORT", &inside),
                ("ADDR", &address),
                ("HOST_IP", &ip),
                ("HOST_PORT", &host_port),
                ("HOST_ADDR", &address),
                ("ALLOC_PORT", &inside),
            ];
            for (kind, value) in values {
                set(env, format!("NOMAD_{kind}_{label}"), value.to_string());
            }
        }
    }

    fn meta(&self, interpolator: &mut Interpolator, own: &Variables) -> Result<Variables, StartError> {
        let mut expand = |meta: &Variables| {
            meta.iter()
                .map(|(key, value)| Ok((key.clone(), interpolator.text(value, own)?)))
                .collect::<Result<Variables, _>>()
        };
        let mut meta = expand(&self.job.meta)?;
        // What a caller dispatched is data, not part of the job file.
        meta.extend(
            self.assignment.child.iter().filter_map(|child| child.input()).flat_map(|input| input.meta.clone()),
        );
        meta.extend(expand(&self.group.meta)?);
        meta.extend(expand(&self.task.meta)?);
        let mut env = Variables::new();
        // Keys as they were written come last, so that each keeps its own value.
        for (key, value) in meta
            .iter()
            .map(|(key, value)| (key.to_uppercase(), value))
            .chain(meta.iter().map(|(key, value)| (key.clone(), value)))
        {
            set(&mut env, format!("NOMAD_META_{key}"), value.clone());
        }
        Ok(env)
    }
}

/// Sets a variable under its name, and also under one that a shell can read if that is not taken.
pub fn set(env: &mut Variables, name: String, value: String) {
    let [plain, name] = spellings(name);
    env.entry(plain).or_insert_with(|| value.clone());
    env.insert(name, value);
}

/// A variable's name as a shell can read it, and as it is.
pub fn spellings(name: String) -> [String; 2] {
    [name.replace(|c: char| !(c.is_ascii_alphanumeric() || matches!(c, '_' | '.')), "_"), name]
}
