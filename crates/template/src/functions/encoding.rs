//! JSON, TOML, base64 and digests.

use base64::Engine;
use base64::engine::GeneralPurpose;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE};
use sha2::Digest;

use super::{Call, Function, Outcome, function};
use crate::run::STEP_COST;
use crate::value::{self, Map, text, to_json};

pub(super) const ALL: &[Function] = &[
    function("toJSON", 1..=1, json),
    function("toJSONPretty", 1..=1, pretty_json),
    function("toUnescapedJSON", 1..=1, raw_json),
    function("toUnescapedJSONPretty", 1..=1, |call| Ok(text(format!("{:#}", to_json(&call.args[0]))))),
    function("parseJSON", 1..=1, parse_json),
    function("toTOML", 1..=1, |call| {
        Ok(text(toml::to_string(&to_json(&call.args[0])).map_err(|_| "it needs a map without nulls")?.trim()))
    }),
    function("base64Encode", 1..=1, |call| encode(call, &BASE64_STANDARD)),
    function("base64Decode", 1..=1, |call| decode(call, &BASE64_STANDARD)),
    function("base64URLEncode", 1..=1, |call| encode(call, &BASE64_URL_SAFE)),
    function("base64URLDecode", 1..=1, |call| decode(call, &BASE64_URL_SAFE)),
    function("md5sum", 1..=1, digest::<md5::Md5>),
    function("sha256Hex", 1..=1, digest::<sha2::Sha256>),
    function("sprig_toJson", 1..=1, json),
    function("sprig_toPrettyJson", 1..=1, pretty_json),
    function("sprig_toRawJson", 1..=1, raw_json),
    function("sprig_fromJson", 1..=1, parse_json),
    function("sprig_b64enc", 1..=1, |call| encode(call, &BASE64_STANDARD)),
    function("sprig_b64dec", 1..=1, |call| decode(call, &BASE64_STANDARD)),
    function("sprig_sha1sum", 1..=1, digest::<sha1::Sha1>),
    function("sprig_sha256sum", 1..=1, digest::<sha2::Sha256>),
];

fn json(call: &mut Call) -> Outcome {
    escaped(&to_json(&call.args[0]).to_string())
}

fn pretty_json(call: &mut Call) -> Outcome {
    escaped(&format!("{:#}", to_json(&call.args[0])))
}

fn raw_json(call: &mut Call) -> Outcome {
    Ok(text(to_json(&call.args[0]).to_string()))
}

/// Go keeps HTML's special characters out of JSON.
fn escaped(json: &str) -> Outcome {
    Ok(text(json.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026")))
}

fn parse_json(call: &mut Call) -> Outcome {
    let json = call.text(0)?;
    if json.is_empty() {
        return Ok(Map::new().into());
    }
    call.run.spend(json.matches([',', '[', '{']).count() * STEP_COST)?;
    let malformed = |error: serde_json::Error| format!("the text is not JSON, at its line {}", error.line());
    Ok(value::from_json(&serde_json::from_str(json).map_err(malformed)?))
}

fn encode(call: &mut Call, alphabet: &GeneralPurpose) -> Outcome {
    Ok(text(alphabet.encode(call.text(0)?)))
}

fn decode(call: &mut Call, alphabet: &GeneralPurpose) -> Outcome {
    let bytes = alphabet.decode(call.text(0)?.replace(['\r', '\n'], "")).map_err(|_| "the text is not base64")?;
    Ok(text(String::from_utf8(bytes).map_err(|_| "the result is binary, and a template makes only UTF-8 text")?))
}

fn digest<D: Digest>(call: &mut Call) -> Outcome {
    Ok(text(D::digest(call.text(0)?).iter().map(|byte| format!("{byte:02x}")).collect::<String>()))
}
