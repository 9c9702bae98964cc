//! The text of the stream. One command can make a line of any length, so it is written and taken a part at a time.

use bytes::Bytes;
use drover_model::Index;
use serde::Serialize;

#[derive(Default)]
pub struct Page {
    text: Vec<u8>,
    /// The index of the line that has been begun and not ended.
    open: Option<Index>,
}

impl Page {
    pub fn add(&mut self, index: Index, event: &impl Serialize) {
        if self.open == Some(index) {
            self.text.push(b',');
        } else {
            self.end_line();
            self.text.extend(format!(r#"{{"Index":{index},"Events":["#).bytes());
            self.open = Some(index);
        }
        serde_json::to_writer(&mut self.text, event).expect("plain data can always be written to memory");
    }

    pub fn end_line(&mut self) {
        if self.open.take().is_some() {
            self.text.extend(b"]}\n");
        }
    }

    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    pub fn take(&mut self) -> Option<Bytes> {
        (!self.text.is_empty()).then(|| std::mem::take(&mut self.text).into())
    }
}
