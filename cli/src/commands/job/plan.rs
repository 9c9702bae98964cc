//! `drover job plan`.

use anyhow::Result;
use drover_proto::v1::{DiffKind, Fate, GroupPlan, PlanJobRequest, PlanJobResponse};

use super::diff;
use super::file::{JobFile, shell_word};
use crate::commands::MAX_ROWS;
use crate::exit::Exit;
use crate::output::{Page, Tone, json, words};
use crate::session::{Jobs, Target};

#[derive(clap::Args)]
pub struct Plan {
    #[command(flatten)]
    file: JobFile,
    /// With -diff=false, leave out how the fields differ
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "true", default_missing_value = "true")]
    diff: Option<bool>,
    /// Show every field of a new job, and every allocation however many there are
    #[arg(long)]
    verbose: bool,
    /// Print the plan of the gRPC API as JSON; -json is about the job file, as in Nomad
    #[arg(long)]
    json_output: bool,
    #[command(flatten)]
    target: Target,
}

impl Plan {
    pub async fn run(self) -> Result<Exit> {
        let admitted = self.file.admit(&self.target)?;
        let session = self.target.for_job(admitted.region.as_deref()).connect().await?;
        let request = PlanJobRequest { source: Some(admitted.source.clone()), namespace: session.namespace.clone() };
        let plan = session.call(Jobs::plan_job, request).await?;
        admitted.show_further(&plan.warnings);
        if self.json_output {
            json::print(&json::of(&plan)?)?
        } else {
            self.show(&plan)?
        }
        let disturbs =
            plan.groups.iter().any(|group| [group.create, group.canaries, group.replace, group.stop] != [0; 4]);
        Ok(if disturbs { Exit::PLAN_DISTURBS } else { Exit::SUCCESS })
    }

    fn show(&self, plan: &PlanJobResponse) -> Result<()> {
        let mut page = Page::new();
        self.show_diff(&mut page, plan);
        for group in &plan.groups {
            self.show_group(&mut page, group);
        }
        if plan.next_launch_time.is_some() {
            page.gap().line(format_args!("It would launch next at {}", words::date_and_age(plan.next_launch_time)));
        }
        page.gap().line(format_args!("Job Modify Index: {}", plan.check_index));
        page.line("To submit it only if the job has not changed since this plan:");
        let Target { address, region, namespace, .. } = &self.target;
        let flags = [("address", address), ("region", region), ("namespace", namespace)].into_iter();
        let flags = flags.filter_map(|(name, value)| Some(format!("-{name} {} ", shell_word(value.as_ref()?))));
        let (flags, index) = (String::from_iter(flags), plan.check_index);
        page.line(format_args!("  drover job run {flags}-check-index {index} {}", self.file)).print()
    }

    fn show_diff(&self, page: &mut Page, plan: &PlanJobResponse) {
        let Some(changes) = plan.diff.as_ref().filter(|_| self.diff == Some(true)) else { return };
        match changes.kind() {
            DiffKind::Unchanged => _ = page.line(format_args!("Job {:?} is unchanged", plan.job_id)),
            DiffKind::Added if !self.verbose => {
                _ = page.toned(Tone::Good, format_args!("+ job {:?} (new)", plan.job_id))
            }
            _ => diff::show(page, changes),
        }
    }

    fn show_victims(&self, page: &mut Page, group: &GroupPlan) {
        if group.evictions == 0 {
            return;
        }
        page.toned(Tone::Caution, format_args!("Allocations of other jobs that it would evict: {}", group.evictions));
        let shown = &group.victims[..group.victims.len().min(if self.verbose { usize::MAX } else { MAX_ROWS })];
        let rows = shown.iter().map(|it| {
            let (id, job) = (words::short(&it.allocation_id), format!("{}/{}", it.namespace, it.job_id));
            [id, job, it.group.clone(), it.priority.to_string(), it.node_name.clone()]
        });
        if !shown.is_empty() {
            page.table(["Allocation", "Job", "Group", "Priority", "Node"], rows);
        }
    }

    fn show_group(&self, page: &mut Page, group: &GroupPlan) {
        let counts = [
            (group.create, "to start"),
            (group.canaries, "to start as canaries"),
            (group.stop, "to stop"),
            (group.replace, "to replace"),
            (group.update_in_place, "to update in place"),
            (group.keep, "left alone"),
        ];
        let counts = words::listed(counts.iter().filter(|(n, _)| *n > 0).map(|(n, fate)| format!("{n} {fate}")));
        page.heading(format_args!(
            "Group {:?}: {}",
            group.group,
            if counts.is_empty() { "nothing to do" } else { &counts }
        ));

        let mut fates = Vec::from_iter(&group.allocations);
        fates.sort_by_key(|it| (std::cmp::Reverse(it.fate()), it.index));
        let hidden = fates.split_off(if self.verbose { fates.len() } else { fates.len().min(MAX_ROWS) }).len();
        let rows = fates.iter().map(|it| {
            let (id, action) = (words::short(&it.allocation_id), action(it.fate()).to_owned());
            [it.index.to_string(), id, it.node_name.clone(), action, it.reason.clone()]
        });
        if !fates.is_empty() {
            page.table(["Index", "Allocation", "Node", "Action", "Why"], rows);
        }
        if hidden > 0 {
            page.line(format_args!("... and {hidden} more, which -verbose shows"));
        }
        self.show_victims(page, group);
        let gaps = words::index_gaps(&group.group, &group.index_gaps);
        for line in group.unplaced.iter().flat_map(words::unplaced).chain(gaps) {
            page.toned(Tone::Caution, line);
        }
    }
}

fn action(fate: Fate) -> &'static str {
    match fate {
        Fate::Keep | Fate::Unspecified => "leave alone",
        Fate::UpdateInPlace => "update in place",
        Fate::Replace => "replace",
        Fate::Stop => "stop",
    }
}
