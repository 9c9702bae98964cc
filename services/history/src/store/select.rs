//! Putting a query together: its conditions, its order and its page.

use drover_model::{Leaf, NodeId};
use sqlx::any::AnyRow;
use sqlx::{AnyPool, Row};

use super::value::{Value, shown, statement};
use super::{Error, Result};

/// A column that a listing is ordered by. Together, a listing's columns tell any two rows apart.
#[derive(Clone, Copy)]
pub enum Order {
    Integer(&'static str),
    Text(&'static str),
}

impl Order {
    fn name(self) -> &'static str {
        let (Self::Integer(name) | Self::Text(name)) = self;
        name
    }
}

pub struct Page {
    pub rows: Vec<AnyRow>,
    pub bookmarks: Vec<String>,
    /// The first row of the next page.
    pub next: Option<AnyRow>,
}

pub struct Select {
    table: &'static str,
    conditions: Vec<String>,
    values: Vec<Value>,
}

impl Select {
    pub fn from(table: &'static str) -> Self {
        Self { table, conditions: vec!["TRUE".to_owned()], values: Vec::new() }
    }

    /// Each `?` of `condition` stands for the next of `values`.
    pub fn with(mut self, condition: &str, values: impl IntoIterator<Item = Value>) -> Self {
        let mut condition = format!("({condition})");
        for value in values {
            self.values.push(value);
            condition = condition.replacen('?', &format!("${}", self.values.len()), 1);
        }
        self.conditions.push(condition);
        self
    }

    /// No condition, if there is no value.
    pub fn with_some(self, condition: &str, value: Option<impl Into<Value>>) -> Self {
        value.into_iter().fold(self, |select, value| select.with(condition, [value.into()]))
    }

    /// In either case, for the letters that the database knows the cases of.
    pub fn containing(self, column: &str, text: Option<&str>) -> Self {
        let pattern = text.map(|text| format!("%{}%", text.replace('!', "!!").replace('%', "!%").replace('_', "!_")));
        self.with_some(&format!("lower({column}) LIKE lower(?) ESCAPE '!'"), pattern.as_deref())
    }

    /// `within` makes a condition on this table from one on a table that has the columns of a node.
    pub fn on_node(self, node: Option<&str>, within: fn(&str) -> String) -> Self {
        let Some(node) = node else { return self };
        match NodeId::with_prefix(node) {
            Some(ids) => {
                let values = [node.into(), shown(ids.start()), shown(ids.end())];
                self.with(&within("node_name = ? OR node_id BETWEEN ? AND ?"), values)
            }
            None => self.with(&within("node_name = ?"), [node.into()]),
        }
    }

    pub async fn fetch(self, pool: &AnyPool, columns: &str, ending: &str) -> Result<Vec<AnyRow>> {
        let sql = format!("SELECT {columns} FROM {} WHERE {} {ending}", self.table, self.conditions.join(" AND "));
        // Filters combine in too many ways to keep, and the best plan depends on their values.
        Ok(statement(sql, self.values).persistent(false).fetch_all(pool).await?)
    }

    /// Highest first, from where `leaf` left off.
    pub async fn page(
        mut self,
        pool: &AnyPool,
        columns: &str,
        order: &[Order],
        leaf: &Leaf,
        most: u32,
    ) -> Result<Page> {
        let names = Vec::from_iter(order.iter().map(|column| column.name()));
        if !leaf.after.is_empty() {
            let values = read_bookmark(&leaf.after, order).ok_or(Error::Bookmark)?;
            // The first condition follows from the second, and is the one that an index can serve.
            self = self.with(&format!("{} <= ?", names[0]), values.first().cloned());
            self = self.with(&format!("({}) < ({})", names.join(", "), vec!["?"; names.len()].join(", ")), values);
        }
        let size = if leaf.size == 0 { most } else { leaf.size.min(most) } as usize;
        let ending = format!("ORDER BY {} DESC LIMIT {}", names.join(" DESC, "), size + 1);
        let mut rows = self.fetch(pool, &format!("{}, {columns}", names.join(", ")), &ending).await?;
        let next = if rows.len() > size { rows.pop() } else { None };
        let bookmarks = rows.iter().map(|row| bookmark(row, order)).collect::<Result<_>>()?;
        Ok(Page { rows, bookmarks, next })
    }
}

fn bookmark(row: &AnyRow, order: &[Order]) -> Result<String> {
    let parts = order.iter().map(|column| match *column {
        Order::Integer(name) => row.try_get::<i64, _>(name).map(|number| number.to_string()),
        Order::Text(name) => row.try_get(name),
    });
    Ok(parts.collect::<Result<Vec<String>, _>>()?.join("."))
}

fn read_bookmark(text: &str, order: &[Order]) -> Option<Vec<Value>> {
    let parts = Some(Vec::from_iter(text.split('.'))).filter(|parts| parts.len() == order.len())?;
    let values = parts.into_iter().zip(order).map(|(part, column)| match column {
        Order::Integer(_) => part.parse().ok().map(Value::Integer),
        Order::Text(_) => Some(part.into()),
    });
    values.collect()
}
