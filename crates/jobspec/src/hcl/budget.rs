//! A bound on the time and memory that a file can take, however its loops and functions multiply.

use std::cell::Cell;

use super::value::Value;
use crate::limits::{MAX_DEPTH, MAX_EVALUATION_COST, STEP_COST};

#[derive(Default)]
pub(super) struct Budget {
    spent: Cell<usize>,
}

impl Budget {
    pub fn is_spent(&self) -> bool {
        self.spent.get() > MAX_EVALUATION_COST
    }

    /// Called before the work is done, wherever the result can be much larger than what goes in.
    pub fn spend(&self, cost: usize) -> Result<(), String> {
        self.spent.set(self.spent.get().saturating_add(cost));
        if self.is_spent() {
            return Err(format!("the job expands past the limit of {} MiB", MAX_EVALUATION_COST >> 20));
        }
        Ok(())
    }

    /// Pays for a value as if no part of it were shared, since that is what writing it out or comparing it costs.
    pub fn weigh(&self, value: &Value) -> Result<(), String> {
        self.weigh_within(value, MAX_DEPTH)
    }

    fn weigh_within(&self, value: &Value, room: usize) -> Result<(), String> {
        let room = room.checked_sub(1).ok_or_else(|| format!("this value is nested more than {MAX_DEPTH} deep"))?;
        self.spend(STEP_COST)?;
        match value {
            Value::Text(text) => self.spend(text.len()),
            Value::List(items) | Value::Set(items) => items.iter().try_for_each(|item| self.weigh_within(item, room)),
            Value::Map(map) => map.iter().try_for_each(|(key, value)| {
                self.spend(key.len())?;
                self.weigh_within(value, room)
            }),
            _ => Ok(()),
        }
    }
}
