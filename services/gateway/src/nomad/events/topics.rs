//! What a caller of the event stream follows.

use drover_model::access::{Capability, Need, Subject};
use drover_model::{Name, Record};
use serde::Serialize;

use crate::error::{Error, Result};

const MAX_TOPICS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Topic {
    Node,
    Job,
    Deployment,
    Evaluation,
    Allocation,
    Service,
}

impl Topic {
    const ALL: [Self; 6] = [Self::Node, Self::Job, Self::Deployment, Self::Evaluation, Self::Allocation, Self::Service];
}

/// `None` is `*`.
struct Interest {
    topic: Option<Topic>,
    key: Option<String>,
}

pub struct Subscription {
    interests: Vec<Interest>,
    namespace: Option<Name>,
}

impl Subscription {
    /// Each of `topics` is `Topic` or `Topic:key`. With none, it follows everything.
    pub fn new<'a>(topics: impl Iterator<Item = &'a str>, namespace: Option<Name>) -> Result<Self> {
        let mut interests = topics.filter(|text| !text.is_empty()).map(interest).collect::<Result<Vec<_>>>()?;
        if interests.len() > MAX_TOPICS {
            return Err(Error::invalid(format!("a stream follows at most {MAX_TOPICS} topics")));
        } else if interests.is_empty() {
            interests.push(Interest { topic: None, key: None });
        }
        Ok(Self { interests, namespace })
    }

    /// What is asked for by name is refused, where the rest is only left out.
    pub fn need(&self) -> Need {
        let of_any = || Need::Any([Topic::Job, Topic::Node].map(|topic| self.need_of(topic)).into());
        Need::All(self.interests.iter().map(|it| it.topic.map_or_else(of_any, |topic| self.need_of(topic))).collect())
    }

    pub fn need_of(&self, topic: Topic) -> Need {
        match topic {
            Topic::Node => Need::of(Subject::Node, Capability::Read),
            _ => Need::within(self.namespace.as_ref(), Capability::ReadJob),
        }
    }

    pub fn follows(&self, topic: Topic) -> bool {
        self.interests_in(topic).next().is_some()
    }

    /// As far as can be told from the record alone.
    pub fn may_concern(&self, record: &Record) -> bool {
        match record {
            Record::Node(_) => self.follows(Topic::Node),
            Record::Job(job) => self.covers(&job.key.namespace) && self.wants(Topic::Job, &job.key.id, &[]),
            Record::Deployment(_) => self.follows(Topic::Deployment),
            Record::Eval(_) => self.follows(Topic::Evaluation),
            Record::Alloc(_) => self.follows(Topic::Allocation) || self.follows(Topic::Service),
            _ => false,
        }
    }

    pub fn covers(&self, namespace: &str) -> bool {
        self.namespace.as_ref().is_none_or(|only| only == namespace)
    }

    pub fn wants(&self, topic: Topic, key: &str, filter_keys: &[String]) -> bool {
        let is_named = |wanted: &String| wanted == key || filter_keys.contains(wanted);
        self.interests_in(topic).any(|interest| interest.key.as_ref().is_none_or(is_named))
    }

    fn interests_in(&self, topic: Topic) -> impl Iterator<Item = &Interest> {
        self.interests.iter().filter(move |interest| interest.topic.is_none_or(|only| only == topic))
    }
}

fn interest(text: &str) -> Result<Interest> {
    let (name, key) = text.split_once(':').unwrap_or((text, "*"));
    let topic = Topic::ALL.into_iter().find(|topic| format!("{topic:?}") == name);
    if topic.is_none() && name != "*" {
        let known = Topic::ALL.map(|topic| format!("{topic:?}")).join(", ");
        return Err(Error::invalid(format!("the topic {name:?} is not supported: there are {known} and *")));
    }
    Ok(Interest { topic, key: (key != "*").then(|| key.to_owned()) })
}
