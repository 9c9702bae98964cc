//! A way to a server on loopback that can fail as an address does when it moves to another machine.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU16, AtomicU32};
use std::thread;

pub struct Detour {
    pub port: u16,
    way: Arc<Way>,
}

struct Way {
    target: AtomicU16,
    strandings: AtomicU32,
}

impl Detour {
    pub fn to(target: u16) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let way = Arc::new(Way { target: target.into(), strandings: 0.into() });
        let detour = Self { port: listener.local_addr().unwrap().port(), way: way.clone() };
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let Ok(far) = TcpStream::connect((Ipv4Addr::LOCALHOST, way.target.load(SeqCst))) else { continue };
                for (from, to) in [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)] {
                    let (way, born) = (way.clone(), way.strandings.load(SeqCst));
                    thread::spawn(move || carry(from, to, || way.strandings.load(SeqCst) == born));
                }
            }
        });
        detour
    }

    /// For new connections.
    pub fn lead_to(&self, target: u16) {
        self.way.target.store(target, SeqCst);
    }

    /// The connections that are open stay so, and carry nothing more. New ones work.
    pub fn strand(&self) {
        self.way.strandings.fetch_add(1, SeqCst);
    }
}

fn carry(mut from: TcpStream, mut to: TcpStream, is_whole: impl Fn() -> bool) {
    let mut buffer = [0; 8192];
    let _ = to.set_nodelay(true);
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        if is_whole() && to.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    if is_whole() {
        let _ = to.shutdown(Shutdown::Write);
    }
}
