//! Whether output has colour.

use std::io::IsTerminal;
use std::sync::OnceLock;

use clap::ArgMatches;

static CHOSEN: OnceLock<bool> = OnceLock::new();

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Output")]
pub struct Colour {
    /// No colour, even on a terminal, as with $NO_COLOR
    #[arg(long, conflicts_with = "force_color")]
    no_color: bool,
    /// Colour, even into a pipe
    #[arg(long)]
    force_color: bool,
}

impl Colour {
    /// For the rest of the process, if the command that was given has these flags.
    pub fn heed(mut matches: &ArgMatches) {
        while let Some((_, inner)) = matches.subcommand() {
            matches = inner;
        }
        let is_given = |flag| matches.try_get_one::<bool>(flag).is_ok_and(|value| value == Some(&true));
        if is_given("no_color") || is_given("force_color") {
            CHOSEN.get_or_init(|| is_given("force_color"));
        }
    }
}

pub(super) fn takes_colour(stream: &impl IsTerminal) -> bool {
    let declined = ["NO_COLOR", "NOMAD_CLI_NO_COLOR"].map(std::env::var_os).iter().flatten().any(|v| !v.is_empty());
    CHOSEN.get().copied().unwrap_or(stream.is_terminal() && !declined)
}
