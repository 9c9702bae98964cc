//! The options of exec and raw_exec.

use drover_model::job::Task;
use serde_json::Value;

/// What is wrong with an option, as far as can be told before the node has filled in its references.
pub(super) fn fault(task: &Task, option: &str, value: &Value) -> Option<String> {
    if !matches!(task.driver.as_str(), "exec" | "raw_exec") || value.as_str().is_some_and(|text| text.contains("${")) {
        return None;
    }
    let (holds, rule) = match option {
        "pid_mode" | "ipc_mode" => (matches!(value.as_str(), Some("" | "private" | "host")), r#""private" or "host""#),
        "work_dir" => (value.as_str().is_some_and(|path| path.is_empty() || path.starts_with('/')), "an absolute path"),
        "cap_add" | "cap_drop" | "denied_envvars" => {
            (value.as_array().is_some_and(|items| items.iter().all(Value::is_string)), "a list of strings")
        }
        "oom_score_adj" => {
            let score = value.as_u64().or_else(|| value.as_str()?.parse().ok());
            (score.is_some_and(|score| score <= 1000), "from 0 to 1000")
        }
        _ => return None,
    };
    (!holds).then(|| format!("{option} must be {rule}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_bad_value_is_caught_unless_the_node_fills_it_in() {
        let task = Task { driver: "exec".into(), ..Task::default() };
        for (option, good, bad) in [
            ("pid_mode", json!("host"), json!("shared")),
            ("work_dir", json!("${NOMAD_TASK_DIR}"), json!("local")),
            ("cap_add", json!(["net_raw"]), json!("net_raw")),
            ("oom_score_adj", json!(1000), json!(-1)),
        ] {
            assert_eq!(fault(&task, option, &good), None);
            assert!(fault(&task, option, &bad).unwrap().starts_with(option));
        }
    }
}
