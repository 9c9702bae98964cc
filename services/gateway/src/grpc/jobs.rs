//! `JobService`.

use drover_jobspec::VarFile;
use drover_model::{DispatchInput, Index, JobKey, JobParts, OperatorCommand, Query, ScalingNote, Terms};
use drover_proto::v1::job_service_server::JobService;
use drover_proto::v1::removal::Target;
use drover_proto::v1::*;
use tonic::{Request, Response};

use super::{Answer, Api, Stream, convert, paging, updates};
use crate::error::{Error, Result};
use crate::filter::Filter;
use crate::nomad::{ListedJob, sift};
use crate::ops::{self, Inputs, Named, Planned, RestartAsk, Source, Verdict};
use crate::view::JobView;

#[tonic::async_trait]
impl JobService for Api {
    async fn parse_job(&self, request: Request<ParseJobRequest>) -> Answer<ParseJobResponse> {
        let ParseJobRequest { source, namespace, canonicalize } = request.into_inner();
        let Verdict { outcome, warnings } = self.0.parse_job(read(source)?, &namespace, canonicalize).await?;
        let definition_json = outcome.map_err(Error::from)?.to_string();
        Ok(Response::new(ParseJobResponse { definition_json, warnings: problems(warnings) }))
    }

    async fn validate_job(&self, request: Request<ValidateJobRequest>) -> Answer<ValidateJobResponse> {
        let ValidateJobRequest { source, namespace } = request.into_inner();
        let Verdict { outcome, mut warnings } = self.0.admit_job(read(source)?, &namespace).await?;
        if let Ok(job) = &outcome {
            warnings.extend(self.0.fleet_warnings(job).await?);
        }
        let (errors, report) = outcome.err().map(|rejection| (rejection.errors, rejection.report)).unwrap_or_default();
        Ok(Response::new(ValidateJobResponse { errors: problems(errors), warnings: problems(warnings), report }))
    }

    async fn plan_job(&self, request: Request<PlanJobRequest>) -> Answer<PlanJobResponse> {
        let PlanJobRequest { source, namespace } = request.into_inner();
        let Verdict { outcome, warnings } = self.0.admit_job(read(source)?, &namespace).await?;
        let Planned { key, preview, diff, next_launch, warnings } =
            self.0.plan_job(outcome.map_err(Error::from)?, warnings).await?;
        Ok(Response::new(PlanJobResponse {
            namespace: key.namespace.into(),
            job_id: key.id.into(),
            check_index: preview.version_index.0,
            diff: Some(convert::diff(&diff)),
            groups: convert::group_plans(&preview.groups),
            next_launch_time: next_launch.map(convert::time),
            warnings: problems(warnings),
        }))
    }

    async fn run_job(&self, request: Request<RunJobRequest>) -> Answer<RunJobResponse> {
        let RunJobRequest { source, namespace, check_index, request_id, preserve_counts, evaluation_priority } =
            request.into_inner();
        let Verdict { outcome, warnings } = self.0.admit_job(read(source)?, &namespace).await?;
        let job = outcome.map_err(Error::from)?.into();
        let eval_priority = ops::priority("evaluation_priority", evaluation_priority.into())?;
        let (expect, terms) = (check_index.map(Index), Terms { keep_counts: preserve_counts, eval_priority });
        let stored = self.order(&request_id, OperatorCommand::RegisterJob { job, expect, terms }).await?;
        Ok(Response::new(RunJobResponse { change: convert::job_change(stored), warnings: problems(warnings) }))
    }

    async fn get_job(&self, request: Request<GetJobRequest>) -> Answer<GetJobResponse> {
        let GetJobRequest { namespace, job_id, stale } = request.into_inner();
        let key = key(&namespace, job_id);
        let with = JobParts::PROGRESS;
        self.answer(Query::Job { key: key.clone(), with }, stale, move |excerpt| {
            let view = JobView::only(excerpt, &key)?;
            Ok(GetJobResponse {
                job: Some(Job { definition_json: view.definition().to_string(), ..convert::job(view) }),
            })
        })
        .await
    }

    async fn list_jobs(&self, request: Request<ListJobsRequest>) -> Answer<ListJobsResponse> {
        let ListJobsRequest { namespace, prefix, parent_id, node_pool, page_size, page_token, stale, filter } =
            request.into_inner();
        let filter = Filter::parse(&filter)?;
        if !node_pool.is_empty() {
            self.0.node_pool(&node_pool, stale).await?;
        }
        let after = page_token.split_once('/').map(|(namespace, id)| JobKey::new(namespace, id));
        if after.is_none() && !page_token.is_empty() {
            return Err(paging::bad_token().into());
        }
        // A child's ID starts with its parent's.
        let prefix = if prefix.is_empty() && !parent_id.is_empty() { format!("{parent_id}/") } else { prefix };
        let query = Query::Jobs { namespace: ops::namespace_or_all(&namespace), prefix: prefix.into() };
        let may_read_jobs_in = self.0.may_read_jobs_in()?;
        self.list(query, stale, filter.is_some(), move |excerpt| {
            let found = JobView::all(excerpt).filter(|job| Some(&job.record.key) > after.as_ref());
            let found = found.filter(|job| parent_id.is_empty() || job.parent_id() == parent_id);
            let found = found.filter(|job| node_pool.is_empty() || job.spec.pool() == node_pool);
            let found = found.map(|job| ListedJob { job, may_read_jobs_in: &may_read_jobs_in });
            let found = sift(found, filter.as_ref())?.into_iter().map(|listed| convert::job(listed.job));
            let (jobs, next_page_token) = paging::page(found, page_size, |job| format!("{}/{}", job.namespace, job.id));
            Ok(ListJobsResponse { jobs, next_page_token })
        })
        .await
    }

    async fn list_job_versions(&self, request: Request<ListJobVersionsRequest>) -> Answer<ListJobVersionsResponse> {
        let ListJobVersionsRequest { namespace, job_id, page_size, page_token, stale } = request.into_inner();
        let (key, before) = (key(&namespace, job_id), paging::after::<u64>(&page_token)?);
        self.answer(Query::Job { key: key.clone(), with: JobParts::VERSIONS }, stale, move |excerpt| {
            let found = JobView::only(excerpt, &key)?.versions();
            let found = found.filter(|kept| before.is_none_or(|before| kept.version.number < before));
            let (versions, next_page_token) =
                paging::page(found.map(convert::job_version), page_size, |version| version.version.to_string());
            Ok(ListJobVersionsResponse { versions, next_page_token })
        })
        .await
    }

    type WatchJobStream = Stream<WatchJobResponse>;

    async fn watch_job(&self, request: Request<WatchJobRequest>) -> Answer<Self::WatchJobStream> {
        let WatchJobRequest { namespace, job_id } = request.into_inner();
        let key = key(&namespace, job_id);
        let with = JobParts { evals: true, ..JobParts::PROGRESS };
        let query = Query::Job { key: key.clone(), with };
        Ok(Response::new(updates::follow(&self.0, query, move |seen, excerpt| updates::of_job(seen, excerpt, &key))))
    }

    async fn stop_job(&self, request: Request<StopJobRequest>) -> Answer<StopJobResponse> {
        let StopJobRequest { namespace, job_id, purge, request_id, no_shutdown_delay } = request.into_inner();
        let stop =
            OperatorCommand::StopJob { job: key(&namespace, job_id), purge, no_shutdown_delay, eval_priority: None };
        let stored = self.order(&request_id, stop).await?;
        Ok(Response::new(StopJobResponse { change: convert::job_change(stored) }))
    }

    async fn scale_job(&self, request: Request<ScaleJobRequest>) -> Answer<ScaleJobResponse> {
        let ScaleJobRequest { namespace, job_id, group, count, remove, request_id, message } = request.into_inner();
        let remove = remove.into_iter().map(named).collect::<Result<Vec<_>>>()?;
        let note = (!message.is_empty()).then(|| Box::new(ScalingNote { message, ..ScalingNote::default() }));
        let scale = self.0.scale_command(key(&namespace, job_id), &group, count, &remove, note).await?;
        Ok(Response::new(ScaleJobResponse { change: convert::job_change(self.order(&request_id, scale).await?) }))
    }

    async fn revert_job(&self, request: Request<RevertJobRequest>) -> Answer<RevertJobResponse> {
        let RevertJobRequest { namespace, job_id, version, expected_version: expect, request_id } =
            request.into_inner();
        let revert = self.0.revert_command(key(&namespace, job_id), version, expect).await?;
        Ok(Response::new(RevertJobResponse { change: convert::job_change(self.order(&request_id, revert).await?) }))
    }

    async fn label_job_version(&self, request: Request<LabelJobVersionRequest>) -> Answer<LabelJobVersionResponse> {
        let LabelJobVersionRequest { namespace, job_id, version, stable, request_id } = request.into_inner();
        let label = OperatorCommand::LabelVersion { job: key(&namespace, job_id), version, stable };
        Ok(Response::new(LabelJobVersionResponse { index: self.order(&request_id, label).await?.index.0 }))
    }

    async fn evaluate_job(&self, request: Request<EvaluateJobRequest>) -> Answer<EvaluateJobResponse> {
        let EvaluateJobRequest { namespace, job_id, force_reschedule, request_id } = request.into_inner();
        let evaluate = OperatorCommand::EvaluateJob { job: key(&namespace, job_id), force_reschedule };
        let stored = self.order(&request_id, evaluate).await?;
        Ok(Response::new(EvaluateJobResponse {
            evaluation_id: convert::or_empty(stored.eval()),
            index: stored.index.0,
        }))
    }

    async fn restart_job(&self, request: Request<RestartJobRequest>) -> Answer<RestartJobResponse> {
        let request = request.into_inner();
        let ask = RestartAsk {
            batch_size: request.batch_size,
            batch_wait: convert::span(request.batch_wait.unwrap_or_default(), "batch_wait")?,
            groups: request.groups.into_iter().map(Into::into).collect(),
            tasks: request.tasks.into_iter().map(Into::into).collect(),
            all_tasks: request.all_tasks,
            reschedule: request.reschedule,
            continues_on_error: request.continue_on_error,
        };
        let restart = ask.command(key(&request.namespace, request.job_id))?;
        Ok(Response::new(RestartJobResponse { index: self.order(&request.request_id, restart).await?.index.0 }))
    }

    async fn cancel_job_restart(&self, request: Request<CancelJobRestartRequest>) -> Answer<CancelJobRestartResponse> {
        let CancelJobRestartRequest { namespace, job_id, request_id } = request.into_inner();
        let cancel = OperatorCommand::CancelRestart { job: key(&namespace, job_id) };
        Ok(Response::new(CancelJobRestartResponse { index: self.order(&request_id, cancel).await?.index.0 }))
    }

    async fn dispatch_job(&self, request: Request<DispatchJobRequest>) -> Answer<DispatchJobResponse> {
        let DispatchJobRequest { namespace, job_id, meta, payload, idempotency_token, request_id } =
            request.into_inner();
        let idempotency_token = Some(idempotency_token).filter(|token| !token.is_empty());
        let input = DispatchInput { meta: meta.into_iter().collect(), payload, idempotency_token };
        let stored = self.order(&request_id, OperatorCommand::Dispatch { job: key(&namespace, job_id), input }).await?;
        Ok(Response::new(DispatchJobResponse { change: convert::job_change(stored) }))
    }

    async fn launch_periodic_job(
        &self,
        request: Request<LaunchPeriodicJobRequest>,
    ) -> Answer<LaunchPeriodicJobResponse> {
        let LaunchPeriodicJobRequest { namespace, job_id, request_id } = request.into_inner();
        let stored = self.order(&request_id, OperatorCommand::ForceLaunch { job: key(&namespace, job_id) }).await?;
        Ok(Response::new(LaunchPeriodicJobResponse { change: convert::job_change(stored) }))
    }
}

fn key(namespace: &str, job_id: String) -> JobKey {
    JobKey::new(ops::namespace(namespace), job_id)
}

fn read(source: Option<JobSource>) -> Result<Source> {
    let JobSource { file, variables, variable_files } = source.unwrap_or_default();
    let SourceFile { name, text } = file.ok_or_else(|| Error::invalid("source.file is missing"))?;
    if let Some(name) = variables.keys().find(|name| name.contains('=')) {
        return Err(Error::invalid(format!("{name:?} is not the name of a variable")));
    }
    let inputs = Inputs {
        vars: variables.into_iter().map(|(name, value)| format!("{name}={value}")).collect(),
        var_files: variable_files.into_iter().map(|file| VarFile { name: file.name, text: file.text.into() }).collect(),
        hcl1: false,
    };
    Ok(Source::File { name: if name.is_empty() { "job".into() } else { name }, text, inputs })
}

fn problems(lines: Vec<String>) -> Vec<Problem> {
    lines.into_iter().map(|message| Problem { message }).collect()
}

fn named(removal: Removal) -> Result<Named> {
    match removal.target {
        Some(Target::AllocationId(text)) => Ok(Named::Alloc(text)),
        Some(Target::Node(text)) => Ok(Named::Node(text)),
        Some(Target::AllocationOrNode(text)) => Ok(Named::Either(text)),
        None => Err(Error::invalid("a removal names nothing")),
    }
}
