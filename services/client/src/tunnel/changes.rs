//! Wakes those who follow a file or a directory. They share one inotify instance, since a user has only 128.

use std::collections::BTreeMap;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::watch;
use tokio::task::AbortHandle;

/// The instance lasts only while somebody follows something.
#[derive(Default)]
pub struct Changes(Mutex<Weak<Running>>);

struct Running {
    instance: Arc<Instance>,
    reader: AbortHandle,
}

struct Instance {
    events: AsyncFd<OwnedFd>,
    watches: Mutex<BTreeMap<i32, watch::Sender<()>>>,
}

pub struct Watch {
    running: Arc<Running>,
    number: i32,
    /// `None` only while it is dropped.
    woken: Option<watch::Receiver<()>>,
}

impl Changes {
    /// A directory's watch covers the files in it. A file's removal counts as a change.
    pub fn watch(&self, what: impl AsFd) -> io::Result<Watch> {
        let running = self.running()?;
        let mut watches = running.instance.watches.lock();
        let path = format!("/proc/self/fd/{}", what.as_fd().as_raw_fd());
        let number = inotify::add_watch(&running.instance.events, path, WatchFlags::MODIFY | WatchFlags::ATTRIB)?;
        let woken = Some(watches.entry(number).or_default().subscribe());
        drop(watches);
        Ok(Watch { running, number, woken })
    }

    fn running(&self) -> io::Result<Arc<Running>> {
        let mut current = self.0.lock();
        if let Some(running) = current.upgrade() {
            return Ok(running);
        }
        let events = crate::sys::awaitable(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?)?;
        let instance = Arc::new(Instance { events, watches: Mutex::default() });
        let running = Arc::new(Running { reader: tokio::spawn(instance.clone().read()).abort_handle(), instance });
        *current = Arc::downgrade(&running);
        Ok(running)
    }
}

impl Instance {
    async fn read(self: Arc<Self>) {
        while self.events.async_io(Interest::READABLE, |events| self.wake_followers(events)).await.is_ok() {}
    }

    fn wake_followers(&self, events: &OwnedFd) -> io::Result<()> {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let (mut reader, watches) = (inotify::Reader::new(events, &mut buffer), self.watches.lock());
        loop {
            let event = reader.next()?;
            if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                watches.values().for_each(|followers| followers.send_replace(()));
            } else if let Some(followers) = watches.get(&event.wd()) {
                followers.send_replace(());
            }
            if reader.is_buffer_empty() {
                return Ok(());
            }
        }
    }
}

impl Watch {
    /// Returns once there has been a change since the last call.
    pub async fn next(&mut self) {
        if let Some(woken) = &mut self.woken {
            // The sender is kept for as long as any receiver.
            let _ = woken.changed().await;
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let Instance { events, watches } = &*self.running.instance;
        let mut watches = watches.lock();
        self.woken = None;
        if watches.get(&self.number).is_some_and(watch::Sender::is_closed) {
            watches.remove(&self.number);
            // The kernel has already dropped the watch of what was removed.
            let _ = inotify::remove_watch(events, self.number);
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.reader.abort();
    }
}
