//! Functions that ask the world: the environment, variables, services, Consul, Vault and files.

use std::collections::BTreeMap;

use gotmpl::Value;
use sha2::{Digest, Sha256};

use super::{Call, Function, Halt, MANY, Outcome, function};
use crate::run::Annex;
use crate::value::{self, Map, entries, items, list, text, text_field};
use crate::{Need, Provider};

pub(super) const ALL: &[Function] = &[
    function("env", 1..=1, env),
    function("envOrDefault", 2..=2, env),
    function("sprig_env", 1..=1, env),
    function("mustEnv", 1..=1, |call| Some(env(call)?).filter(Value::is_truthy).ok_or("it is not set".into())),
    function("file", 1..=1, |call| call.run.insist(Need::File { path: call.text(0)?.to_owned() })),
    function("nomadVar", 1..=1, variable),
    function("nomadVarExists", 1..=1, |call| exists(call, variable_need(call)?)),
    function("nomadVarList", 0..=1, |call| variables(call, false)),
    function("nomadVarListSafe", 0..=1, |call| variables(call, true)),
    function("nomadService", 1..=3, nomad_service),
    function("nomadServices", 0..=1, |call| services(call, Provider::Nomad)),
    function("service", 1..=2, consul_service),
    function("services", 0..=1, |call| services(call, Provider::Consul)),
    function("key", 1..=1, |call| call.run.insist(key_need(call)?)),
    function("keyExists", 1..=1, |call| exists(call, key_need(call)?)),
    function("keyOrDefault", 2..=2, |call| {
        Ok(Some(call.run.ask(&key_need(call)?)?).filter(Value::is_truthy).unwrap_or(call.args[1].clone()))
    }),
    function("ls", 1..=1, |call| keys(call, Reach::Level, false)),
    function("safeLs", 1..=1, |call| keys(call, Reach::Level, true)),
    function("tree", 1..=1, |call| keys(call, Reach::Tree, false)),
    function("safeTree", 1..=1, |call| keys(call, Reach::Tree, true)),
    function("node", 0..=1, |call| {
        let (name, datacenter) = located(call.text(0)?)?;
        call.run.ask(&Need::Node { name: (!name.is_empty()).then(|| name.to_owned()), datacenter })
    }),
    function("nodes", 0..=1, |call| call.run.ask(&Need::Nodes { datacenter: located(call.text(0)?)?.1 })),
    function("datacenters", 0..=0, |call| call.run.ask(&Need::Datacenters)),
    function("secret", 1..=MANY, secret),
    function("secrets", 1..=1, |call| {
        call.run.ask(&Need::Secrets { path: call.text(0)?.trim_matches('/').to_owned() })
    }),
    function("pkiCert", 2..=MANY, certificate),
];

fn env(call: &mut Call) -> Outcome {
    let fallback = call.text(1)?;
    Ok(text(call.run.inputs.env.get(call.text(0)?).map_or(fallback, String::as_str)))
}

fn exists(call: &mut Call, need: Need) -> Outcome {
    Ok(Value::Bool(!matches!(call.run.ask(&need)?, Value::Nil)))
}

/// Splits `name@place`.
fn located(query: &str) -> Outcome<(&str, Option<String>)> {
    match query.trim().split_once('@') {
        _ if query.contains('?') => Err("a ?parameter is not supported".into()),
        Some((_, place)) if place.contains('~') => Err("~near is not supported".into()),
        Some((name, place)) => Ok((name, Some(place.to_owned()))),
        None => Ok((query.trim(), None)),
    }
}

fn variable_need(call: &Call) -> Outcome<Need> {
    located(call.text(0)?)
        .map(|(path, namespace)| Need::Variable { path: path.trim_matches('/').to_owned(), namespace })
}

/// A map of its items, each of which is text with a `Key` and a `Value`.
fn variable(call: &mut Call) -> Outcome {
    let mut metadata = entries(&call.run.insist(variable_need(call)?)?).clone();
    let all = metadata.remove("Items").unwrap_or(Value::Nil);
    let pairs = || entries(&all).iter().map(|(key, item)| (text(key), item.clone()));
    for (key, item) in pairs() {
        let fields = [("Key".into(), key), ("Value".into(), text(item.to_string()))].into();
        call.run.annex(&item, Annex { fields, of_text: false });
    }
    let fields = [
        ("Keys", list(pairs().map(|(key, _)| key))),
        ("Values", list(pairs().map(|(_, item)| item))),
        ("Tuples", list(pairs().map(|(key, item)| value::map([("K", key), ("V", item)])))),
        ("ItemsMap", value::map(entries(&all).clone())),
        ("Metadata", metadata.into()),
    ];
    call.run
        .annex(&all, Annex { fields: fields.into_iter().map(|(name, it)| (name.into(), it)).collect(), of_text: true });
    Ok(all)
}

/// Each is its path, with the rest as fields.
fn variables(call: &mut Call, must_have_some: bool) -> Outcome {
    let (prefix, namespace) = located(call.text(0)?)?;
    let need = Need::Variables { prefix: prefix.trim_start_matches('/').to_owned(), namespace };
    let found = call.run.ask(&need)?;
    let entry = |metadata| {
        let path = text(text_field(metadata, "Path"));
        call.run.annex(&path, Annex { fields: entries(metadata).clone(), of_text: false });
        path
    };
    unless_empty(list(items(&found).iter().map(entry)), must_have_some, need)
}

fn unless_empty(found: Value, must_have_some: bool, need: Need) -> Outcome {
    if must_have_some && !found.is_truthy() { Err(Halt::Waiting(need)) } else { Ok(found) }
}

fn services(call: &mut Call, provider: Provider) -> Outcome {
    call.run.ask(&Need::Services { provider, datacenter: located(call.text(0)?)?.1 })
}

/// Of `tag.name@datacenter`.
fn instances(call: &mut Call, provider: Provider, query: &str) -> Outcome<Vec<Value>> {
    let (name, datacenter) = located(query)?;
    let (tag, name) = name.rsplit_once('.').map_or((None, name), |(tag, name)| (Some(text(tag)), name));
    if name.is_empty() || name.contains('~') {
        return Err("write the service as NAME or TAG.NAME, perhaps with @DATACENTER".into());
    }
    let found = call.run.ask(&Need::Service { provider, name: name.to_owned(), datacenter })?;
    let has_tag =
        |it: &&Value| tag.as_ref().is_none_or(|tag| it.field("Tags").is_some_and(|tags| items(tags).contains(tag)));
    Ok(items(&found).iter().filter(has_tag).cloned().collect())
}

/// With a count and a key, those that rendezvous hashing gives the key.
fn nomad_service(call: &mut Call) -> Outcome {
    if call.args.len() == 2 {
        return Err("it takes a name, or a count, a key and a name".into());
    }
    let mut found = instances(call, Provider::Nomad, call.text(call.args.len() - 1)?)?;
    if call.args.len() == 3 {
        let key = Sha256::new_with_prefix(call.text(1)?);
        found.sort_by_cached_key(|instance| key.clone().chain_update(text_field(instance, "ID")).finalize());
        found.truncate(call.count(0)?);
    }
    Ok(list(found))
}

fn consul_service(call: &mut Call) -> Outcome {
    let query = call.text(0)?;
    let (query, states) = query.split_once('|').unwrap_or((query, call.text(1)?));
    let states = Vec::from_iter(if states.is_empty() { "passing" } else { states }.split(',').map(str::trim));
    if !states.iter().all(|state| ["any", "passing", "warning", "critical", "maintenance"].contains(state)) {
        return Err("the states are any, passing, warning, critical and maintenance".into());
    }
    let is_wanted = |instance: &Value| states.contains(&"any") || states.contains(&text_field(instance, "Status"));
    Ok(list(instances(call, Provider::Consul, query)?.into_iter().filter(is_wanted)))
}

fn key_need(call: &Call) -> Outcome<Need> {
    located(call.text(0)?)
        .map(|(path, datacenter)| Need::Key { path: path.trim_start_matches('/').to_owned(), datacenter })
}

#[derive(Clone, Copy, PartialEq)]
enum Reach {
    Level,
    Tree,
}

fn keys(call: &mut Call, reach: Reach, must_have_some: bool) -> Outcome {
    let (prefix, datacenter) = located(call.text(0)?)?;
    let prefix = prefix.trim_start_matches('/');
    let need = Need::Keys { prefix: prefix.to_owned(), datacenter };
    let found = call.run.ask(&need)?;
    let pair = |(path, value): (&std::sync::Arc<str>, &Value)| {
        let key = path.strip_prefix(prefix)?.trim_start_matches('/');
        let is_shown = !key.is_empty() && !key.ends_with('/') && (reach == Reach::Tree || !key.contains('/'));
        is_shown.then(|| value::map([("Path", text(path)), ("Key", text(key)), ("Value", value.clone())]))
    };
    unless_empty(list(entries(&found).iter().filter_map(pair)), must_have_some, need)
}

fn secret(call: &mut Call) -> Outcome {
    let mut data = BTreeMap::new();
    for position in 1..call.args.len() {
        match call.text(position)?.split_once('=') {
            Some((key, value)) => _ = data.insert(key.trim().to_owned(), value.trim().to_owned()),
            // An empty one makes a write of nothing.
            None if call.text(position)?.is_empty() => {}
            None => return Err(format!("write argument {} as key=value", position + 1).into()),
        }
    }
    let path = call.text(0)?.trim().trim_matches('/').to_owned();
    call.run.insist(Need::Secret { path, data: (call.args.len() > 1).then_some(data) })
}

fn certificate(call: &mut Call) -> Outcome {
    let data = secret(call)?.field("Data").cloned().unwrap_or(Value::Nil);
    let parts = [("Cert", "certificate"), ("Key", "private_key"), ("CA", "issuing_ca")];
    let mut fields: Map =
        parts.map(|(name, field)| (name.into(), text(format!("{}\n", text_field(&data, field))))).into();
    fields.insert("CAChain".into(), data.field("ca_chain").cloned().unwrap_or(Value::Nil));
    fields.insert("Data".into(), fields.clone().into());
    Ok(fields.into())
}
