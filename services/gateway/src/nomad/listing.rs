//! What every listing takes: `filter`, `per_page`, `next_token` and `reverse`.

use std::borrow::Cow;
use std::fmt;

use axum::response::Response;
use drover_model::{Index, Name};
use http::{HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value;
use uuid::Uuid;

use super::call::Call;
use super::params::Params;
use crate::error::{Error, Result};
use crate::filter::Filter;

const NEXT_TOKEN: HeaderName = HeaderName::from_static("x-nomad-nexttoken");
/// A token travels in a header, and a dot parts its halves.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'/');

pub trait Listed {
    /// A search `by_prefix` goes by ID, so that an exact match comes first.
    fn position(&self, by_prefix: bool) -> Position<'_>;

    /// The fields that a filter sees first, which are quick to make.
    fn brief(&self) -> Value;

    /// Those that only a read of this one record would show.
    fn whole(&self) -> Value {
        Value::Null
    }

    fn passes(&self, filter: Option<&Filter>) -> Result<bool> {
        filter.map_or(Ok(true), |filter| filter.admits(&self.brief(), &|| self.whole()))
    }
}

/// gRPC has this too, so that one expression serves both APIs.
pub fn sift<T: Listed>(items: impl Iterator<Item = T>, filter: Option<&Filter>) -> Result<Vec<T>> {
    items.filter_map(|item| item.passes(filter).map(|passes| passes.then_some(item)).transpose()).collect()
}

/// A place in a listing. A page token is that of the page's first record, and stays good if the record goes.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Position<'a> {
    Id(Uuid),
    Numbered(u64, Uuid),
    Named(Cow<'a, str>, Cow<'a, str>),
}

impl<'a> Position<'a> {
    pub fn by_age(created: Index, id: Uuid, by_prefix: bool) -> Self {
        if by_prefix { Self::Id(id) } else { Self::Numbered(created.0, id) }
    }

    pub fn named(first: &'a str, second: &'a str) -> Self {
        Self::Named(first.into(), second.into())
    }

    /// The one that `token` stands for, in a listing of positions like this.
    fn parse_alike<'t>(&self, token: &'t str) -> Option<Position<'t>> {
        let decode = |text| percent_decode_str(text).decode_utf8().ok();
        Some(match (self, token.split_once('.')) {
            (Self::Id(_), _) => Position::Id(token.parse().ok()?),
            (Self::Numbered(..), Some((number, id))) => Position::Numbered(number.parse().ok()?, id.parse().ok()?),
            (Self::Named(..), Some((first, second))) => Position::Named(decode(first)?, decode(second)?),
            (_, None) => return None,
        })
    }
}

impl fmt::Display for Position<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(id) => write!(f, "{id}"),
            Self::Numbered(number, id) => write!(f, "{number}.{id}"),
            Self::Named(first, second) => {
                write!(f, "{}.{}", utf8_percent_encode(first, ESCAPED), utf8_percent_encode(second, ESCAPED))
            }
        }
    }
}

/// For what is few enough to be put in its shape before it is chosen.
pub struct Row {
    /// Empty for what has none.
    pub namespace: Name,
    pub name: Name,
    pub shape: Value,
}

impl Row {
    pub fn new(name: impl Into<Name>, shape: Value) -> Self {
        Self { namespace: Name::default(), name: name.into(), shape }
    }

    pub fn within(self, namespace: &Name) -> Self {
        Self { namespace: namespace.clone(), ..self }
    }
}

impl Listed for Row {
    fn position(&self, _: bool) -> Position<'_> {
        Position::named(&self.namespace, &self.name)
    }

    fn brief(&self) -> Value {
        self.shape.clone()
    }
}

#[derive(Default)]
pub struct Selection {
    pub filter: Option<Filter>,
    /// Zero is no limit.
    per_page: u64,
    token: String,
    reverse: bool,
    by_prefix: bool,
}

impl Selection {
    pub fn new(params: &Params) -> Result<Self> {
        Ok(Self {
            filter: Filter::parse(params.text("filter"))?,
            per_page: params.number("per_page")?,
            token: params.text("next_token").to_owned(),
            reverse: params.is_set("reverse")?,
            by_prefix: params.optional("prefix").is_some(),
        })
    }

    pub fn is_paged(&self) -> bool {
        self.per_page > 0 || !self.token.is_empty() || self.reverse
    }

    /// For a listing that usually runs backwards.
    pub fn turn_around(&mut self) {
        self.reverse = !self.reverse;
    }

    /// One page of `all`, and the token of the next if there is one.
    fn page<T: Listed>(&self, mut all: Vec<T>) -> Result<(Vec<T>, Option<String>)> {
        let order = |one: &Position, other: &Position| if self.reverse { other.cmp(one) } else { one.cmp(other) };
        all.sort_unstable_by(|one, other| order(&one.position(self.by_prefix), &other.position(self.by_prefix)));
        let mut start = 0;
        if let Some(first) = all.first().filter(|_| !self.token.is_empty()) {
            let from = first.position(self.by_prefix).parse_alike(&self.token);
            let from = from.ok_or_else(|| Error::invalid("next_token is not one that this listing gave"))?;
            start = all.partition_point(|item| order(&item.position(self.by_prefix), &from).is_lt());
        }
        let mut page = Vec::new();
        for item in all.into_iter().skip(start) {
            if !item.passes(self.filter.as_ref())? {
                continue;
            } else if self.per_page > 0 && page.len() as u64 == self.per_page {
                return Ok((page, Some(item.position(self.by_prefix).to_string())));
            }
            page.push(item);
        }
        Ok((page, None))
    }
}

impl Call {
    /// Has `render` answer with the page of `all` that was asked for.
    pub fn list<T: Listed>(
        &self,
        all: impl IntoIterator<Item = T>,
        render: impl FnOnce(Vec<T>) -> Result<Response>,
    ) -> Result<Response> {
        let (page, next) = self.selection.page(all.into_iter().collect())?;
        let mut response = render(page)?;
        if let Some(next) = next {
            let next = HeaderValue::try_from(next).map_err(Error::internal)?;
            response.headers_mut().insert(NEXT_TOKEN, next);
        }
        Ok(response)
    }

    pub fn list_rows(&self, all: impl IntoIterator<Item = Row>) -> Result<Response> {
        self.list(Vec::from_iter(all), |page| self.json(&Value::from_iter(page.into_iter().map(|row| row.shape))))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn rows(names: &[&str]) -> Vec<Row> {
        names.iter().map(|&name| Row::new(name, json!({ "Name": name })).within(&"default".into())).collect()
    }

    fn pages(mut selection: Selection, names: &[&str]) -> Vec<String> {
        let mut pages = Vec::new();
        loop {
            let (page, next) = selection.page(rows(names)).unwrap();
            pages.push(Vec::from_iter(page.iter().map(|row| row.name.as_str())).join(" "));
            let Some(next) = next else { return pages };
            assert!(HeaderValue::try_from(&next).is_ok_and(|header| header.to_str().is_ok()));
            selection.token = next;
        }
    }

    #[test]
    fn pages_cover_a_listing_once_in_either_direction() {
        let (names, by_two) = (["é", "a", "c.1", "b", "c%41"], || Selection { per_page: 2, ..Selection::default() });
        assert_eq!(pages(by_two(), &names), ["a b", "c%41 c.1", "é"]);
        assert_eq!(pages(Selection { reverse: true, ..by_two() }, &names), ["é c.1", "c%41 b", "a"]);
        assert_eq!(pages(Selection::default(), &names), ["a b c%41 c.1 é"]);
    }

    #[test]
    fn a_page_is_filled_after_filtering_and_the_last_has_no_token() {
        let filter = Filter::parse("Name != b and Name != d").unwrap();
        assert_eq!(pages(Selection { filter, per_page: 2, ..Selection::default() }, &["a", "b", "c", "d"]), ["a c"]);
    }

    #[test]
    fn a_token_outlives_its_record_and_one_of_another_listing_is_refused() {
        let from = |token: &str| Selection { token: token.into(), ..Selection::default() };
        assert_eq!(pages(from("default.b"), &["a", "c"]), ["c"]);
        assert!(from(&Uuid::nil().to_string()).page(rows(&["a"])).is_err());
        let numbered = Position::Numbered(12, Uuid::max());
        assert_eq!(numbered.parse_alike(&numbered.to_string()).as_ref(), Some(&numbered));
        assert_eq!(numbered.parse_alike("default.b"), None);
    }
}
