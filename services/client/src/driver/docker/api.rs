//! Talking to the engine, from a client or a supervisor. Only what API 1.41 has is used.

use std::collections::HashMap;
use std::pin::pin;
use std::time::Duration;

use bollard::errors::Error;
use bollard::models::{ContainerCreateBody, ContainerSummary};
use bollard::query_parameters::{CreateContainerOptions, ListContainersOptions, RemoveContainerOptions};
use bollard::{API_DEFAULT_VERSION, Docker};
use drover_model::NodeId;
use futures_util::StreamExt;

/// For an answer to begin. A stream may then last for ever.
pub(super) const TIMEOUT: Duration = Duration::from_secs(120);
const NOT_FOUND: u16 = 404;
const CONFLICT: u16 = 409;

/// The labels that say whose a container is.
pub const NODE_LABEL: &str = "drover.node";
pub const ALLOC_LABEL: &str = "drover.alloc";
pub const ATTEMPT_LABEL: &str = "drover.attempt";

/// The exit code that the engine gives for SIGKILL.
pub const KILLED: i64 = 137;

/// It makes no connection yet, and keeps none between calls.
pub fn connect(socket: &str) -> Result<Docker, Error> {
    let docker = Docker::connect_with_unix(socket, TIMEOUT.as_secs(), API_DEFAULT_VERSION)?;
    // bollard writes plain base64 where the engine reads the kind for URLs, and takes what it can't read for no login.
    Ok(docker.with_request_modifier(|mut request| {
        if let Some(login) = request.headers_mut().get_mut("X-Registry-Auth")
            && let Ok(Ok(for_urls)) = login.to_str().map(|plain| plain.replace('+', "-").replace('/', "_").parse())
        {
            *login = for_urls;
            login.set_sensitive(true);
        }
        request
    }))
}

/// A process ID that the engine gave, if it means the same here. It does not for a client that is in a container.
pub fn host_pid(container: &str, pid: i64) -> Option<i32> {
    std::fs::read_to_string(format!("/proc/{pid}/cgroup")).ok().filter(|cgroups| cgroups.contains(container))?;
    pid.try_into().ok()
}

/// The status of the engine's answer, if there was one.
pub fn status(error: &Error) -> Option<u16> {
    match error {
        Error::DockerResponseServerError { status_code, .. } => Some(*status_code),
        _ => None,
    }
}

pub fn is_missing(error: &Error) -> bool {
    status(error) == Some(NOT_FOUND)
}

/// What is asked of the container does not fit the state that it is in.
pub fn is_conflict(error: &Error) -> bool {
    status(error) == Some(CONFLICT)
}

pub fn found<T>(answer: Result<T, Error>) -> Result<Option<T>, Error> {
    answer.map(Some).or_else(|error| if is_missing(&error) { Ok(None) } else { Err(error) })
}

/// The engine's own words, or else the root of the trouble.
pub fn explain(error: &Error) -> String {
    match error {
        Error::DockerResponseServerError { message, .. } | Error::DockerStreamError { error: message } => {
            message.trim().into()
        }
        Error::SocketNotFoundError(_) => "there is no such socket".into(),
        Error::RequestTimeoutError => "the engine did not answer".into(),
        _ => {
            let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
            causes.last().map(ToString::to_string).unwrap_or_default()
        }
    }
}

/// Returns its ID. It takes the place of one that the same node left under that name.
pub async fn create(docker: &Docker, name: &str, body: &ContainerCreateBody) -> Result<String, Error> {
    let create = || {
        let options = CreateContainerOptions { name: Some(name.into()), ..Default::default() };
        docker.create_container(Some(options), body.clone())
    };
    let conflict = match create().await {
        Err(error) if is_conflict(&error) => error,
        created => return Ok(created?.id),
    };
    if let Some(other) = found(docker.inspect_container(name, None).await)? {
        let owner = |labels: Option<&HashMap<String, String>>| labels?.get(NODE_LABEL).cloned();
        if owner(other.config.as_ref().and_then(|config| config.labels.as_ref())) != owner(body.labels.as_ref()) {
            return Err(conflict);
        }
        remove(docker, name).await?;
    }
    Ok(create().await?.id)
}

/// Its exit code, or `None` if the engine was lost first.
pub async fn wait(docker: &Docker, container: &str) -> Option<i64> {
    match pin!(docker.wait_container(container, None)).next().await? {
        // An engine that gives up the wait answers -1, while the container may run on.
        Ok(exit) => Some(exit.status_code).filter(|&code| code >= 0),
        Err(Error::DockerContainerWaitError { code, .. }) => Some(code),
        Err(_) => None,
    }
}

/// Kills it if it runs. Its volumes go too, unless they have names.
pub async fn remove(docker: &Docker, container: &str) -> Result<(), Error> {
    let options = RemoveContainerOptions { force: true, v: true, link: false };
    found(docker.remove_container(container, Some(options)).await).map(drop)
}

/// Running or not: one node's, or everybody's.
pub async fn containers(docker: &Docker, of: Option<NodeId>) -> Result<Vec<ContainerSummary>, Error> {
    let filters = of.map(|node| [("label".into(), vec![format!("{NODE_LABEL}={node}")])].into());
    docker.list_containers(Some(ListContainersOptions { all: true, filters, ..Default::default() })).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_engine_that_says_nothing_is_given_up_after_two_minutes() {
        let directory = tempfile::tempdir().unwrap();
        let socket = directory.path().join("mute");
        let (_mute, start) = (std::os::unix::net::UnixListener::bind(&socket).unwrap(), tokio::time::Instant::now());
        let answer = connect(socket.to_str().unwrap()).unwrap().ping().await;
        assert!(matches!(answer, Err(Error::RequestTimeoutError)), "{answer:?}");
        assert_eq!(start.elapsed().as_secs(), 120);
    }
}
