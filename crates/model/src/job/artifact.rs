//! Where artifacts can come from. A job is judged by this when it is submitted, and again once it is interpolated.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArtifactProtocol {
    Http,
    Git,
}

impl ArtifactProtocol {
    /// Hosts whose repositories can be named without a scheme.
    pub const FORGES: [&str; 3] = ["github.com", "gitlab.com", "bitbucket.org"];

    /// Also gives the source without a prefix such as `git::`. An error repeats no part that could be a credential.
    pub fn of(source: &str) -> Result<(Self, &str), String> {
        let source = source.trim();
        let (word, rest) = source.split_at(source.find(|c: char| !c.is_ascii_alphanumeric()).unwrap_or(0));
        let forced = rest.strip_prefix("::");
        let host = source.split('/').next().unwrap_or_default();
        let kind = match word.to_ascii_lowercase() {
            scheme if forced.is_some() || rest.starts_with("://") => scheme,
            _ if source.starts_with("git@") || Self::FORGES.contains(&host) => "git".into(),
            _ if host.ends_with(".amazonaws.com") => "s3".into(),
            _ if host.ends_with(".googleapis.com") => "gcs".into(),
            _ => return Err("a source must start with http://, https:// or git::".into()),
        };
        match kind.as_str() {
            "http" | "https" => Ok((Self::Http, forced.unwrap_or(source))),
            "git" => Ok((Self::Git, forced.unwrap_or(source))),
            other => Err(format!("an artifact from {other} is not supported yet")),
        }
    }

    /// The options that the node acts on. Over HTTP, others go to the server in the query.
    pub fn options(self) -> [&'static str; 3] {
        match self {
            Self::Http => ["archive", "checksum", "filename"],
            Self::Git => ["depth", "ref", "sshkey"],
        }
    }

    pub fn allow(self, option: &str) -> Result<(), String> {
        match self {
            Self::Git if !self.options().contains(&option) => Err(format!("git has no option {option:?}")),
            // These are secrets, and a web server is not who they are meant for.
            Self::Http if option == "sshkey" || option.starts_with("aws_") => {
                Err(format!("the option {option:?} does not apply to an HTTP source"))
            }
            _ => Ok(()),
        }
    }
}
