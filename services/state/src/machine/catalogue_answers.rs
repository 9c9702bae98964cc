//! Nodes' reads of the catalogue. Thousands of tasks may follow one service, and all ask again when it changes.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use bytes::Bytes;
use drover_ledger::Ledger;
use drover_model::codec::Wire;
use drover_model::{Index, Name, Query};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};

use crate::blocking;

/// Long enough for one crowd to pass.
const KEPT: Duration = Duration::from_secs(2);

/// An excerpt, which is encoded on another thread when it is first awaited.
pub type SharedAnswer = Shared<BoxFuture<'static, Bytes>>;

pub struct CatalogueAnswers {
    /// Each with the indexes for which it holds.
    answers: HashMap<Query, ([Index; 2], SharedAnswer)>,
    since: Instant,
}

impl Default for CatalogueAnswers {
    fn default() -> Self {
        Self { answers: HashMap::new(), since: Instant::now() }
    }
}

impl CatalogueAnswers {
    pub fn get(&mut self, query: Query, ledger: &Ledger) -> SharedAnswer {
        if self.since.elapsed() > KEPT {
            *self = Self::default();
        }
        // A listing also has its node's name and address.
        let as_of = [&query, &Query::Nodes { prefix: Name::default() }].map(|query| ledger.changed_at(query));
        if let Some((_, answer)) = self.answers.get(&query).filter(|(known, _)| *known == as_of) {
            return answer.clone();
        }
        let excerpt = ledger.read(&query);
        let answer = blocking(move || excerpt.encode()).boxed().shared();
        self.answers.insert(query, (as_of, answer.clone()));
        answer
    }
}

#[cfg(test)]
mod tests {
    use drover_model::Cursor;

    use super::*;

    #[tokio::test]
    async fn one_encoding_serves_all_who_ask_the_same_until_the_answer_changes() {
        let mut answers = CatalogueAnswers { since: Instant::now() + Duration::from_secs(3600), ..Default::default() };
        let [now, later] = [5, 6].map(|index| Ledger::mirroring(Cursor { index: Index(index), ..Cursor::default() }));
        let [first, second, third] =
            [&now, &now, &later].map(|it| answers.get(Query::Services { namespace: None }, it));
        let (first, second, third) = (first.await, second.await, third.await);
        assert!(first.as_ptr() == second.as_ptr() && first != third);
    }
}
