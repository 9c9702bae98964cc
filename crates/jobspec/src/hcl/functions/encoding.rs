//! Encodings, hashes and identifiers.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use sha2::Digest;
use uuid::Uuid;

use super::{Arguments, Function, Outcome, function};
use crate::hcl::value::{Map, Value};
use crate::limits::STEP_COST;

pub(super) const ALL: &[Function] = &[
    function("base64decode", 1..=1, |args| {
        let bytes =
            BASE64_STANDARD.decode(args.text(0)?.replace(['\r', '\n'], "")).map_err(|_| "this is not base64")?;
        Ok(String::from_utf8(bytes).map_err(|_| "the result is not UTF-8 text")?.into())
    }),
    function("base64encode", 1..=1, |args| Ok(BASE64_STANDARD.encode(&*args.text(0)?).into())),
    function("bcrypt", 1..=2, bcrypt),
    function("csvdecode", 1..=1, decode_csv),
    function("jsondecode", 1..=1, |args| {
        let text = args.text(0)?;
        args.budget.spend(text.matches([',', '[', '{']).count() * STEP_COST)?;
        serde_json::from_str::<serde_json::Value>(&text).map(Value::from).map_err(|error| error.to_string())
    }),
    function("jsonencode", 1..=1, |args| Ok(to_go_json(&args.values[0]).into())),
    function("md5", 1..=1, |args| Ok(format!("{:x}", md5::Md5::digest(&*args.text(0)?)).into())),
    function("rsadecrypt", 2..=2, |_| Err("this function is not supported; pass the plain text as a variable".into())),
    function("sha1", 1..=1, |args| Ok(format!("{:x}", sha1::Sha1::digest(&*args.text(0)?)).into())),
    function("sha256", 1..=1, |args| Ok(format!("{:x}", sha2::Sha256::digest(&*args.text(0)?)).into())),
    function("sha512", 1..=1, |args| Ok(format!("{:x}", sha2::Sha512::digest(&*args.text(0)?)).into())),
    function("urlencode", 1..=1, |args| {
        // The library writes a form as browsers do, and Go differs from them in two characters.
        let encoded: String = form_urlencoded::byte_serialize(args.text(0)?.as_bytes()).collect();
        Ok(encoded.replace("%7E", "~").replace('*', "%2A").into())
    }),
    function("uuidv4", 0..=0, |_| Ok(Uuid::new_v4().to_string().into())),
    function("uuidv5", 2..=2, uuid_v5),
];

/// Go escapes what could be taken for HTML.
pub(super) fn to_go_json(value: &Value) -> String {
    let escape = |json: String, c: char| json.replace(c, &format!("\\u{:04x}", u32::from(c)));
    ['<', '>', '&', '\u{2028}', '\u{2029}'].into_iter().fold(value.to_json().to_string(), escape)
}

fn bcrypt(args: &Arguments) -> Outcome {
    const COSTS: std::ops::RangeInclusive<usize> = 4..=12;
    const ROUND_COST: usize = 4 << 10;

    let cost = if args.values.len() == 2 { args.count(1)? } else { 10 };
    if !COSTS.contains(&cost) {
        return Err(format!("the cost must be from {} to {}", COSTS.start(), COSTS.end()));
    }
    args.budget.spend(ROUND_COST << cost)?;
    let hash = bcrypt::hash_with_salt(&*args.text(0)?, cost as u32, Uuid::new_v4().into_bytes());
    Ok(hash.map_err(|error| error.to_string())?.format_for_version(bcrypt::Version::TwoA).into())
}

fn decode_csv(args: &Arguments) -> Outcome {
    let text = args.text(0)?;
    args.budget.spend(text.matches([',', '\n']).count() * STEP_COST)?;
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let header: Vec<std::rc::Rc<str>> =
        reader.headers().map_err(|error| error.to_string())?.iter().map(Into::into).collect();
    let width: usize = header.iter().map(|name| name.len()).sum();
    let row = |record: csv::Result<csv::StringRecord>| {
        args.budget.spend(width)?;
        let record = record.map_err(|error| error.to_string())?;
        Ok(header.iter().cloned().zip(record.iter().map(Value::from)).collect::<Map>().into())
    };
    reader.records().map(row).collect()
}

fn uuid_v5(args: &Arguments) -> Outcome {
    let namespace = match &*args.text(0)? {
        "dns" => Uuid::NAMESPACE_DNS,
        "url" => Uuid::NAMESPACE_URL,
        "oid" => Uuid::NAMESPACE_OID,
        "x500" => Uuid::NAMESPACE_X500,
        other => other.parse().map_err(|_| "the namespace must be dns, url, oid, x500 or a UUID")?,
    };
    let digest = sha1::Sha1::new().chain_update(namespace.as_bytes()).chain_update(&*args.text(1)?).finalize();
    Ok(uuid::Builder::from_sha1_bytes(std::array::from_fn(|i| digest[i])).into_uuid().to_string().into())
}
