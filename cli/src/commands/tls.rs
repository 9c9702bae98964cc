//! `drover tls`. It works on files, and needs no cluster.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use drover_model::Role;
use drover_serve::Secret;
use drover_serve::tls::authority::{self, Authority};
use drover_serve::tls::{Identity, file};

use crate::output::{Page, say, words};

const AUTHORITY: &str = "authority";
/// The directory of nodes, which get their certificates by joining.
pub const CLIENT: &str = "client";
pub const JOIN_TOKEN: &str = "join-token";
pub const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
/// Every certificate has these, for whoever is on the same machine or behind a published port.
const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "::1"];

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make an authority, and a directory for each service. What is there already is kept
    Init {
        /// Where to put them
        directory: PathBuf,
        /// Use the authority in this directory, as every region of a federation must [default: DIRECTORY/authority]
        #[arg(long, value_name = "DIR")]
        authority: Option<PathBuf>,
        #[command(flatten)]
        naming: Naming,
        #[command(flatten)]
        term: Term,
    },
    /// Give one service's directory a new key and certificate
    Issue {
        /// state, broker, scheduler, gateway or history
        #[arg(value_parser = service)]
        role: Role,
        /// The service's --tls-dir
        directory: PathBuf,
        /// The directory of the authority
        #[arg(long, value_name = "DIR")]
        authority: PathBuf,
        #[command(flatten)]
        naming: Naming,
        #[command(flatten)]
        term: Term,
    },
    /// Replace certificates with later ones for the same keys and names
    Renew {
        /// Each is a service's --tls-dir, or what `init` made, for all its services
        #[arg(required = true, value_name = "DIRECTORY")]
        directories: Vec<PathBuf>,
        /// The directory of the authority [default: DIRECTORY/authority]
        #[arg(long, value_name = "DIR")]
        authority: Option<PathBuf>,
        #[command(flatten)]
        term: Term,
    },
}

#[derive(clap::Args)]
pub struct Naming {
    /// The region of the cluster
    #[arg(long, default_value = "global", value_parser = |text: &str| checked(text, authority::check_region))]
    pub region: String,
    /// A name or IP address by which users reach the gateway, beside localhost; may be repeated
    #[arg(long, value_delimiter = ',', value_parser = |text: &str| checked(text, authority::check_host))]
    pub host: Vec<String>,
}

#[derive(clap::Args)]
pub struct Term {
    /// How long certificates last, up to ten years
    #[arg(long, value_name = "DURATION", default_value = "365d", value_parser = lifetime)]
    lifetime: Duration,
}

fn checked(text: &str, check: fn(&str) -> Result<()>) -> Result<String> {
    check(text).map(|()| text.to_owned())
}

fn service(text: &str) -> Result<Role> {
    let role = text.parse().ok().filter(|role| Role::SERVICES.contains(role));
    role.ok_or_else(|| anyhow::anyhow!("it is one of {}; nodes join with a token", words::listed(Role::SERVICES)))
}

fn lifetime(text: &str) -> Result<Duration> {
    let lifetime = humantime::parse_duration(text)?;
    ensure!(lifetime >= Duration::from_secs(1) && lifetime <= YEAR * 10, "it must be from 1s to 3650d");
    Ok(lifetime)
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Init { directory, authority, naming, term } => {
                let mut rows = init(&directory, authority.as_deref(), &naming, term.lifetime)?;
                let row = |name: &str, holder: &str| [directory.join(name).display().to_string(), holder.to_owned()];
                rows.push(row(CLIENT, "every node"));
                rows.push(row(file::CA, "users and Prometheus"));
                rows.extend(authority.is_none().then(|| row(AUTHORITY, "nobody: keep it safe, to renew with")));
                Page::new().table(["Path", "Give it to"], rows).print()
            }
            Self::Issue { role, directory, authority, naming, term } => {
                let identity = Identity { role, region: naming.region };
                Authority::root(&authority)?.issue(&directory, &identity, &hosts(&naming.host), term.lifetime)?;
                report(&directory, &identity)
            }
            Self::Renew { directories, authority, term } => directories.iter().try_for_each(|directory| {
                let is_whole = !directory.join(file::CERT).exists() && directory.join(CLIENT).exists();
                ensure!(is_whole || authority.is_some(), "name the authority's directory with -authority");
                let authority = Authority::root(&authority.clone().unwrap_or_else(|| directory.join(AUTHORITY)))?;
                let each = Role::SERVICES.iter().map(|role| directory.join(role.to_string()));
                let each = if is_whole { each.collect() } else { vec![directory.clone()] };
                each.iter().try_for_each(|directory| report(directory, &authority.renew(directory, term.lifetime)?))
            }),
        }
    }
}

/// Gives each service's directory, and who it is for.
pub fn init(directory: &Path, given: Option<&Path>, naming: &Naming, lifetime: Duration) -> Result<Vec<[String; 2]>> {
    authority::check_region(&naming.region)?;
    check_kept(&directory.join(Role::Gateway.to_string()), naming)?;
    let own = directory.join(AUTHORITY);
    let authority = match given {
        Some(given) => Authority::root(given),
        // Once it has signed anything, a missing authority was taken somewhere safe, and a new one would be wrong.
        None if own.join(file::CA).exists() || directory.join(file::CA).exists() => Authority::root(&own),
        None => Authority::create(&own),
    }?;
    authority.introduce(directory)?;
    authority.introduce(&directory.join(CLIENT))?;
    let token = directory.join(CLIENT).join(JOIN_TOKEN);
    if !token.exists() {
        drover_serve::write_file(&token, &(Secret::random().reveal() + "\n"), 0o600)?;
    }
    let prepare = |&role: &Role| {
        let (path, identity) = (directory.join(role.to_string()), Identity { role, region: naming.region.clone() });
        let is_kept = path.join(file::CERT).exists();
        if !is_kept {
            let named = if role == Role::Gateway { &naming.host[..] } else { &[] };
            authority.issue(&path, &identity, &hosts(named), lifetime)?;
        }
        Ok([path.display().to_string(), format!("{role}{}", words::when(is_kept, " (kept as it was)"))])
    };
    Role::SERVICES.iter().map(prepare).collect()
}

/// The gateway's certificate is kept if it is there, so it must already be what is asked for.
fn check_kept(directory: &Path, Naming { region, host }: &Naming) -> Result<()> {
    if !directory.join(file::CERT).exists() {
        return Ok(());
    }
    let (shown, (identity, hosts)) = (directory.display(), authority::names(directory)?);
    ensure!(identity.region == *region, "{shown} is for region {:?}, not {region:?}", identity.region);
    let plain = |name: &String| name.parse::<IpAddr>().map_or_else(|_| name.to_lowercase(), |ip| ip.to_string());
    match host.iter().find(|asked| !hosts.iter().any(|has| plain(has) == plain(asked))) {
        Some(name) => bail!("{shown} is already there, and is not for {name}: replace it with `drover tls issue`"),
        None => Ok(()),
    }
}

fn hosts(named: &[String]) -> Vec<String> {
    let others = named.iter().map(String::as_str).filter(|host| !LOOPBACK.contains(host));
    LOOPBACK.into_iter().chain(others).map(str::to_owned).collect()
}

fn report(directory: &Path, identity: &Identity) -> Result<()> {
    let until = std::time::SystemTime::from(authority::expiry(directory)?).into();
    say(format_args!("{} is for {identity}, until {}", directory.join(file::CERT).display(), words::date(Some(until))))
}
