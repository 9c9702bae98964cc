//! One look at a service: over TCP, HTTP or gRPC, or with a command in its task.

mod grpc;
mod http;
#[cfg(test)]
mod tests;
mod transport;

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result};
use drover_model::{CheckStatus, Name, Span};

use super::health::Reading;
use crate::driver::{ExecInput, ExecOutput, ExecRequest};
use crate::resident::Resident;

/// Far more than a result keeps, since a secret that is cut short can't be recognised.
const MAX_SCRIPT_BYTES: usize = 16 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Probe {
    Tcp(Target),
    Http(Box<Http>),
    Grpc { target: Target, tls: Option<Tls>, service: String },
    Script { task: Name, command: Vec<String> },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub host: String,
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tls {
    pub server_name: Option<String>,
    pub verify: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Http {
    pub target: Target,
    pub tls: Option<Tls>,
    pub method: String,
    pub path: String,
    /// As the job has it, since a reference may bring in a secret.
    pub shown_path: String,
    pub headers: BTreeMap<String, Vec<String>>,
    pub body: String,
}

impl Probe {
    /// Only a script needs the allocation.
    pub async fn run(&self, resident: Option<&Resident>, timeout: Span) -> Reading {
        match tokio::time::timeout(timeout.into(), self.look(resident)).await {
            Ok(Ok(reading)) => reading,
            Ok(Err(error)) => self.found(CheckStatus::Critical, format_args!("failed: {}", cause(&error))),
            Err(_) => self.found(CheckStatus::Critical, format_args!("took more than {timeout}")),
        }
    }

    /// A reading in words that say what was tried, such as `GET /health answered 500`.
    pub fn found(&self, status: CheckStatus, what: impl fmt::Display) -> Reading {
        let finding = match self {
            Self::Tcp(target) => format!("connecting to {target} {what}"),
            Self::Http(http) => format!("{} {} {what}", http.method, http.shown_path),
            Self::Grpc { target, .. } => format!("gRPC health at {target} {what}"),
            Self::Script { .. } => format!("the command {what}"),
        };
        Reading::new(status, finding)
    }

    pub fn answered(&self, status: CheckStatus, code: u16) -> Reading {
        Reading { http_status: Some(code), ..self.found(status, format_args!("answered {code}")) }
    }

    async fn look(&self, resident: Option<&Resident>) -> Result<Reading> {
        Ok(match self {
            Self::Tcp(target) => {
                transport::connect(target, None, b"").await?;
                self.found(CheckStatus::Passing, "succeeded")
            }
            Self::Http(request) => match http::status(request).await? {
                code @ 200..400 => self.answered(CheckStatus::Passing, code),
                code @ 429 => self.answered(CheckStatus::Warning, code),
                code => self.answered(CheckStatus::Critical, code),
            },
            Self::Grpc { target, tls, service } => {
                let (status, answer) = grpc::health(target, tls.as_ref(), service).await?;
                self.found(status, format_args!("answered {answer}"))
            }
            Self::Script { task, command } => self.script(resident.context("it has no task")?, task, command).await?,
        })
    }

    async fn script(&self, resident: &Resident, task: &str, command: &[String]) -> Result<Reading> {
        let mut session = resident.exec(task, ExecRequest { command: command.to_vec(), terminal: false }).await?;
        // It may have ended already.
        let _ = session.input.send(ExecInput::CloseStdin).await;
        let mut said = Vec::new();
        let code = loop {
            match session.output.recv().await.context("it was cut off")? {
                ExecOutput::Stdout(bytes) | ExecOutput::Stderr(bytes) => {
                    said.extend(bytes.into_iter().take(MAX_SCRIPT_BYTES - said.len()));
                }
                ExecOutput::Exited(code) => break code,
            }
        };
        let status = match code {
            0 => return Ok(self.found(CheckStatus::Passing, "succeeded")),
            1 => CheckStatus::Warning,
            _ => CheckStatus::Critical,
        };
        let detail = String::from_utf8_lossy(&said).into_owned();
        Ok(Reading { detail, ..self.found(status, format_args!("exited with {code}")) })
    }
}

fn cause(error: &anyhow::Error) -> String {
    let cause = error.root_cause().to_string();
    cause.split(" (os error").next().unwrap_or_default().to_owned()
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

impl Http {
    pub fn origin(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.target)
    }
}
