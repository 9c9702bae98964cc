//! A socket that leads to the machine's Docker engine, so that a test can take the engine away without touching it.

use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::{Arc, Weak};
use std::{io, thread};

use parking_lot::Mutex;

const ENGINE: &str = "/var/run/docker.sock";

pub struct Relay {
    /// Both ends of each. `None` while it is cut.
    connections: Arc<Mutex<Option<Vec<Weak<UnixStream>>>>>,
}

impl Relay {
    pub fn at(socket: &Path) -> Self {
        let relay = Self { connections: Arc::new(Mutex::new(Some(Vec::new()))) };
        let (listener, connections) = (UnixListener::bind(socket).unwrap(), relay.connections.clone());
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                if let Some(connections) = &mut *connections.lock() {
                    let [near, far] = [near, UnixStream::connect(ENGINE).unwrap()].map(Arc::new);
                    connections.retain(|socket| socket.strong_count() > 0);
                    connections.extend([&near, &far].map(Arc::downgrade));
                    for (from, to) in [(near.clone(), far.clone()), (far, near)] {
                        thread::spawn(move || (io::copy(&mut &*from, &mut &*to), to.shutdown(Shutdown::Write)));
                    }
                }
            }
        });
        relay
    }

    /// New connections are closed too, until it is mended.
    pub fn cut(&self) {
        for socket in self.connections.lock().take().iter().flatten().filter_map(Weak::upgrade) {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }

    pub fn mend(&self) {
        self.connections.lock().get_or_insert_default();
    }
}
