//! What `-json` prints.

use std::fmt::Write;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use prost_reflect::prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, SerializeOptions};
use serde_json::Value;

use super::{steers_terminal, write_bytes};

static API: LazyLock<DescriptorPool> =
    LazyLock::new(|| DescriptorPool::decode(drover_proto::DESCRIPTORS).expect("the build made valid descriptors"));

/// A message of the public API, with every field, under the names that the .proto files give them.
pub fn of<M: Message>(message: &M) -> Result<Value> {
    let name = std::any::type_name::<M>().rsplit("::").next().unwrap_or_default();
    let descriptor = API.get_message_by_name(&format!("drover.v1.{name}")).context("not a message of the API")?;
    let message = DynamicMessage::decode(descriptor, message.encode_to_vec().as_slice())?;
    let options = SerializeOptions::new().use_proto_field_name(true).skip_default_fields(false);
    Ok(message.serialize_with_options(serde_json::value::Serializer, &options.stringify_64_bit_integers(false))?)
}

pub fn of_all<M: Message>(messages: &[M]) -> Result<Value> {
    messages.iter().map(of).collect()
}

pub fn print(value: &Value) -> Result<()> {
    // JSON's own escapes leave some characters as they are that a terminal acts on.
    let mut text = String::new();
    for c in format!("{value:#}\n").chars() {
        if c != '\n' && steers_terminal(c) {
            write!(text, "\\u{:04x}", u32::from(c))?;
        } else {
            text.push(c);
        }
    }
    write_bytes(text.as_bytes())
}
