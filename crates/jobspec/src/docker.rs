//! The docker driver's options, as far as they can be judged before a node fills in their references.

use drover_dockerspec::Options;
use drover_model::job::Task;
use serde_json::Value;

use crate::place::Place;
use crate::problem::Problem;

const DRIVER: &str = "docker";

/// What is wrong with one option, if the task is a container.
pub(crate) fn fault(task: &Task, option: &str, value: &Value) -> Option<String> {
    // A missing image is told of elsewhere.
    if task.driver != DRIVER || (option == "image" && value == "") {
        return None;
    }
    Options::default().set(option, value).err().filter(|fault| !fault.provisional).map(|fault| fault.to_string())
}

pub(crate) fn admit(task: &Task, place: &Place) {
    let options = task.config.iter().filter(|_| task.driver == DRIVER);
    for (option, _) in options.filter(|(option, value)| !Options::is_supported(option, value)) {
        place.report(Problem::error(
            place.key_at("config", option),
            format!("the option {option} is not supported yet"),
        ));
    }
}
