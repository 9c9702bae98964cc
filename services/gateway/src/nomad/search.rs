//! Routes that search.

use axum::response::Response;
use drover_model::Index;
use serde_json::{Map, Value, json};

use super::call::{Call, as_read};
use crate::error::{Error, Result};
use crate::ops::{self, Context, Match, Search};

/// Nomad's CLI completes these too. There is never anything in them.
const OF_CSI: [&str; 2] = ["plugins", "volumes"];

pub async fn by_prefix(call: Call) -> Result<Response> {
    search(call, false).await
}

pub async fn fuzzy(call: Call) -> Result<Response> {
    search(call, true).await
}

async fn search(mut call: Call, fuzzy: bool) -> Result<Response> {
    let mut fields = call.fields()?;
    let text = fields.take_or_default(if fuzzy { "Text" } else { "Prefix" })?;
    let named: String = fields.require("Context")?;
    let stale = fields.take_or_default::<bool>("AllowStale")? || call.params.switch("stale")?;
    // Go's client sends its options in the body as well as in the query.
    fields.discard(&["Params"]);
    fields.finish()?;

    let is_named = |name: &str| named == "all" || named == name;
    let contexts = Vec::from_iter(Context::ALL.iter().copied().filter(|context| is_named(context.name())));
    let (mut matches, mut truncations, mut index) = (Map::new(), Map::new(), Index(1));
    for name in OF_CSI.into_iter().filter(|name| is_named(name)) {
        matches.insert(name.into(), if fuzzy { json!([]) } else { Value::Null });
        truncations.insert(name.into(), false.into());
    }
    if contexts.is_empty() && matches.is_empty() {
        let known = Vec::from_iter(Context::ALL.iter().map(|context| context.name()).chain(OF_CSI)).join(", ");
        return Err(Error::invalid(format!("Context must be all or one of {known}, not {named:?}")));
    }
    let search = Search { text, fuzzy, namespace: ops::namespace_or_all(&call.namespace), stale };
    for (context, found) in call.gateway.search(&search, &contexts).await? {
        truncations.insert(context.name().into(), found.truncated.into());
        index = index.max(found.index);
        matches.extend(found.matches.into_iter().map(|(what, found)| (what.to_owned(), shape(found, fuzzy))));
    }
    Ok(as_read(call.json(&json!({ "Matches": matches, "Truncations": truncations, "Index": index }))?, index))
}

fn shape(matches: Vec<Match>, fuzzy: bool) -> Value {
    if matches.is_empty() && !fuzzy {
        return Value::Null;
    }
    let shape = |Match { id, scope, .. }| match (fuzzy, scope.is_empty()) {
        (false, _) => json!(id),
        (true, true) => json!({ "ID": id }),
        (true, false) => json!({ "ID": id, "Scope": scope }),
    };
    matches.into_iter().map(shape).collect()
}
