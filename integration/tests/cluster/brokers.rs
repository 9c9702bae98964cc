//! Several brokers on a real Redis.

use std::fs;

use drover_integration::harness::{Cluster, Redis, until, until_some};

use crate::cluster;

const BROKERS: [&str; 2] = ["broker-1", "broker-2"];
const SCHEDULERS: [&str; 2] = ["scheduler-1", "scheduler-2"];

type Strike<'a> = &'a dyn Fn(&mut Redis);

fn feeder(cluster: &Cluster) -> &'static str {
    let feeds = |name: &&str| {
        let metrics = cluster.api_of(name).try_send("GET", "/metrics", "");
        metrics.is_ok_and(|metrics| metrics.body.lines().any(|line| line == "drover_broker_feeding 1"))
    };
    until_some("a broker to feed the queue", || BROKERS.into_iter().find(feeds))
}

#[test]
fn no_work_is_lost_with_a_broker_or_with_redis() {
    let Some(mut redis) = Redis::new() else { return };
    let shape = cluster().schedulers(2).flag("brokers", 2).flag("redis", redis.url());
    let cluster = shape.env("DROVER_LEASE_TIME", "2s").start();
    let submit = |job: &str| cluster.submit(&cluster.journal.batch(job, "exit 0"));
    let until_done = |job: &str| cluster.until_statuses(job, &["complete"]);

    // Each of these strikes while the work is in the queue or leased, and no scheduler can act on it.
    let is_serving = || crate::drover().run(&["health", cluster.api_of("broker-1").url()]).code == Some(0);
    let faults: [(&str, Strike); 3] = [
        ("flushed", &|redis| redis.flush()),
        ("restarted", &|redis| {
            redis.kill();
            submit("meanwhile");
            until("a broker to say that it can't serve", || !is_serving());
            redis.start();
            until("it to serve again", is_serving);
        }),
        ("killed", &|_| cluster.kill(feeder(&cluster))),
    ];
    for (fault, strike) in faults {
        SCHEDULERS.iter().for_each(|name| cluster.freeze(name));
        let jobs = [1, 2, 3].map(|number| format!("{fault}-{number}"));
        jobs.iter().for_each(|job| submit(job));
        until("the work to reach Redis", || redis.call(&["HLEN", "drover:ranks"]) == "3");
        strike(&mut redis);
        SCHEDULERS.iter().for_each(|name| cluster.thaw(name));
        jobs.iter().for_each(|job| until_done(job));
    }
    until_done("meanwhile");

    // The other takes over, and so do its schedulers, while the first stays away.
    let frozen = feeder(&cluster);
    cluster.freeze(frozen);
    submit("without");
    until_done("without");
    cluster.thaw(frozen);
    submit("after");
    until_done("after");

    assert_eq!(cluster.journal.all().len(), 12);
    for name in BROKERS {
        let log = fs::read_to_string(cluster.data().join(format!("logs/{name}.log"))).unwrap();
        assert!(log.contains("rebuilt the queue") && !log.contains(Redis::PASSWORD), "{log}");
    }
}
