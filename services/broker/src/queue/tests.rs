//! One suite for both queues, then what only a shared one must do.

use std::time::Duration;

use drover_integration::harness::{Detour, PATIENCE, Redis, until};
use drover_model::{Epoch, Incarnation, Index, Timestamp};
use tokio::time::{Instant, timeout};

use super::*;
use crate::core::{FIRST_REST, LeaseQueue, Work};

const LONG: Span = Span::hours(1);
const SHORT: Span = Span::millis(150);
/// Offered last and lowest, so that its arrival shows that nothing else is ready.
const LAST: u64 = 999_999;

fn at(index: u64) -> Cursor {
    Cursor { index: Index(index), ..Cursor::default() }
}

/// A job is as old as its number.
fn offer(job: u64, namespace: &str, priority: u8, index: u64) -> Edit {
    let (namespace, since) = (namespace.into(), Index(job));
    Edit::Offer(Work { job: Incarnation(job), namespace, priority, since, index: Index(index) })
}

fn plain(job: u64) -> Edit {
    offer(job, "default", 50, 1)
}

fn jobs(leases: &[Lease]) -> Vec<u64> {
    leases.iter().map(|lease| lease.job.0).collect()
}

/// A broker's view of a queue, and the work that it would rebuild it from.
struct Broker<Q> {
    queue: Q,
    work: Vec<Edit>,
}

impl<Q: Queue> Broker<Q> {
    fn on(queue: Q) -> Self {
        Self { queue, work: Vec::new() }
    }

    /// As a broker does. On a busy machine its tenure can run out between any two calls.
    async fn edit(&mut self, mut edits: Vec<Edit>) {
        self.work.extend(edits.clone());
        let feed = async {
            while !self.queue.edit(edits, at(0)).await.unwrap_or(false) {
                while !self.queue.claim(at(0)).await.unwrap_or(false) {
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
                edits = self.work.clone();
            }
        };
        timeout(PATIENCE, feed).await.unwrap();
    }

    async fn lease(&self, capacity: usize) -> Vec<Lease> {
        timeout(PATIENCE, self.queue.lease(capacity)).await.unwrap()
    }

    /// Everything that is ready, which may be nothing.
    async fn lease_all(&mut self) -> Vec<Lease> {
        self.edit(vec![offer(LAST, "z", 0, 1)]).await;
        let mut leases = self.lease(10_000).await;
        let last = leases.pop().unwrap();
        assert_eq!(last.job.0, LAST);
        self.edit(vec![Edit::Withdraw(last.job)]).await;
        self.queue.release(vec![last.release(None)]).await;
        leases
    }
}

async fn work_goes_by_priority_then_namespace_in_turn_then_age<Q: Queue>(new: impl Fn(Span) -> Q) {
    let mut broker = Broker::on(new(LONG));
    let work = [(20, "a", 50), (3, "a", 50), (100, "a", 50), (4, "a-b", 50), (5, "b", 100), (6, "a", 1), (7, "b", 50)];
    broker.edit(work.map(|(job, namespace, priority)| offer(job, namespace, priority, 1)).into()).await;
    assert_eq!(jobs(&broker.lease(3).await), [5, 3, 4]);
    assert_eq!(jobs(&broker.lease_all().await), [7, 20, 100, 6]);
}

async fn a_job_has_one_lease_even_if_its_work_comes_back_or_the_queue_is_rebuilt<Q: Queue>(new: impl Fn(Span) -> Q) {
    let mut broker = Broker::on(new(LONG));
    broker.edit(vec![plain(1), plain(2)]).await;
    let first = broker.lease(1).await[0];
    broker.edit(vec![Edit::Withdraw(first.job), offer(1, "default", 50, 9)]).await;
    assert!(broker.queue.claim(at(0)).await.unwrap());
    broker.work = vec![offer(1, "default", 50, 9)];
    broker.edit(broker.work.clone()).await;
    assert_eq!(broker.lease_all().await, []);
    broker.queue.release(vec![first.release(Some(Index(8)))]).await;
    assert_eq!(Vec::from_iter(broker.lease_all().await.iter().map(|lease| lease.index)), [Index(9)]);
    broker.queue.release(vec![first.release(None)]).await;
    assert_eq!(broker.lease_all().await, [], "a release that is sent again does not end the next lease");
}

async fn a_lease_runs_out_and_unfinished_work_rests<Q: Queue>(new: impl Fn(Span) -> Q) {
    let mut broker = Broker::on(new(SHORT));
    broker.edit(vec![plain(1)]).await;
    let started = Instant::now();
    let (first, second) = (broker.lease(1).await[0], broker.lease(1).await[0]);
    assert!(started.elapsed() >= Duration::from(SHORT) && first.token != second.token);

    let mut broker = Broker::on(new(LONG));
    broker.edit(vec![plain(1)]).await;
    let mut lease = broker.lease(1).await[0];
    for rest in [FIRST_REST, FIRST_REST.times(2)] {
        let started = Instant::now();
        broker.queue.release(vec![lease.release(Some(Index(1)))]).await;
        lease = broker.lease(1).await[0];
        assert!(started.elapsed() >= Duration::from(rest));
    }
}

async fn any_calls_give_what_the_core_would<Q: Queue>(new: impl Fn(Span) -> Q) {
    for seed in 0..3 {
        let (mut broker, mut core) = (Broker::on(new(LONG)), LeaseQueue::new(LONG));
        let (mut rng, mut held) = (fastrand::Rng::with_seed(seed), Vec::new());
        for step in 1..150 {
            let edit = |rng: &mut fastrand::Rng| match (rng.u64(1..40), rng.u8(..4)) {
                (job, 0) => Edit::Withdraw(Incarnation(job)),
                (job, _) => {
                    offer(job, ["a", "a-1", "a0", "B", "b"][rng.usize(..5)], [1, 50, 100][rng.usize(..3)], step)
                }
            };
            let edits = Vec::from_iter((0..rng.usize(..4)).map(|_| edit(&mut rng)));
            edits.iter().for_each(|edit| core.edit(edit.clone()));
            broker.edit(edits).await;

            let expected = core.lease(rng.usize(..3), Timestamp(0));
            if !expected.is_empty() {
                let leases = broker.lease(expected.len()).await;
                let told = |leases: &[Lease]| Vec::from_iter(leases.iter().map(|lease| (lease.job, lease.index)));
                assert_eq!(told(&leases), told(&expected), "seed {seed}, step {step}");
                held.extend(leases.into_iter().zip(expected));
            }
            if !held.is_empty() && rng.bool() {
                let (lease, twin) = held.swap_remove(rng.usize(..held.len()));
                core.release(twin.release(None), Timestamp(0));
                broker.queue.release(vec![lease.release(None)]).await;
            }
        }
    }
}

macro_rules! on_both {
    ($($test:ident,)+) => {
        mod in_memory {
            $(#[tokio::test]
            async fn $test() {
                super::$test(super::MemoryQueue::new).await;
            })+
        }

        mod in_redis {
            $(#[tokio::test]
            async fn $test() {
                let Some(redis) = super::Redis::new() else { return };
                let prefix = || fastrand::u64(..).to_string();
                super::$test(|lease_time| super::RedisQueue::new(&redis.url(), &prefix(), lease_time).unwrap()).await;
            })+
        }
    };
}

on_both! {
    work_goes_by_priority_then_namespace_in_turn_then_age,
    a_job_has_one_lease_even_if_its_work_comes_back_or_the_queue_is_rebuilt,
    a_lease_runs_out_and_unfinished_work_rests,
    any_calls_give_what_the_core_would,
}

fn sharing(redis: &Redis) -> Broker<RedisQueue> {
    Broker::on(RedisQueue::new(&redis.url(), "drover", LONG).unwrap())
}

#[tokio::test]
async fn brokers_share_the_work_and_one_takes_over_from_a_silent_feeder() {
    let Some(redis) = Redis::new() else { return };
    let (mut first, mut second) = (sharing(&redis), sharing(&redis));
    first.edit((1..=3000).map(plain).collect()).await;
    let (some, others) = tokio::join!(first.lease(1500), second.lease(1499));
    let mut leased = [jobs(&some), jobs(&others)].concat();
    leased.sort_unstable();
    assert_eq!(leased, Vec::from_iter(1..3000));

    second.edit(first.work.clone()).await;
    assert!(!first.queue.edit(vec![plain(5000)], at(0)).await.unwrap());
    second.queue.release(vec![some[0].release(None)]).await;
    assert_eq!(jobs(&second.lease_all().await), [some[0].job.0, 3000]);
}

#[tokio::test]
async fn a_feeder_that_stays_behind_the_ledger_is_replaced() {
    let Some(redis) = Redis::new() else { return };
    let (mut stuck, ahead) = (sharing(&redis), sharing(&redis));
    stuck.edit(Vec::new()).await;
    // However long the machine stalls, only the rule under test can end this tenure.
    until_persistent(&redis, &mut stuck).await;
    assert!(!ahead.queue.claim(at(7)).await.unwrap(), "to be behind for a moment is usual");
    let takes_over = async {
        while !ahead.queue.claim(at(7)).await.unwrap() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    timeout(PATIENCE, takes_over).await.unwrap();
}

async fn until_persistent(redis: &Redis, feeder: &mut Broker<RedisQueue>) {
    while redis.call(&["PERSIST", "drover:feeder"]) != "1" {
        feeder.edit(Vec::new()).await;
    }
}

#[tokio::test]
async fn a_feeder_notices_that_redis_has_forgotten_all_or_only_the_latest() {
    let Some(mut redis) = Redis::new() else { return };
    let mut broker = sharing(&redis);
    broker.edit(vec![plain(1)]).await;
    redis.flush();
    assert!(!broker.queue.edit(Vec::new(), at(0)).await.unwrap());
    broker.edit(Vec::new()).await;

    until_persistent(&redis, &mut broker).await;
    redis.call(&["SAVE"]);
    broker.edit(vec![plain(2)]).await;
    redis.kill();
    redis.start();
    let first_answer = async {
        loop {
            // The first call only finds the connection broken.
            if let Ok(is_in_step) = broker.queue.edit(Vec::new(), at(0)).await {
                return is_in_step;
            }
        }
    };
    assert!(!timeout(PATIENCE, first_answer).await.unwrap());
    assert_eq!(jobs(&broker.lease_all().await), [1, 2]);
}

#[tokio::test]
async fn a_feeder_that_missed_a_restore_is_replaced_for_good() {
    let Some(redis) = Redis::new() else { return };
    let (mut stale, current) = (sharing(&redis), sharing(&redis));
    until_persistent(&redis, &mut stale).await;
    let restored = Cursor { epoch: Epoch::MAX, index: Index(1) };
    let takes_over = async {
        while !current.queue.claim(restored).await.unwrap() || redis.call(&["PERSIST", "drover:feeder"]) != "1" {}
    };
    timeout(PATIENCE, takes_over).await.unwrap();
    assert!(!stale.queue.claim(at(500)).await.unwrap());
}

#[tokio::test]
async fn no_work_goes_with_a_key_that_is_evicted() {
    let Some(redis) = Redis::new() else { return };
    for keys in [&["ranks"][..], &["indexes"], &["ranks", "indexes"], &["ready"], &["tokens"], &["expiries"]] {
        redis.flush();
        let mut broker = sharing(&redis);
        broker.edit(vec![plain(1), plain(2), plain(3)]).await;
        broker.lease(1).await;
        keys.iter().for_each(|key| assert_eq!(redis.call(&["DEL", &format!("drover:{key}")]), "1"));
        assert!(!broker.queue.edit(Vec::new(), at(0)).await.unwrap(), "{keys:?}");
        let is_lease_lost = matches!(keys, ["tokens" | "expiries"]);
        assert_eq!(jobs(&broker.lease_all().await), [1, 2, 3][usize::from(!is_lease_lost)..], "{keys:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_broker_outlasts_a_refused_login_silence_and_a_failover() {
    let (Some(old), Some(new)) = (Redis::new(), Redis::new()) else { return };
    let detour = Detour::to(old.port());
    let url = format!("redis://drover:word@127.0.0.1:{}", detour.port);
    let queue = || RedisQueue::new(&url, "drover", LONG).unwrap();
    let (mut broker, listener) = (Broker::on(queue()), queue());
    tokio::spawn(async move { listener.listen().await });
    assert!(broker.queue.claim(at(0)).await.is_err());
    for redis in [&old, &new] {
        // As docs/operations.md has it.
        let line = "ACL SETUSER drover on >word ~drover:* &drover:* +@all -@dangerous";
        assert_eq!(redis.call(&Vec::from_iter(line.split(' '))), "OK");
    }
    broker.edit(vec![plain(1)]).await;

    let is_heard = |redis: &Redis| redis.call(&["PUBSUB", "NUMSUB", "drover:news"]) != "drover:news\n0";
    until("the broker to listen", || is_heard(&old));
    detour.lead_to(new.port());
    detour.strand();
    broker.edit(vec![plain(2)]).await;
    until("the broker to listen again", || is_heard(&new));

    detour.lead_to(old.port());
    assert_eq!(new.call(&["REPLICAOF", "127.0.0.1", &old.port().to_string()]), "OK");
    broker.edit(vec![plain(3)]).await;
    assert_eq!(jobs(&broker.lease_all().await), [1, 2, 3]);
}
