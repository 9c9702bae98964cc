//! The instances of the names that have been asked for lately. Each name is followed with a blocking read, so an answer
//! costs the cluster nothing, is up to date, and can still be given while the cluster is out of reach.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use drover_link::{Backoff, ReadOptions, StateLink};
use drover_model::{Index, Listing, Query};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::Instant;

/// Any further name is read afresh for each question.
const MAX_FOLLOWED: usize = 1024;
const MAX_FIRST_READS: usize = 256;
/// Less than a resolver waits.
const PATIENCE: Duration = Duration::from_secs(3);
const WAIT: Duration = Duration::from_secs(60);
const FORGET_AFTER: Duration = Duration::from_secs(600);
/// Each change is read whole. This pause for each instance keeps a large service's churn from loading the cluster.
const PAUSE_PER_INSTANCE: Duration = Duration::from_millis(1);

type Followed = Arc<Mutex<HashMap<String, Known>>>;

pub struct Cache {
    link: StateLink,
    followed: Followed,
    first_reads: Semaphore,
}

struct Known {
    listings: Arc<[Listing]>,
    asked_at: Instant,
}

impl Cache {
    pub fn new(link: &StateLink) -> Self {
        Self {
            link: link.with_patience(PATIENCE),
            followed: Arc::default(),
            first_reads: Semaphore::new(MAX_FIRST_READS),
        }
    }

    /// Those of every namespace, or `None` if there is no telling now.
    pub async fn instances(&self, name: &str) -> Option<Arc<[Listing]>> {
        if let Some(known) = self.followed.lock().get_mut(name) {
            known.asked_at = Instant::now();
            return Some(known.listings.clone());
        }
        let _turn = self.first_reads.try_acquire().ok()?;
        let excerpt = self.link.read(query(name), ReadOptions::default()).await.ok()?;
        let listings = Arc::<[Listing]>::from(excerpt.instances);
        let mut followed = self.followed.lock();
        // Names that nothing offers are not followed, or a resolver's guesses would crowd out the real ones.
        if !listings.is_empty()
            && followed.len() < MAX_FOLLOWED
            && let Entry::Vacant(place) = followed.entry(name.to_owned())
        {
            place.insert(Known { listings: listings.clone(), asked_at: Instant::now() });
            tokio::spawn(follow(self.link.clone(), self.followed.clone(), name.to_owned(), excerpt.index));
        }
        Some(listings)
    }
}

fn query(name: &str) -> Query {
    Query::Service { namespace: None, name: name.into() }
}

async fn follow(link: StateLink, followed: Followed, name: String, mut after: Index) {
    let mut backoff = Backoff::default();
    while followed.lock().get(&name).is_some_and(|known| known.asked_at.elapsed() < FORGET_AFTER) {
        let Ok(excerpt) = link.read(query(&name), ReadOptions { stale: false, after, wait: WAIT }).await else {
            backoff.wait().await;
            continue;
        };
        let pause = PAUSE_PER_INSTANCE.mul_f64(excerpt.instances.len() as f64);
        (after, backoff) = (excerpt.index, Backoff::default());
        if let Some(known) = followed.lock().get_mut(&name) {
            known.listings = excerpt.instances.into();
        }
        tokio::time::sleep(pause).await;
    }
    followed.lock().remove(&name);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_question_past_the_reads_that_are_under_way_fails_at_once() {
        let mute = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let cache = Cache::new(&StateLink::new([mute.local_addr().unwrap().to_string()], drover_model::Role::Gateway));
        let mut questions = Vec::from_iter((0..=MAX_FIRST_READS).map(|_| Box::pin(cache.instances("web"))));
        let answers = Vec::from_iter(questions.iter_mut().map(futures_util::FutureExt::now_or_never));
        assert_eq!(answers.iter().position(Option::is_some), Some(MAX_FIRST_READS));
    }
}
