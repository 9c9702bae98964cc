//! ACL policies, in Nomad's language: HCL without expressions, or the same shape in JSON.

use drover_model::access::{Capability, Rules, Subject};

use crate::plain::{Plain, Setting, settings};
use crate::problem::{Problem, Problems, Report, quoted};
use crate::source::{At, Sources};

const TOP_LEVEL: [Subject; 8] = {
    use Subject::*;
    [Namespace, NodePool, HostVolume, Node, Agent, Operator, Quota, Plugin]
};
const MAX_NAME_BYTES: usize = 128;

/// `name` is only for messages.
pub fn read_policy(name: &str, text: &[u8]) -> Result<Rules, Problems> {
    let mut sources = Sources::default();
    let settings = sources.add(name, text).and_then(|source| settings(&source, "a policy"));
    let mut reader = Reader { rules: Rules::default(), report: Report::default() };
    match settings {
        Ok(settings) => settings.iter().for_each(|setting| reader.top_level(setting)),
        Err(problem) => reader.report.add(problem),
    }
    if reader.report.is_empty() { Ok(reader.rules) } else { Err(reader.report.finish(&sources)) }
}

struct Reader {
    rules: Rules,
    report: Report,
}

impl Reader {
    fn top_level(&mut self, setting: &Setting) {
        let Some(&subject) = TOP_LEVEL.iter().find(|subject| subject.word() == setting.name) else {
            return self.unknown(setting.at, "block", &setting.name, &TOP_LEVEL.map(Subject::word));
        };
        if subject.capabilities().is_empty() {
            let body = self.body(setting);
            let grant = self.grant(subject, body, "");
            return self.rules.grant(subject, "", grant);
        }
        for (name, body) in self.labelled(subject, setting) {
            let grant = self.grant(subject, body, name);
            self.rules.grant(subject, name, grant);
        }
    }

    fn variables(&mut self, namespace: &str, variables: &Setting) {
        for setting in self.body(variables) {
            if setting.name != Subject::Variable.word() {
                self.unknown(setting.at, "block", &setting.name, &[Subject::Variable.word()]);
                continue;
            }
            for (path, body) in self.labelled(Subject::Variable, setting) {
                let grant = self.grant(Subject::Variable, body, path);
                self.rules.grant_variables(namespace, path, grant);
            }
        }
    }

    /// What the body of one rule gives.
    fn grant(&mut self, subject: Subject, body: &[Setting], name: &str) -> Vec<Capability> {
        let (dispositions, capabilities) = (subject.dispositions(), subject.capabilities());
        let offered = [
            ("policy", !dispositions.is_empty()),
            ("capabilities", !capabilities.is_empty()),
            ("variables", subject == Subject::Namespace),
        ];
        let offered = Vec::from_iter(offered.into_iter().filter_map(|(word, is_offered)| is_offered.then_some(word)));
        let mut grant = Vec::new();
        for setting @ Setting { at, value, .. } in body {
            match (setting.name.as_str(), value) {
                (word, _) if !offered.contains(&word) => self.unknown(*at, "setting", word, &offered),
                ("variables", _) => self.variables(name, setting),
                ("policy", Plain::Text(word)) => match dispositions.iter().find(|(known, _)| known == word) {
                    Some((_, given)) => grant.extend(*given),
                    None if word.is_empty() => {}
                    None => self.unknown(*at, "policy", word, &Vec::from_iter(dispositions.iter().map(|it| it.0))),
                },
                ("policy", _) => self.report.add(Problem::error(*at, "policy must be a string")),
                (_, Plain::List(words)) => {
                    let known = Vec::from_iter(capabilities.iter().map(|capability| capability.word()));
                    for word in words {
                        match known.iter().position(|known| known == word) {
                            Some(position) => grant.push(capabilities[position]),
                            None => self.unknown(*at, "capability", word, &known),
                        }
                    }
                }
                _ => self.report.add(Problem::error(*at, "capabilities must be a list of strings")),
            }
        }
        grant
    }

    fn body<'a>(&self, setting: &'a Setting) -> &'a [Setting] {
        let Plain::Block(body) = &setting.value else {
            self.report.add(Problem::error(setting.at, format!("{} must be a block", quoted(&setting.name))));
            return &[];
        };
        body
    }

    /// The name and the body of each rule.
    fn labelled<'a>(&self, subject: Subject, setting: &'a Setting) -> Vec<(&'a str, &'a [Setting])> {
        let (word, rules) = (subject.word(), self.body(setting));
        let others = match subject {
            Subject::Namespace => "*-",
            Subject::Variable => "*-_~/",
            _ => "*-_.",
        };
        let mut named = Vec::new();
        for Setting { name, at, value } in rules {
            let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c));
            match value {
                Plain::Block(body)
                    if is_plain && (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.starts_with('/') =>
                {
                    named.push((name.as_str(), &body[..]));
                }
                Plain::Block(_) => {
                    let help = format!("it is 1 to {MAX_NAME_BYTES} letters, digits and {others}, with no / first");
                    self.report.add(Problem::error(*at, format!("no {word} is called {}", quoted(name))).help(help));
                }
                _ => self.report.add(Problem::error(setting.at, format!("{word} needs a name, such as \"*\""))),
            }
        }
        named
    }

    fn unknown(&self, at: At, what: &str, word: &str, known: &[&str]) {
        let problem = Problem::error(at, format!("unknown {what} {}", quoted(word)));
        self.report
            .add(problem.help(format!("it is one of {}", known.join(", "))).suggest(word, known.iter().copied()));
    }
}
