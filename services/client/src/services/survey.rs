//! What an allocation has on offer at this moment.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use drover_model::job::{AddressMode, Service, Task};
use drover_model::{Name, NodeInfo, Registry, TaskEventKind};
use serde_json::Value;

use super::offer::{Offer, Site, SitePort};
use crate::driver::TaskAddress;
use crate::lifecycle::View;
use crate::resident::Resident;

/// What references may come to in all of an allocation's services, since the result is stored in the ledger.
const MAX_FILLED_BYTES: usize = 8 << 10;

pub struct Survey<'a> {
    pub resident: &'a Resident,
    pub view: &'a View,
    pub has_consul: bool,
}

#[derive(Default)]
pub struct Offers {
    pub offers: Vec<Offer>,
    /// For the tasks' events.
    pub remarks: Vec<(Name, String)>,
    filled_bytes: usize,
}

impl Survey<'_> {
    pub async fn offers(&self) -> Offers {
        let (mut found, group) = (Offers::default(), self.view.group());
        let has_network = group.own_network().is_none() || self.view.tasks.iter().any(|task| task.started_at.is_some());
        if self.view.serving && has_network {
            self.add(&mut found, None, None, &group.services);
        }
        for task in self.serving_tasks() {
            let modes = task.services.iter().flat_map(|service| {
                service.checks.iter().filter_map(|check| check.address_mode).chain([service.address_mode])
            });
            let asks_driver = { modes }.any(|mode| matches!(mode, AddressMode::Auto | AddressMode::Driver));
            match if asks_driver { self.resident.address(&task.name).await } else { Ok(None) } {
                Ok(driver) => self.add(&mut found, Some(task), driver, &task.services),
                Err(error) => {
                    found.remarks.push((task.name.clone(), format!("Can't learn the task's address: {error}")))
                }
            }
        }
        // Blocks may differ in nothing but their tags.
        let mut ids = BTreeSet::new();
        for Offer { instance, .. } in &mut found.offers {
            while !ids.insert(instance.id.clone()) {
                instance.id.push('_');
            }
        }
        found
    }

    fn serving_tasks(&self) -> impl Iterator<Item = &Task> {
        let serving = self.view.tasks.iter().filter(|task| task.serving);
        serving.filter_map(|task| self.view.group().task(&task.name)).filter(|task| !task.services.is_empty())
    }

    fn add(&self, found: &mut Offers, task: Option<&Task>, driver: Option<TaskAddress>, services: &[Service]) {
        let (group, node) = (self.view.group(), self.resident.host.facts.now());
        let Some(speaker) = task.or(group.tasks.first()).filter(|_| !services.is_empty()).map(|task| &task.name) else {
            return;
        };
        let env = match task {
            Some(task) => self.resident.resolve(&task.name, None).map(|resolved| resolved.env),
            None => self.resident.group_variables(),
        };
        let filled_bytes = Cell::new(found.filled_bytes);
        let fill = |text: &str| {
            let env = env.as_ref().map_err(|error| error.message.clone())?;
            let filled = self.resident.interpolate(speaker, text, env).map_err(|error| error.message)?;
            filled_bytes.set(filled_bytes.get() + filled.len().saturating_sub(text.len()));
            let too_much = || format!("references add more than {MAX_FILLED_BYTES} bytes to the group's services");
            (filled_bytes.get() <= MAX_FILLED_BYTES).then_some(filled).ok_or_else(too_much)
        };
        let site = Site {
            alloc: self.resident.id,
            group: &group.name,
            task: task.map(|task| &task.name),
            only_task: (group.tasks.len() == 1).then_some(speaker),
            canary: self.view.assignment.canary,
            has_consul: self.has_consul,
            node: node.address,
            alloc_ip: group.own_network().and_then(|_| self.resident.host.networks.address(self.resident.id)),
            driver,
            ports: self.ports(&node, task),
            fill: &fill,
        };
        for service in services {
            let offer = site.offer(service);
            let remark = match &offer {
                Ok(offer) => unheeded(offer).map(|option| format!("is not in Consul, so {option} has no effect")),
                Err(why) => Some(format!("is not announced: {why}")),
            };
            found
                .remarks
                .extend(remark.map(|remark| (speaker.clone(), format!("Service {:?} {remark}", service.name))));
            found.offers.extend(offer);
        }
        found.filled_bytes = filled_bytes.get();
    }

    /// Those of the group, and those that the task asks for in the old style.
    fn ports(&self, node: &NodeInfo, task: Option<&Task>) -> BTreeMap<&str, SitePort> {
        let asks = self.view.group().ports().zip(&self.view.assignment.ports);
        let own = asks.filter(|(ask, _)| ask.task.is_none_or(|owner| task.is_some_and(|task| task.name == owner.name)));
        own.map(|(ask, &on_host)| {
            let inside = task.and_then(|task| mapped(task, &ask.port.label)).or(ask.port.to).unwrap_or(on_host);
            (&*ask.port.label, SitePort { host_ip: node.address_of(ask.port), on_host, inside })
        })
        .collect()
    }
}

/// What Docker's `port_map` makes of a label. It may be one block or several.
fn mapped(task: &Task, label: &str) -> Option<u16> {
    let maps = task.config.get("port_map")?;
    let port = maps.as_array().map_or(std::slice::from_ref(maps), Vec::as_slice).iter().find_map(|map| map.get(label));
    match port? {
        Value::String(port) => port.parse().ok(),
        port => port.as_u64()?.try_into().ok(),
    }
}

fn unheeded(offer: &Offer) -> Option<&'static str> {
    let asked =
        [("tagged_addresses", !offer.tagged_addresses.is_empty()), ("enable_tag_override", offer.enable_tag_override)];
    asked.into_iter().find(|&(_, asked)| asked && offer.instance.registry != Registry::Consul).map(|(option, _)| option)
}

/// Each remark is a task event, so it is made once for as long as it holds.
#[derive(Default)]
pub struct Remarks(BTreeSet<(Name, String)>);

impl Remarks {
    pub async fn make(&mut self, resident: &Resident, remarks: Vec<(Name, String)>) {
        let remarks = BTreeSet::from_iter(remarks);
        for (task, remark) in remarks.difference(&self.0) {
            resident.note(task, TaskEventKind::Service, remark).await;
        }
        self.0 = remarks;
    }
}
