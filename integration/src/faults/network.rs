//! A network namespace for each host, and one for the router that joins them and drops their packets.
//!
//! The namespaces have no names and no way out. They last while this process or one of theirs does.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::{self, File};
use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::MetadataExt;
use std::panic::resume_unwind;
use std::process::{self, Command, Stdio};
use std::thread;

use rustix::process::Pid;
use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space, unshare_unsafe};

const PORT: u16 = 4646;

/// Each runs one service. Those of a kind are numbered from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Host {
    Replica(u8),
    Gateway(u8),
    Broker(u8),
    Scheduler(u8),
    Node(u8),
    History,
    Redis,
    Postgres,
}

impl Host {
    fn subnet(self) -> u8 {
        match self {
            Self::Replica(number) => 10 + number,
            Self::Gateway(number) => 20 + number,
            Self::Broker(number) => 30 + number,
            Self::Scheduler(number) => 40 + number,
            Self::Node(number) => 50 + number,
            Self::History => 1,
            Self::Redis => 2,
            Self::Postgres => 3,
        }
    }

    pub fn ip(self) -> Ipv4Addr {
        Ipv4Addr::new(10, 77, self.subnet(), 2)
    }

    /// Where its Drover service listens.
    pub fn address(self) -> SocketAddr {
        (self.ip(), PORT).into()
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Replica(number) => write!(f, "state-{number}"),
            Self::Gateway(number) => write!(f, "gateway-{number}"),
            Self::Broker(number) => write!(f, "broker-{number}"),
            Self::Scheduler(number) => write!(f, "scheduler-{number}"),
            Self::Node(number) => write!(f, "node-{number}"),
            Self::History => f.write_str("history"),
            Self::Redis => f.write_str("redis"),
            Self::Postgres => f.write_str("postgres"),
        }
    }
}

/// The router drops this share of the packets that go from one host to the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cut {
    pub from: Host,
    pub to: Host,
    pub percent: u8,
}

pub struct Namespace(File);

impl Namespace {
    #[allow(unsafe_code)]
    fn new() -> Self {
        let made = thread::spawn(|| {
            // SAFETY: only unsharing the table of descriptors could invalidate anything.
            unsafe { unshare_unsafe(UnshareFlags::NEWNET) }.expect("a network namespace");
            File::open("/proc/thread-self/ns/net").unwrap()
        });
        let namespace = Self(made.join().unwrap());
        namespace.feed("ip", &["-batch", "-"], "link set lo up\n");
        namespace
    }

    /// The sockets, threads and processes that `work` makes are in the namespace.
    pub fn enter<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let inside = || {
            move_into_link_name_space(self.0.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
            work()
        };
        thread::scope(|scope| scope.spawn(inside).join()).unwrap_or_else(|panic| resume_unwind(panic))
    }

    fn feed(&self, program: &str, arguments: &[&str], input: &str) {
        let mut child = self.enter(|| Command::new(program).args(arguments).stdin(Stdio::piped()).spawn()).unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        assert!(child.wait().unwrap().success(), "{program} refused:\n{input}");
    }

    /// Every process in it, however it was started.
    pub fn processes(&self) -> Vec<Pid> {
        let own = self.0.metadata().unwrap().ino();
        let entries = fs::read_dir("/proc").unwrap().flatten();
        let inside = entries.filter(|entry| fs::metadata(entry.path().join("ns/net")).is_ok_and(|it| it.ino() == own));
        inside.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)).collect()
    }
}

pub struct Network {
    /// Callers are here too, and nothing cuts them off from a host.
    pub router: Namespace,
    hosts: BTreeMap<Host, Namespace>,
}

impl Network {
    pub fn new(hosts: impl IntoIterator<Item = Host>) -> Self {
        let router = Namespace::new();
        router.enter(|| fs::write("/proc/sys/net/ipv4/ip_forward", "1")).unwrap();
        let wire = |host: Host| {
            let (namespace, ip) = (Namespace::new(), host.ip());
            let gateway = Ipv4Addr::from_bits(ip.to_bits() - 1);
            let path = format!("/proc/{}/fd/{}", process::id(), namespace.0.as_raw_fd());
            let outer = format!(
                "link add name {host} type veth peer name eth0 netns {path}\n\
                 address add {gateway}/24 dev {host}\nlink set dev {host} up\n"
            );
            router.feed("ip", &["-batch", "-"], &outer);
            let inner =
                format!("address add {ip}/24 dev eth0\nlink set dev eth0 up\nroute add default via {gateway}\n");
            namespace.feed("ip", &["-batch", "-"], &inner);
            (host, namespace)
        };
        let hosts = hosts.into_iter().map(wire).collect();
        Self { router, hosts }
    }

    pub fn hosts(&self) -> impl Iterator<Item = Host> {
        self.hosts.keys().copied()
    }

    pub fn of(&self, host: Host) -> &Namespace {
        &self.hosts[&host]
    }

    /// These take the place of all earlier cuts, at once.
    pub fn cut(&self, cuts: &[Cut]) {
        let rule = |&Cut { from, to, percent }: &Cut| {
            let sample = format!("-m statistic --mode random --probability {}", f64::from(percent) / 100.0);
            format!("-A FORWARD -s {} -d {} {} -j DROP\n", from.ip(), to.ip(), if percent < 100 { &sample } else { "" })
        };
        let rules = String::from_iter(cuts.iter().map(rule));
        self.router.feed("iptables-restore", &["--wait"], &format!("*filter\n{rules}COMMIT\n"));
    }
}
