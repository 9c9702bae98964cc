//! Arithmetic on address ranges.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::{ANY, Arguments, Function, Outcome, function};
use crate::hcl::value::Value;

pub(super) const ALL: &[Function] = &[
    function("cidrhost", 2..=2, host),
    function("cidrnetmask", 1..=1, |args| {
        Range::of(args).map(|range| range.address(!range.host_mask()).to_string().into())
    }),
    function("cidrsubnet", 3..=3, subnet),
    function("cidrsubnets", 1..=ANY, subnets),
];

#[derive(Clone, Copy)]
struct Range {
    first: u128,
    host_bits: u32,
    /// 32 or 128.
    width: u32,
}

impl Range {
    fn of(args: &Arguments) -> Outcome<Self> {
        Self::parse(&args.text(0)?).ok_or_else(|| args.values[0].mismatch("an address range such as 10.0.0.0/16"))
    }

    fn parse(text: &str) -> Option<Self> {
        let (address, prefix) = text.split_once('/')?;
        let (first, width) = match address.parse().ok()? {
            IpAddr::V4(address) => (address.to_bits().into(), Ipv4Addr::BITS),
            IpAddr::V6(address) => (address.to_bits(), Ipv6Addr::BITS),
        };
        let range = Self { first, width, host_bits: width.checked_sub(prefix.parse().ok()?)? };
        Some(Self { first: first & !range.host_mask(), ..range })
    }

    fn host_mask(self) -> u128 {
        !u128::MAX.unbounded_shl(self.host_bits)
    }

    fn address(self, bits: u128) -> IpAddr {
        if self.width == Ipv4Addr::BITS {
            Ipv4Addr::from_bits(bits as u32).into()
        } else {
            Ipv6Addr::from_bits(bits).into()
        }
    }

    /// The subnet with that number, among those whose prefix is `bits` longer.
    fn subnet(self, bits: usize, number: u128) -> Outcome<Self> {
        let bits =
            u32::try_from(bits).ok().filter(|&bits| bits <= self.host_bits).ok_or("the range has too few bits left")?;
        if number.unbounded_shr(bits) > 0 {
            return Err("the range has no room for that subnet".into());
        }
        let host_bits = self.host_bits - bits;
        Ok(Self { first: self.first | number.unbounded_shl(host_bits), host_bits, ..self })
    }

    fn to_value(self) -> Value {
        format!("{}/{}", self.address(self.first), self.width - self.host_bits).into()
    }
}

/// A number below zero counts from the end.
fn host(args: &Arguments) -> Outcome {
    let (range, number) = (Range::of(args)?, args.integer(1)?);
    let last = range.host_mask();
    let offset = if number < 0 { last.checked_sub(number.unsigned_abs() - 1) } else { Some(number.unsigned_abs()) };
    let offset = offset.filter(|&offset| offset <= last).ok_or("the range has no host of that number")?;
    Ok(range.address(range.first | offset).to_string().into())
}

fn subnet(args: &Arguments) -> Outcome {
    let number = args.integer(2)?.try_into().map_err(|_| "the subnet's number can't be negative")?;
    Range::of(args)?.subnet(args.count(1)?, number).map(Range::to_value)
}

/// Each starts at the first boundary of its size after the one before.
fn subnets(args: &Arguments) -> Outcome {
    let range = Range::of(args)?;
    let mut last_taken: Option<u128> = None;
    let next = |position| {
        let bits = args.count(position)?;
        let host_bits = range.subnet(bits, 0)?.host_bits;
        let number = last_taken.map_or(0, |offset| offset.unbounded_shr(host_bits).saturating_add(1));
        let subnet = range.subnet(bits, number)?;
        last_taken = Some((subnet.first | subnet.host_mask()) - range.first);
        Ok(subnet.to_value())
    };
    (1..args.values.len()).map(next).collect()
}
