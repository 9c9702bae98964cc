//! How the API's values are put for people.

use std::fmt::Display;
use std::time::{Duration, SystemTime};

use drover_model::Span;
use drover_proto::v1::{Allocation, Resources, Stamp, Unplaced};
use prost_types::Timestamp;

/// How much of an ID a listing shows.
pub const SHORT_ID: usize = 8;
/// How many items a list inside a sentence names.
const MAX_NAMED: usize = 10;

pub fn short(id: &str) -> String {
    id.chars().take(SHORT_ID).collect()
}

/// `running`, of `JOB_STATE_RUNNING`.
pub fn last_word(enum_name: &str) -> String {
    enum_name.rsplit('_').take(1).map(str::to_lowercase).collect()
}

/// `1 node`, `2 nodes`.
pub fn counted(count: impl TryInto<u8> + Display + Copy, noun: &str) -> String {
    format!("{count} {noun}{}", if count.try_into().is_ok_and(|count| count == 1) { "" } else { "s" })
}

/// `a, b, c`, and how many more there are of a long list.
pub fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let named = Vec::from_iter(items.by_ref().take(MAX_NAMED).map(|item| item.to_string())).join(", ");
    match items.count() {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

/// `a=1, b=2`, in order.
pub fn pairs<'a>(map: impl IntoIterator<Item = (&'a String, &'a String)>) -> String {
    let mut pairs = Vec::from_iter(map.into_iter().map(|(key, value)| format!("{key}={value}")));
    pairs.sort();
    pairs.join(", ")
}

pub fn when(condition: bool, text: impl Display) -> String {
    if condition { text.to_string() } else { String::new() }
}

fn system_time(time: Option<Timestamp>) -> Option<SystemTime> {
    time?.try_into().ok()
}

/// RFC 3339, to the second.
pub fn date(time: Option<Timestamp>) -> String {
    time.map(|time| Timestamp { nanos: 0, ..time }.to_string()).unwrap_or_default()
}

/// `5m10s ago`, `in 2h`.
pub fn from_now(time: Option<Timestamp>) -> String {
    match system_time(time).map(|time| time.elapsed()) {
        Some(Ok(past)) => format!("{} ago", roughly(past)),
        Some(Err(future)) => format!("in {}", roughly(future.duration())),
        None => String::new(),
    }
}

pub fn date_and_age(time: Option<Timestamp>) -> String {
    when(time.is_some(), format_args!("{} ({})", date(time), from_now(time)))
}

pub fn created(stamp: Option<Stamp>) -> String {
    from_now(stamp.and_then(|stamp| stamp.create_time))
}

pub fn modified(stamp: Option<Stamp>) -> String {
    from_now(stamp.and_then(|stamp| stamp.modify_time))
}

pub fn roughly(duration: Duration) -> String {
    match duration.as_secs_f64().round() as u64 {
        seconds @ ..3600 => Span::seconds(seconds).to_string(),
        seconds @ ..172_800 => Span::minutes(seconds / 60).to_string(),
        seconds => format!("{}d", seconds / 86_400),
    }
}

pub fn resources(Resources { cpu_mhz, memory_mb, disk_mb }: Resources) -> String {
    format!("{cpu_mhz} MHz, {memory_mb} MiB of memory, {disk_mb} MiB of disk")
}

/// `512 B`, `1.5 MiB`.
pub fn bytes(count: u64) -> String {
    let power = (count.max(1).ilog(1024) as usize).min(4);
    let size = count as f64 / 1024_f64.powi(power as i32);
    format!("{size:.*} {}", usize::from(power > 0 && size < 10.0), ["B", "KiB", "MiB", "GiB", "TiB"][power])
}

/// `web.cache[2]`.
pub fn alloc_name(alloc: &Allocation) -> String {
    format!("{}.{}[{}]", alloc.job_id, alloc.group, alloc.index)
}

pub fn node_of(alloc: &Allocation) -> String {
    if alloc.node_name.is_empty() { short(&alloc.node_id) } else { alloc.node_name.clone() }
}

/// A first line, then one for each cause.
pub fn unplaced(unplaced: &Unplaced) -> impl Iterator<Item = String> {
    let first = format!("Group {:?}: {} can't be placed:", unplaced.group, counted(unplaced.count, "allocation"));
    std::iter::once(first).chain(unplaced.reasons.iter().map(|reason| format!("  - {reason}")))
}

pub fn index_gaps(group: &str, gaps: &[u32]) -> Option<String> {
    let indexes = if gaps.len() == 1 { "index" } else { "indexes" };
    let hint = "If its tasks shard by index, set dense_indexes = true.";
    (!gaps.is_empty()).then(|| format!("Group {group:?} is left with a gap at {indexes} {}. {hint}", listed(gaps)))
}

/// Port zero is none.
pub fn host_and_port(host: &str, port: u32) -> String {
    match port {
        0 => host.to_owned(),
        _ if host.contains(':') => format!("[{host}]:{port}"),
        _ => format!("{host}:{port}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn longer_times_are_rounder() {
        let shown = [0.2, 59.7, 3599.0, 3725.0, 400_000.0].map(|seconds| roughly(Duration::from_secs_f64(seconds)));
        assert_eq!(shown, ["0s", "1m", "59m59s", "1h2m", "4d"]);
    }

    #[test]
    fn sizes_keep_a_digit_or_two() {
        assert_eq!([0, 1023, 1536, 300 << 20].map(bytes), ["0 B", "1023 B", "1.5 KiB", "300 MiB"]);
    }

    #[test]
    fn a_long_list_is_cut_short() {
        assert_eq!(listed(1..=2), "1, 2");
        assert_eq!(listed(1..=13), "1, 2, 3, 4, 5, 6, 7, 8, 9, 10 and 3 more");
    }
}
