//! The syntax of a file in either dialect. Chains are flat, so the parser's limit on nesting bounds the tree's depth.

use super::value::Value;
use crate::source::At;

#[derive(Debug)]
pub(super) struct Item {
    pub name: String,
    /// The name and the labels.
    pub at: At,
    pub content: Content,
}

#[derive(Debug)]
pub(super) enum Content {
    Attribute(Expr),
    Block { labels: Vec<String>, body: Vec<Item> },
}

#[derive(Debug)]
pub(super) struct Expr {
    pub at: At,
    pub form: Form,
}

#[derive(Debug)]
pub(super) enum Form {
    Literal(Value),
    Template(Vec<Part>),
    List(Vec<Expr>),
    Object(Vec<(Expr, Expr)>),
    Reference(Reference),
    Traversal(Box<Expr>, Vec<Step>),
    Call(Call),
    Not(Box<Expr>),
    Negative(Box<Expr>),
    /// Applied from left to right.
    Operations(Box<Expr>, Vec<(Operator, Expr)>),
    /// The condition and its two results.
    Conditional(Box<[Expr; 3]>),
    For(Box<For>),
}

/// A name, and what is looked up in it.
#[derive(Debug)]
pub(super) struct Reference {
    pub name: String,
    pub steps: Vec<Step>,
    /// As `${...}`, for a name that is only known at run time. `None` if some step has to be computed.
    pub verbatim: Option<String>,
}

#[derive(Debug)]
pub(super) enum Step {
    /// `.name`, `.0` or `[key]`.
    Key(Expr),
    /// `[*]` or `.*`, and the steps that apply to each element.
    Splat(Vec<Step>),
}

#[derive(Debug)]
pub(super) struct Call {
    pub name: String,
    pub name_at: At,
    pub arguments: Vec<Expr>,
    /// The last argument is followed by `...`.
    pub spreads: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operator {
    Or,
    And,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

/// `for key, value in collection`
#[derive(Debug)]
pub(super) struct Loop {
    pub key: Option<String>,
    pub value: String,
    pub collection: Expr,
}

#[derive(Debug)]
pub(super) struct For {
    pub head: Loop,
    /// With one, the result is a map.
    pub key: Option<Expr>,
    pub value: Expr,
    /// Values with the same key are gathered in a list.
    pub groups: bool,
    pub condition: Option<Expr>,
}

#[derive(Debug)]
pub(super) enum Part {
    Text(String),
    Insert(Expr),
    If { condition: Expr, then: Vec<Part>, otherwise: Vec<Part> },
    For { head: Loop, body: Vec<Part> },
}

impl Expr {
    pub fn literal(at: At, value: impl Into<Value>) -> Self {
        Self { at, form: Form::Literal(value.into()) }
    }

    /// The name, if the expression is nothing else.
    pub fn keyword(&self) -> Option<&str> {
        match &self.form {
            Form::Reference(reference) if reference.steps.is_empty() => Some(&reference.name),
            _ => None,
        }
    }
}
