//! The divisible resources of a node.

use std::iter::Sum;
use std::ops::{Add, Sub};

use serde::{Deserialize, Serialize};

/// An amount of each divisible resource. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Resources {
    pub cpu_mhz: u64,
    pub memory_mb: u64,
    pub disk_mb: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Dimension {
    Cpu,
    Memory,
    Disk,
}

impl Dimension {
    pub const ALL: [Self; 3] = [Self::Cpu, Self::Memory, Self::Disk];

    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Memory => "memory",
            Self::Disk => "disk",
        }
    }

    pub fn unit(self) -> &'static str {
        match self {
            Self::Cpu => "MHz",
            Self::Memory | Self::Disk => "MiB",
        }
    }
}

impl Resources {
    #[inline]
    pub fn get(self, dimension: Dimension) -> u64 {
        match dimension {
            Dimension::Cpu => self.cpu_mhz,
            Dimension::Memory => self.memory_mb,
            Dimension::Disk => self.disk_mb,
        }
    }

    /// The first resource of which there is less here than `need`.
    #[inline]
    pub fn short_of(self, need: Self) -> Option<Dimension> {
        Dimension::ALL.into_iter().find(|&dimension| self.get(dimension) < need.get(dimension))
    }

    #[inline]
    pub fn covers(self, need: Self) -> bool {
        self.short_of(need).is_none()
    }

    /// How many times `need` fits in here.
    pub fn how_many(self, need: Self) -> u64 {
        let each = Dimension::ALL.into_iter().filter_map(|d| self.get(d).checked_div(need.get(d)));
        each.min().unwrap_or(u64::MAX)
    }

    #[must_use]
    pub fn times(self, factor: u64) -> Self {
        self.zip(self, |amount, _| amount.saturating_mul(factor))
    }

    /// The larger amount of each resource.
    #[must_use]
    pub fn most(self, other: Self) -> Self {
        self.zip(other, u64::max)
    }

    #[inline]
    fn zip(self, other: Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            cpu_mhz: combine(self.cpu_mhz, other.cpu_mhz),
            memory_mb: combine(self.memory_mb, other.memory_mb),
            disk_mb: combine(self.disk_mb, other.disk_mb),
        }
    }
}

impl Add for Resources {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        self.zip(other, u64::saturating_add)
    }
}

impl Sub for Resources {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        self.zip(other, u64::saturating_sub)
    }
}

impl Sum for Resources {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::default(), Add::add)
    }
}
