//! Templates and `vault` blocks that could work on no node.

use drover_model::job::{Task, Template};

use crate::place::Place;
use crate::problem::Problem;

const NEED_VAULT: [&str; 3] = ["secret", "secrets", "pkiCert"];

pub(crate) fn templates(task: &Task, place: &Place) {
    for (template, place) in task.templates.iter().zip(place.each("template")).take_while(|_| !place.is_full()) {
        text(task, template, &place);
        let is_plain = u32::from_str_radix(&template.perms, 8).map_or(true, |mode| mode <= 0o777);
        place.require(is_plain, "perms", "perms can't have the setuid, setgid or sticky bit");
        let has_both = template.source.is_some() && template.data.is_some();
        place.require(!has_both, "source", "give either source or data, not both");
    }
    if let Some(vault) = &task.vault {
        let place = place.one_or_inherited("vault");
        let is_root = vault.policies.iter().any(|policy| policy.trim().eq_ignore_ascii_case("root"));
        place.require(!is_root, "policies", "a task can't have Vault's root policy");
    }
}

/// One that comes from a `source` is read only on the node.
fn text(task: &Task, template: &Template, place: &Place) {
    let Some(data) = &template.data else { return };
    match drover_template::Template::parse(data, &template.left_delimiter, &template.right_delimiter) {
        Err(mistake) => {
            let problem =
                Problem::error(place.at("data"), format!("line {} of data: {}", mistake.line, mistake.message));
            let unknown = mistake.message.strip_prefix(drover_template::NO_SUCH_FUNCTION);
            place.report(match unknown {
                Some(name) => problem.suggest(name.trim_matches('"'), drover_template::function_names()),
                None => problem,
            });
        }
        Ok(parsed) => {
            if let Some(name) = NEED_VAULT.iter().find(|name| task.vault.is_none() && parsed.calls(name)) {
                place.error("data", format!("the function {name} needs the task to have a vault block"));
            }
        }
    }
}
