//! The fields of a JSON body. As for Go's clients, their names may be in any letter case, and null means absent.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::error::{Error, Result};

/// Once it is parsed, an object takes a hundred times the room of its shortest text.
const MAX_OBJECTS_AND_LISTS: usize = 250_000;

#[derive(Default, serde::Deserialize)]
pub struct Fields(Map<String, Value>);

impl Fields {
    pub fn parse(body: &[u8]) -> Result<Self> {
        let text = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii_end();
        if text.is_empty() {
            return Ok(Self::default());
        }
        if text.len() > MAX_OBJECTS_AND_LISTS && objects_and_lists(text) > MAX_OBJECTS_AND_LISTS {
            return Err(Error::invalid(format!(
                "the body has more than the limit of {MAX_OBJECTS_AND_LISTS} objects and lists"
            )));
        }
        let fields: serde_json::Result<Option<Self>> = serde_json::from_slice(text);
        Ok(fields
            .map_err(|error| Error::invalid(format!("the body is not a JSON object: {error}")))?
            .unwrap_or_default())
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.keys().any(|key| key.eq_ignore_ascii_case(name))
    }

    pub fn take_value(&mut self, name: &str) -> Option<Value> {
        let key = self.0.keys().find(|key| key.eq_ignore_ascii_case(name))?.clone();
        self.0.remove(&key).filter(|value| !value.is_null())
    }

    pub fn take<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>> {
        let value = self.take_value(name).map(serde_json::from_value).transpose();
        value.map_err(|error| Error::invalid(format!("{name}: {error}")))
    }

    pub fn take_or_default<T: DeserializeOwned + Default>(&mut self, name: &str) -> Result<T> {
        self.take(name).map(Option::unwrap_or_default)
    }

    pub fn require<T: DeserializeOwned>(&mut self, name: &str) -> Result<T> {
        self.take(name)?.ok_or_else(|| Error::invalid(format!("the body has no {name}")))
    }

    /// For fields that could not change the result.
    pub fn discard(&mut self, names: &[&str]) {
        self.0.retain(|key, _| !names.iter().any(|name| key.eq_ignore_ascii_case(name)));
    }

    /// For a field that repeats what the path says.
    pub fn confirm(&mut self, name: &str, expected: &[&str]) -> Result<()> {
        match self.take::<String>(name)? {
            Some(given) if !given.is_empty() && !expected.contains(&given.as_str()) => {
                Err(Error::invalid(format!("{name} is {given:?} in the body, but the path names {:?}", expected[0])))
            }
            _ => Ok(()),
        }
    }

    /// Refuses any field that was not taken, unless its value asks for nothing.
    pub fn finish(self) -> Result<()> {
        match self.0.into_iter().find(|(_, value)| !is_blank(value)) {
            Some((name, _)) => Err(Error::invalid(format!("the field {name:?} is not supported"))),
            None => Ok(()),
        }
    }

    pub fn into_value(self) -> Value {
        Value::Object(self.0)
    }
}

fn objects_and_lists(json: &[u8]) -> usize {
    let (mut bytes, mut is_quoted, mut count) = (json.iter(), false, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => is_quoted = !is_quoted,
            b'{' | b'[' => count += usize::from(!is_quoted),
            _ => {}
        }
    }
    count
}

fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(set) => !set,
        Value::Number(number) => number.as_u64() == Some(0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.values().all(is_blank),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count(body: &str) -> Result<Option<u32>, String> {
        let read = || {
            let mut fields = Fields::parse(body.as_bytes())?;
            let count = fields.take("Count")?;
            fields.finish().map(|()| count)
        };
        read().map_err(|error| error.message)
    }

    #[test]
    fn a_body_is_read_as_clients_really_send_it() {
        assert_eq!(count("\u{feff}{\"count\": 2}\r\n"), Ok(Some(2)));
        assert_eq!(count(r#"{"Count": null, "Error": false, "Meta": {}, "Priority": 0}"#), Ok(None));
        assert_eq!(count(""), Ok(None));
        assert_eq!(count("null"), Ok(None));
    }

    #[test]
    fn brackets_count_only_outside_text() {
        assert_eq!(objects_and_lists(br#"{"a\"[": ["{\\", {}]}"#), 3);
    }

    #[test]
    fn a_mistake_is_named() {
        assert_eq!(count(r#"{"Cuont": 2}"#), Err(r#"the field "Cuont" is not supported"#.into()));
        assert!(count(r#"{"Count": -1}"#).unwrap_err().starts_with("Count: invalid value"));
        assert!(count("[]").unwrap_err().starts_with("the body is not a JSON object"));
        assert!(count(&"{\"a\":".repeat(100_000)).unwrap_err().contains("recursion limit"));
    }
}
