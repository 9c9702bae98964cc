//! Loopback ports that no other test is using, in this process or in any other.

use std::net::{Ipv4Addr, TcpStream, UdpSocket};
use std::ops::Range;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// Below the dynamic ports of tasks, and below those that the kernel gives to outgoing connections.
const RANGE: Range<u16> = 10_000..14_000;
const SINGLES: Range<u16> = 9_700..10_000;
/// What `drover dev` may use.
const BLOCK: u16 = 500;
/// On a machine with many cores there are more tests than blocks, and they queue here.
const QUEUE_LIMIT: Duration = Duration::from_secs(600);

/// A block of TCP ports, held for as long as this value lives.
pub struct Ports {
    first: u16,
    /// The UDP port of the same number is the lock: the kernel gives it to one holder, and frees it if that one dies.
    _claim: UdpSocket,
}

impl Ports {
    pub fn claim() -> Self {
        let started = Instant::now();
        loop {
            if let Some(ports) = RANGE.step_by(BLOCK.into()).find_map(Self::try_claim) {
                return ports;
            }
            assert!(started.elapsed() < QUEUE_LIMIT, "no block of {BLOCK} ports in {RANGE:?} became free");
            sleep(Duration::from_millis(200));
        }
    }

    fn try_claim(first: u16) -> Option<Self> {
        let ports = Self { first, _claim: UdpSocket::bind((Ipv4Addr::LOCALHOST, first)).ok()? };
        ports.are_free().then_some(ports)
    }

    pub fn first(&self) -> u16 {
        self.first
    }

    /// Whether nothing listens on any of them.
    pub fn are_free(&self) -> bool {
        // Binding would tell too, but a process that another thread is starting could inherit the port for a moment.
        (self.first..self.first + BLOCK).all(|port| TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_err())
    }
}

/// One TCP port, for a server that needs no block. It is held in the same way.
pub struct Port {
    pub number: u16,
    _claim: UdpSocket,
}

impl Port {
    pub fn claim() -> Self {
        let try_claim = |number| {
            let port = Self { number, _claim: UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()? };
            TcpStream::connect((Ipv4Addr::LOCALHOST, number)).is_err().then_some(port)
        };
        SINGLES.into_iter().find_map(try_claim).expect("a free port")
    }
}
