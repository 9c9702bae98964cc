//! `${...}` in a job's text. What is put in is never looked at again, so a value can't smuggle in a reference.

use std::borrow::Cow;
use std::collections::BTreeMap;

use drover_model::NodeInfo;
use serde_json::Value;

use crate::lifecycle::StartError;

/// For all of one task's references together. It is twice what Linux usually lets a process be given.
const MAX_EXPANDED_BYTES: usize = 4 << 20;
/// An unknown name that starts so is a mistake. Any other may be meant for a shell.
const OWN_PREFIXES: [&str; 4] = ["NOMAD_", "node.", "attr.", "meta."];

pub type Variables = BTreeMap<String, String>;

pub struct Interpolator<'a> {
    node: &'a NodeInfo,
    region: &'a str,
    budget: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    /// Unknown references stay as they are.
    Variable,
    /// `$${` stands for `${`, and an unknown reference to the node or the allocation is an error.
    Config,
}

impl<'a> Interpolator<'a> {
    pub fn new(node: &'a NodeInfo, region: &'a str) -> Self {
        Self { node, region, budget: MAX_EXPANDED_BYTES }
    }

    /// For `env` and `meta`.
    pub fn text(&mut self, text: &str, variables: &Variables) -> Result<String, StartError> {
        self.expand(text, variables, Place::Variable)
    }

    /// For a driver's options.
    pub fn config(&mut self, value: &mut Value, variables: &Variables) -> Result<(), StartError> {
        match value {
            Value::String(text) => *text = self.expand(text, variables, Place::Config)?,
            Value::Array(items) => items.iter_mut().try_for_each(|item| self.config(item, variables))?,
            Value::Object(fields) => fields.values_mut().try_for_each(|field| self.config(field, variables))?,
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
        Ok(())
    }

    fn expand(&mut self, mut text: &str, variables: &Variables, place: Place) -> Result<String, StartError> {
        let mut expanded = String::new();
        while let Some((before, after)) = text.split_once("${") {
            let escaped = before.strip_suffix('$').filter(|_| place == Place::Config);
            expanded.push_str(escaped.unwrap_or(before));
            let reference = reference(after).filter(|_| escaped.is_none());
            match reference.map(|(name, rest)| (name, self.lookup(name, variables), rest)) {
                Some((_, Some(value), rest)) => {
                    self.budget = self.budget.checked_sub(value.len()).ok_or_else(|| {
                        StartError::permanent(format!("its references expand to over {MAX_EXPANDED_BYTES} bytes"))
                    })?;
                    expanded.push_str(&value);
                    text = rest;
                }
                Some((name, None, _)) if place == Place::Config && is_own(name) => {
                    return Err(StartError::permanent(format!("config refers to ${{{name}}}, which is not set here")));
                }
                _ => {
                    expanded.push_str("${");
                    text = after;
                }
            }
        }
        Ok(expanded + text)
    }

    fn lookup<'v>(&self, name: &str, variables: &'v Variables) -> Option<Cow<'v, str>>
    where
        'a: 'v,
    {
        let indexed = name.strip_prefix("env[\"").and_then(|rest| rest.strip_suffix("\"]"));
        let variable = variables.get(indexed.unwrap_or(name)).map(Cow::from);
        variable.or_else(|| if name == "node.region" { Some(self.region.into()) } else { self.node.lookup(name) })
    }
}

/// The name at the start of `text`, and what follows its closing brace.
fn reference(text: &str) -> Option<(&str, &str)> {
    let (name, rest) = text.split_at(text.find(['}', '$'])?);
    Some((name, rest.strip_prefix('}')?))
}

fn is_own(name: &str) -> bool {
    // `${NOMAD_META_x:-default}` is the shell's.
    let plain = name.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '.' | '-'));
    plain && OWN_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}
