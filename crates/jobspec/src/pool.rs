//! The file that describes a node pool. It is written as a policy is.

use drover_model::NodePool;

use crate::plain::{Plain, Setting, settings};
use crate::problem::{Problem, Problems, Report, quoted};
use crate::source::{At, Sources};

/// `name` is only for messages.
pub fn read_node_pool(name: &str, text: &[u8]) -> Result<NodePool, Problems> {
    let mut sources = Sources::default();
    let read = sources.add(name, text).and_then(|source| pool(&settings(&source, "a node pool")?, source.at(0..0)));
    read.map_err(|problem| {
        let report = Report::default();
        report.add(problem);
        report.finish(&sources)
    })
}

fn pool(file: &[Setting], start: At) -> Result<NodePool, Problem> {
    let labelled = match file {
        [only] if only.name == "node_pool" => block(only)?,
        _ => &[],
    };
    let [label @ Setting { value: Plain::Block(body), .. }] = labelled else {
        return Err(Problem::error(start, "the file must be one block, node_pool \"NAME\" { ... }"));
    };
    NodePool::check_name(&label.name).map_err(|error| Problem::error(label.at, error))?;
    let mut pool = NodePool { name: label.name.as_str().into(), ..NodePool::default() };
    for setting in body {
        match setting.name.as_str() {
            "description" => pool.description = text(setting)?,
            "meta" => {
                for entry in block(setting)? {
                    pool.meta.insert(entry.name.clone(), text(entry)?);
                }
            }
            "scheduler_config" => {
                let problem = Problem::error(setting.at, "a node pool's scheduler_config is not supported");
                return Err(problem.help("the cluster's scheduler configuration holds in every pool"));
            }
            other => {
                let problem = Problem::error(setting.at, format!("a node pool has no setting {}", quoted(other)));
                return Err(problem.suggest(other, ["description", "meta"]));
            }
        }
    }
    Ok(pool)
}

fn block(setting: &Setting) -> Result<&[Setting], Problem> {
    match &setting.value {
        Plain::Block(body) => Ok(body),
        _ => Err(Problem::error(setting.at, format!("{} must be a block", setting.name))),
    }
}

fn text(setting: &Setting) -> Result<String, Problem> {
    match &setting.value {
        Plain::Text(text) => Ok(text.clone()),
        _ => Err(Problem::error(setting.at, format!("{} must be text in quotes", setting.name))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pool_has_a_description_and_meta_and_nothing_else() {
        let read = |text: &str| read_node_pool("pool.hcl", text.as_bytes()).map_err(|problems| problems.to_string());
        let pool = read("node_pool \"gpu\" {\n description = \"cards\"\n meta { team = \"ml\" }\n}").unwrap();
        assert_eq!([pool.name.as_str(), &pool.description, &pool.meta["team"]], ["gpu", "cards", "ml"]);
        for (text, fault) in [
            ("node_pool \"a\" { scheduler_config {} }", "scheduler_config is not supported"),
            ("node_pool \"a\" { descripton = \"\" }", "no setting"),
            ("node_pool \"a b\" {}", "letters, digits"),
            ("node_pool {}", "one block"),
        ] {
            assert!(read(text).unwrap_err().contains(fault), "{text}");
        }
    }
}
