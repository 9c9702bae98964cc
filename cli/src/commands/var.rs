//! `drover var` and `drover keyring`.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use drover_proto::v1::{DeleteVariableRequest, GetVariableRequest, ListVariablesRequest, PutVariableRequest};
use serde_json::Value;

use crate::output::{Page, json, say, words, write_bytes};
use crate::session::{Target, Variables, request_id, required};

/// Far above the largest variable, however it is escaped.
const MAX_INPUT_BYTES: u64 = 1 << 20;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a variable, or replace all its items
    Put(Put),
    /// Show a variable's items
    Get(Get),
    /// List variables, without their items
    List(List),
    /// Delete a variable
    Purge(Purge),
}

#[derive(clap::Args)]
pub struct Put {
    /// Its path, such as nomad/jobs/web
    path: String,
    /// KEY=VALUE, KEY=@FILE, KEY=- for standard input, or @FILE or - for a JSON object of items
    #[arg(required = true, value_name = "ITEM")]
    items: Vec<String>,
    /// Only if the variable was last changed at this index [default: only if it does not exist]
    #[arg(long, value_name = "INDEX")]
    check_index: Option<u64>,
    /// Replace whatever is there
    #[arg(long, conflicts_with = "check_index")]
    force: bool,
    /// Print the record of the gRPC API as JSON, without its items
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub struct Get {
    /// Its exact path
    path: String,
    /// Print this item's value alone, exactly as it is
    #[arg(long, value_name = "KEY")]
    item: Option<String>,
    /// Print the record of the gRPC API as JSON
    #[arg(long, conflicts_with = "item")]
    json: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub struct List {
    /// The start of their paths
    prefix: Option<String>,
    /// Print the records of the gRPC API as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub struct Purge {
    /// Its exact path
    path: String,
    /// Only if the variable was last changed at this index
    #[arg(long, value_name = "INDEX")]
    check_index: Option<u64>,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Subcommand)]
pub enum Keyring {
    /// Add a new key at the end of a keyring file, or make the file
    Add {
        /// The file that every replica is given as --keyring
        file: PathBuf,
    },
}

impl Keyring {
    pub fn run(self) -> Result<()> {
        let Self::Add { file } = self;
        say(format_args!("Key {} is added to {}", drover_state::add_key(&file)?, file.display()))
    }
}

impl Command {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Put(put) => put.run().await,
            Self::Get(get) => get.run().await,
            Self::List(list) => list.run().await,
            Self::Purge(Purge { path, check_index, target }) => {
                let (namespace, request_id) = (target.namespace(), request_id());
                let request = DeleteVariableRequest { namespace, path: path.clone(), check_index, request_id };
                target.connect().await?.call(Variables::delete_variable, request).await?;
                say(format_args!("Variable {path:?} is purged"))
            }
        }
    }
}

impl Put {
    async fn run(self) -> Result<()> {
        let mut items = HashMap::new();
        for (word, position) in self.items.iter().zip(1..) {
            // A word may be a secret, so no error repeats one.
            items.extend(read_items(word).with_context(|| format!("item {position}"))?);
        }
        let request = PutVariableRequest {
            namespace: self.target.namespace(),
            path: self.path,
            items,
            check_index: (!self.force).then_some(self.check_index.unwrap_or(0)),
            request_id: request_id(),
        };
        let variable = required(self.target.connect().await?.call(Variables::put_variable, request).await?.variable)?;
        if self.json {
            return json::print(&json::of(&variable)?);
        }
        say(format_args!("Variable {:?} is stored at index {}", variable.path, required(variable.stamp)?.modify_index))
    }
}

fn read_items(word: &str) -> Result<HashMap<String, String>> {
    if let Some(text) = read_input(word)? {
        let mut whole: Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).context("it is not JSON")?;
        // As `var get` prints a variable, here or in Nomad.
        let inner = ["items", "Items"].into_iter().find(|&name| whole[name].is_object());
        let items = if let Some(name) = inner { whole[name].take() } else { whole };
        return serde_json::from_value(items).map_err(|_| anyhow!("it must be an object whose values are strings"));
    }
    let (key, value) = word.split_once('=').context("write it as KEY=VALUE")?;
    let literal = || if value.starts_with("\\@") { &value[1..] } else { value }.to_owned();
    Ok([(key.to_owned(), read_input(value)?.unwrap_or_else(literal))].into())
}

/// What `-` or `@FILE` stands for.
fn read_input(word: &str) -> Result<Option<String>> {
    let input: Box<dyn Read> = match word.strip_prefix('@') {
        Some(file) => Box::new(File::open(file).context("can't open its file (for a literal @, write \\@)")?),
        None if word == "-" => Box::new(io::stdin()),
        None => return Ok(None),
    };
    let text = io::read_to_string(input.take(MAX_INPUT_BYTES + 1)).context("can't read it")?;
    ensure!(text.len() as u64 <= MAX_INPUT_BYTES, "it is longer than any variable");
    Ok(Some(text))
}

impl Get {
    async fn run(self) -> Result<()> {
        let request = GetVariableRequest { namespace: self.target.namespace(), path: self.path, stale: false };
        let variable = required(self.target.connect().await?.call(Variables::get_variable, request).await?.variable)?;
        if self.json {
            return json::print(&json::of(&variable)?);
        } else if let Some(item) = self.item {
            let missing = || format!("variable {:?} has no item {item:?}", variable.path);
            return write_bytes(variable.items.get(&item).with_context(missing)?.as_bytes());
        }
        let stamp = required(variable.stamp)?;
        let mut items = Vec::from_iter(variable.items.into_iter().map(|(key, value)| [key, value]));
        items.sort();
        let fields = [
            ("Path", variable.path),
            ("Namespace", variable.namespace),
            ("Check index", stamp.modify_index.to_string()),
            ("Modified", words::date_and_age(stamp.modify_time)),
        ];
        Page::new().fields(fields).section("Items", ["Key", "Value"], items).print()
    }
}

impl List {
    async fn run(self) -> Result<()> {
        let (namespace, prefix) = (self.target.namespace(), self.prefix.unwrap_or_default());
        let request = ListVariablesRequest { namespace, prefix, ..Default::default() };
        let variables = self.target.connect().await?.list_variables(request).await?;
        if self.json {
            return json::print(&json::of_all(&variables)?);
        }
        let shows_namespace = self.target.spans_namespaces();
        let rows = variables
            .into_iter()
            .map(|it| [words::when(shows_namespace, it.namespace), it.path, words::modified(it.stamp)]);
        Page::new().listing("No variables", ["Namespace", "Path", "Modified"], rows).print()
    }
}
