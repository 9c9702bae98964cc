//! The `drover` binary: every service, a local cluster of them, and the commands that operate a cluster.

mod commands;
mod dev;
mod exit;
mod output;
mod progress;
mod session;
mod spelling;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser};
use drover_jobspec::Problems;

use crate::commands::{alloc, cluster, eval, history, job, namespace, node, service, simulate, var};
use crate::exit::Exit;
use crate::spelling::Line;

/// Runs services and batch jobs on a fleet of machines, from Nomad's job files
#[derive(Parser)]
#[command(name = "drover", version, after_help = "Flags take one dash or two, and may come anywhere.")]
enum Drover {
    /// Start a whole cluster on this machine, and perhaps run a job on it
    Dev(dev::Args),
    /// Run, change and look at jobs
    #[command(subcommand)]
    Job(job::Command),
    /// Say why a job is not running
    Why(commands::why::Args),
    /// Total the work that waits for room, by the kinds of node that could take it
    Demand(commands::demand::Args),
    /// Look at allocations and inside them, or act on one
    #[command(subcommand)]
    Alloc(alloc::Command),
    /// Look at the catalogue of services
    #[command(subcommand)]
    Service(service::Command),
    /// Look at nodes, and take them in and out of service
    #[command(subcommand)]
    Node(node::Command),
    /// Follow, promote, pause and fail rollouts
    #[command(subcommand)]
    Deployment(commands::deployment::Command),
    /// Look at the schedulers' evaluations
    #[command(subcommand)]
    Eval(eval::Command),
    /// Look at finished work, and at who did what
    History(history::Args),
    /// List, make and delete namespaces
    #[command(subcommand)]
    Namespace(namespace::Command),
    /// Store and read variables, which templates hand to tasks
    #[command(subcommand)]
    Var(var::Command),
    /// Make the keys that variables are encrypted with
    #[command(subcommand)]
    Keyring(var::Keyring),
    /// Look at the replicas of the cluster's state
    #[command(subcommand)]
    Server(cluster::Server),
    /// Change the replicas, configure the scheduler, and save and restore snapshots
    #[command(subcommand)]
    Operator(cluster::Operator),
    /// List the regions, and say which this one forwards to
    #[command(subcommand)]
    Region(commands::region::Command),
    /// Tend the cluster
    #[command(subcommand)]
    System(cluster::System),
    /// Say who may do what, with tokens and policies
    #[command(subcommand)]
    Acl(commands::acl::Command),
    /// Make and renew the certificates of the services
    #[command(subcommand)]
    Tls(commands::tls::Command),
    /// Ask one service whether it is serving, as a container's health check does
    Health(commands::health::Args),
    /// Play the part of a large fleet
    #[command(subcommand)]
    Simulate(simulate::Command),
    /// Print the script that completes commands, flags and names in a shell
    Completion { shell: commands::completion::Shell },
    /// Print what the last word of a command line could become
    #[command(hide = true)]
    Complete { typed: Vec<String> },
    /// Print Drover's version
    Version,

    /// Service: one replica of the cluster's state
    State(drover_state::Args),
    /// Service: hands evaluations to schedulers
    Broker(drover_broker::Args),
    /// Service: plans where work goes
    Scheduler(drover_scheduler::Args),
    /// Service: the public gRPC and HTTP APIs
    Gateway(drover_gateway::Args),
    /// Service: keeps finished work and the audit trail in a database
    HistoryService(drover_history::Args),
    /// Service: runs one machine's tasks
    Client(Box<drover_client::Args>),
}

fn main() -> ExitCode {
    drover_client::branch_off_supervisor();

    let program = Drover::command();
    let line = Line::read(&program, std::env::args_os().skip(1));
    let failure = if line.path == ["job", "plan"] { Exit::PLAN_FAILED } else { Exit::FAILURE };
    let exit = run(program, &line).unwrap_or_else(|error| explain(&error).unwrap_or(failure));
    ExitCode::from(exit.0)
}

fn run(program: clap::Command, line: &Line) -> Result<Exit> {
    let missing = match parse(program, line)?.run() {
        Err(error) if session::is_not_found(&error) => error,
        outcome => return outcome,
    };
    let others = line.alternatives().filter_map(|line| parse(Drover::command(), &line).ok());
    let is_an_answer = |outcome: &Result<Exit>| !outcome.as_ref().is_err_and(session::is_out_of_sight);
    others.map(Drover::run).find(is_an_answer).unwrap_or(Err(missing))
}

fn parse(program: clap::Command, line: &Line) -> Result<Drover> {
    let mut words = Vec::from_iter(std::iter::once(OsString::from("drover")).chain(line.words()));
    dev::heed_parent(&mut words)?;
    let words = drover_serve::apply_settings(&program, words)?;
    let matches = program.try_get_matches_from(words)?;
    output::Colour::heed(&matches);
    Ok(Drover::from_arg_matches(&matches)?)
}

impl Drover {
    fn run(self) -> Result<Exit> {
        match self {
            Self::Dev(args) => block_on(dev::run(args)),
            Self::Job(command) => block_on(command.run()),
            Self::Why(args) => block_on(args.run()).map(Exit::from),
            Self::Demand(args) => block_on(args.run()).map(Exit::from),
            Self::Alloc(command) => block_on(command.run()),
            Self::Service(command) => block_on(command.run()).map(Exit::from),
            Self::Node(command) => block_on(command.run()),
            Self::Deployment(command) => block_on(command.run()),
            Self::Eval(command) => block_on(command.run()),
            Self::History(args) => block_on(args.run()).map(Exit::from),
            Self::Namespace(command) => block_on(command.run()).map(Exit::from),
            Self::Var(command) => block_on(command.run()).map(Exit::from),
            Self::Keyring(command) => command.run().map(Exit::from),
            Self::Server(command) => block_on(command.run()).map(Exit::from),
            Self::Operator(command) => block_on(command.run()).map(Exit::from),
            Self::Region(command) => block_on(command.run()).map(Exit::from),
            Self::System(command) => block_on(command.run()).map(Exit::from),
            Self::Acl(command) => block_on(command.run()).map(Exit::from),
            Self::Tls(command) => command.run().map(Exit::from),
            Self::Health(args) => block_on(args.run()).map(Exit::from),
            Self::Simulate(command) => block_on(command.run()).map(Exit::from),
            Self::Completion { shell } => shell.print_script().map(Exit::from),
            Self::Complete { typed } => {
                block_on(commands::completion::complete(&Self::command(), typed)).map(Exit::from)
            }
            Self::Version => output::say(concat!("drover ", env!("CARGO_PKG_VERSION"))).map(Exit::from),
            Self::State(args) => drover_state::run(args).map(Exit::from),
            Self::Broker(args) => drover_broker::run(args).map(Exit::from),
            Self::Scheduler(args) => drover_scheduler::run(args).map(Exit::from),
            Self::Gateway(args) => drover_gateway::run(args).map(Exit::from),
            Self::HistoryService(args) => drover_history::run(args).map(Exit::from),
            Self::Client(args) => drover_client::run(*args).map(Exit::from),
        }
    }
}

/// Runs `work` on this thread alone.
fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    tokio::task::LocalSet::new().block_on(&runtime, work)
}

/// Tells the user. Gives an exit code if what ended the command was no failure of its own.
fn explain(error: &anyhow::Error) -> Option<Exit> {
    if error.is::<output::Closed>() {
        return Some(Exit::OUTPUT_CLOSED);
    } else if let Some(usage) = error.downcast_ref::<clap::Error>() {
        // Help that was asked for comes this way too.
        let _ = usage.print();
        return (!usage.use_stderr()).then_some(Exit::SUCCESS);
    } else if let Some(problems) = error.downcast_ref::<Problems>() {
        output::report(problems);
    } else {
        output::remark(format_args!("error: {error:#}"));
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_commands_are_well_formed() {
        Drover::command().debug_assert();
    }
}
