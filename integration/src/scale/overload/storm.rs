//! Finds how many calls a second a cluster serves, and then makes ten times as many, however it answers.

use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use tokio::runtime::Builder;
use tokio::time::timeout;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Status};

use crate::harness::Api;
use crate::scale::Figures;

const FACTOR: f64 = 10.0;
const CONNECTIONS: usize = 8;
const TICK: Duration = Duration::from_millis(5);

pub fn storm(
    api: &Api,
    title: &str,
    lasting: Duration,
    figures: &mut Figures,
    call: impl AsyncFn(Channel) -> Result<(), Status>,
) {
    Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let connect = |_| Endpoint::from_shared(api.url().to_owned()).unwrap().connect_lazy();
        let channels = Vec::from_iter((0..CONNECTIONS).map(connect));
        let start = Instant::now();
        let patiently = async |channel: &Channel| {
            let mut served = 0_u32;
            while served == 0 || start.elapsed() < lasting / 5 {
                call(channel.clone()).await.unwrap();
                served += 1;
            }
            served
        };
        let served: u32 = join_all(channels.iter().map(patiently)).await.into_iter().sum();
        let capacity = f64::from(served) / start.elapsed().as_secs_f64();

        let (start, mut open, mut offered, mut codes) = (Instant::now(), FuturesUnordered::new(), 0, Vec::new());
        while start.elapsed() < lasting || !open.is_empty() {
            while start.elapsed() < lasting && (offered as f64) < start.elapsed().as_secs_f64() * capacity * FACTOR {
                open.push(call(channels[offered % CONNECTIONS].clone()));
                offered += 1;
            }
            let collect = async {
                while let Some(outcome) = open.next().await {
                    codes.push(outcome.map_or_else(|status| status.code(), |()| Code::Ok));
                }
                std::future::pending::<()>().await;
            };
            let _ = timeout(TICK, collect).await;
        }
        let [served, busy] =
            [Code::Ok, Code::ResourceExhausted].map(|code| codes.iter().filter(|it| **it == code).count());
        figures.add(format!("{title}: served a second, by {CONNECTIONS} callers that wait"), capacity);
        figures.add(format!("{title}: offered a second"), offered as f64 / lasting.as_secs_f64());
        figures.add(format!("{title}: served a second, under that"), served as f64 / start.elapsed().as_secs_f64());
        figures.add(format!("{title}: told that it is busy"), busy as f64);
        let others = Vec::from_iter(codes.iter().filter(|it| ![Code::Ok, Code::ResourceExhausted].contains(it)));
        assert!(others.is_empty(), "{} calls failed otherwise than as busy, with {:?}", others.len(), others[0]);
        figures.add(
            format!("{title}: from the last call until the last answer, s"),
            (start.elapsed() - lasting).as_secs_f64(),
        );
    });
}
