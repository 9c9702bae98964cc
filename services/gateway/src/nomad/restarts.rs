//! Routes for rolling restarts. Nomad has none, since its CLI carries them out.

use axum::response::Response;
use drover_model::{JobParts, OperatorCommand, Query, Restart, Span};
use serde_json::{Value, json};

use super::call::Call;
use crate::error::Result;
use crate::ops::RestartAsk;
use crate::view::JobView;

pub async fn begin(mut call: Call) -> Result<Response> {
    let mut fields = call.fields()?;
    fields.confirm("JobID", &[&call.id])?;
    let ask = RestartAsk {
        batch_size: match fields.take_value("BatchSize") {
            Some(Value::String(text)) => text,
            other => other.map(|number| number.to_string()).unwrap_or_default(),
        },
        batch_wait: Span(fields.take_or_default("BatchWait")?),
        groups: fields.take_or_default("Groups")?,
        tasks: fields.take_or_default("Tasks")?,
        all_tasks: fields.take_or_default("AllTasks")?,
        reschedule: fields.take_or_default("Reschedule")?,
        continues_on_error: fields.take_or_default("ContinueOnError")?,
    };
    fields.finish()?;
    order(&call, ask.command(call.job_key())?).await
}

pub async fn cancel(call: Call) -> Result<Response> {
    order(&call, OperatorCommand::CancelRestart { job: call.job_key() }).await
}

async fn order(call: &Call, command: OperatorCommand) -> Result<Response> {
    let index = call.order(command).await?.index;
    call.stored(index, &json!({ "Index": index }))
}

pub async fn latest(call: Call) -> Result<Response> {
    let query = Query::Job { key: call.job_key(), with: JobParts::NONE };
    call.answer(query, |call, excerpt| {
        call.json(&JobView::only(excerpt, &call.job_key())?.record.restart.as_deref().map(shape))
    })
    .await
}

fn shape(restart: &Restart) -> Value {
    json!({
        "CreateIndex": restart.began,
        "CreateTime": restart.began_at,
        "Status": restart.status.name(),
        "StatusDescription": restart.description(),
        "Total": restart.total,
        "Restarted": restart.restarted,
        "Failed": restart.failed,
        "Batch": Vec::from_iter(restart.batch.iter().map(|turn| turn.alloc.to_string())),
    })
}
