//! What the kernel says of the whole machine's CPU, memory and disks. All of it blocks.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, SystemTime};
use std::{fs, io};

use drover_model::Load;
use drover_proto::v1::{CoreUsage, DiskUsage, GetNodeUsageResponse, MemoryUsage};

const MAX_DISKS: usize = 256;

/// Ticks since the machine started.
#[derive(Clone)]
pub struct Core {
    name: String,
    user: u64,
    system: u64,
    idle: u64,
}

impl Core {
    fn since(&self, before: &Self) -> CoreUsage {
        let [user, system, idle] = [(self.user, before.user), (self.system, before.system), (self.idle, before.idle)]
            .map(|(now, then)| now.saturating_sub(then) as f64);
        let all = (user + system + idle).max(1.0);
        let (user_percent, system_percent) = (100.0 * user / all, 100.0 * system / all);
        let idle_percent = (100.0 - user_percent - system_percent).max(0.0);
        CoreUsage { name: self.name.clone(), user_percent, system_percent, idle_percent }
    }
}

pub fn cores() -> io::Result<Vec<Core>> {
    Ok(fs::read_to_string("/proc/stat")?.lines().filter_map(core).collect())
}

pub fn between(before: &[Core], after: &[Core]) -> Vec<CoreUsage> {
    after.iter().zip(before).map(|(after, before)| after.since(before)).collect()
}

pub fn busy_share(cores: &[CoreUsage]) -> f64 {
    cores.iter().map(|core| 1.0 - core.idle_percent / 100.0).sum::<f64>() / cores.len().max(1) as f64
}

/// Measures the machine's load from one reading to the next. It asks only the kernel, so it never blocks for long.
#[derive(Default)]
pub struct Gauge {
    last: Option<Vec<Core>>,
}

impl Gauge {
    /// The first reading has nothing to go by.
    pub fn read(&mut self) -> Option<Load> {
        let (after, memory) = (cores().ok()?, memory().ok()?);
        let before = self.last.replace(after.clone())?;
        let available = memory.available_bytes as f64 / memory.total_bytes.max(1) as f64;
        Some(Load { cpu: busy_share(&between(&before, &after)), memory: 1.0 - available })
    }
}

fn core(line: &str) -> Option<Core> {
    let (name, ticks) = line.split_once(' ').filter(|(name, _)| name.starts_with("cpu") && *name != "cpu")?;
    let ticks: Vec<u64> = ticks.split_whitespace().map_while(|ticks| ticks.parse().ok()).collect();
    let [user, nice, system, idle, waiting, hard, soft] = *ticks.first_chunk()?;
    Some(Core { name: name.into(), user: user + nice, system: system + hard + soft, idle: idle + waiting })
}

fn memory() -> io::Result<MemoryUsage> {
    let memory = fs::read_to_string("/proc/meminfo")?;
    let bytes = |name: &str| {
        let kib =
            memory.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse::<u64>().ok());
        kib.unwrap_or_default() << 10
    };
    let (total_bytes, available_bytes, free_bytes) = (bytes("MemTotal:"), bytes("MemAvailable:"), bytes("MemFree:"));
    Ok(MemoryUsage { total_bytes, available_bytes, free_bytes })
}

/// Everything but the CPU.
pub fn stores(allocs: &Path) -> io::Result<GetNodeUsageResponse> {
    let mounts = String::from_utf8_lossy(&fs::read("/proc/self/mounts")?).into_owned();
    Ok(GetNodeUsageResponse {
        time: Some(SystemTime::now().into()),
        uptime: Duration::from_secs(rustix::system::sysinfo().uptime.unsigned_abs()).try_into().ok(),
        memory: Some(memory()?),
        allocation_disk: Some(disk("", allocs)?),
        disks: disks(&mounts),
        ..Default::default()
    })
}

/// One that this user can't reach is left out.
fn disks(mounts: &str) -> Vec<DiskUsage> {
    block_devices(mounts).filter_map(|(device, place)| disk(device, Path::new(&place)).ok()).take(MAX_DISKS).collect()
}

/// Each with the first place where it is mounted. File systems on the network are left alone, since they can hang.
fn block_devices(mounts: &str) -> impl Iterator<Item = (&str, String)> {
    let mut seen = BTreeSet::new();
    mounts.lines().filter_map(move |line| {
        let mut fields = line.split(' ');
        let device = fields.next().filter(|device| device.starts_with("/dev/") && seen.insert(*device))?;
        Some((device, fields.next()?.replace(r"\040", " ")))
    })
}

fn disk(device: &str, place: &Path) -> io::Result<DiskUsage> {
    let counts = rustix::fs::statvfs(place)?;
    let bytes = |blocks: u64| blocks.saturating_mul(counts.f_frsize);
    Ok(DiskUsage {
        device: device.into(),
        mount_point: place.to_string_lossy().into_owned(),
        size_bytes: bytes(counts.f_blocks),
        used_bytes: bytes(counts.f_blocks.saturating_sub(counts.f_bfree)),
        available_bytes: bytes(counts.f_bavail),
        inodes_used_percent: 100.0 * counts.f_files.saturating_sub(counts.f_ffree) as f64
            / counts.f_files.max(1) as f64,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cores_time_is_shared_out_between_two_readings() {
        assert!(core("cpu  1 1 1 1 1 1 1 0 0 0").is_none());
        let [before, after] =
            ["cpu3 10 0 10 10 0 0 0 0 0 0", "cpu3 14 1 11 11 1 1 1 0 0 0"].map(|it| core(it).unwrap());
        let CoreUsage { user_percent, system_percent, idle_percent, .. } = after.since(&before);
        assert_eq!((user_percent, system_percent, idle_percent), (50.0, 30.0, 20.0));
        assert_eq!(after.since(&after).idle_percent, 100.0);
    }

    #[test]
    fn only_the_first_disks_of_a_crowded_machine_are_listed() {
        let listed = disks(&String::from_iter((1..=257).map(|n| format!("/dev/d{n} / ext4 rw\n"))));
        assert_eq!((listed.len(), listed[255].device.as_str()), (256, "/dev/d256"));
    }

    #[test]
    fn a_device_is_listed_once() {
        let mounts = "proc /proc proc rw\n/dev/a /my\\040disk ext4 rw\n/dev/a /again ext4 rw\nhost:/x /nfs nfs rw\n";
        assert_eq!(Vec::from_iter(block_devices(mounts)), [("/dev/a", "/my disk".to_owned())]);
    }
}
