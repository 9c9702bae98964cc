//! What a driver is told of its task's network.

use std::net::IpAddr;
use std::path::PathBuf;

/// The default is the host's network, as it is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attachment {
    /// The group's own network namespace, for `setns`.
    pub namespace: Option<PathBuf>,
    /// The container whose namespace that is, if the group has Docker tasks.
    pub holder: Option<String>,
    /// The allocation's own address.
    pub address: Option<IpAddr>,
    pub hostname: Option<String>,
    /// To be seen as `/etc/hosts`.
    pub hosts: Option<PathBuf>,
    /// To be seen as `/etc/resolv.conf`.
    pub resolv_conf: Option<PathBuf>,
}

/// A running container that owns a group's namespace, since Docker can join no other kind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    pub container: String,
    pub pid: u32,
}
