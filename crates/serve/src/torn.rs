//! Telling a write that a power cut tore from one that was whole and has been damaged since.

use std::ops::Range;

/// The least that a disk writes at once.
const SECTOR: usize = 512;

/// Whether a power cut can explain a record that fails its check, in a file that is only appended to.
///
/// What did not reach the disk is either missing or reads as zeros, a sector at a time. Damage seldom looks like that.
pub fn looks_torn(file: &[u8], record: Range<usize>) -> bool {
    let is_blank = |part: Range<usize>| file[part].iter().all(|&byte| byte == 0);
    let part_in = |sector: usize| (sector * SECTOR).max(record.start)..((sector + 1) * SECTOR).min(file.len());
    record.end > file.len()
        || (record.end < file.len() && is_blank(record.end.saturating_sub(1)..file.len()))
        || (record.start / SECTOR..record.end.div_ceil(SECTOR)).map(part_in).any(is_blank)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_missing_data_or_whole_sectors_of_zeros_are_a_tear() {
        let with_zeros = |zeros: Range<usize>| {
            let mut file = vec![1; 2000];
            file[zeros].fill(0);
            file
        };
        for zeros in [100..512, 512..1024, 1536..2000] {
            assert!(looks_torn(&with_zeros(zeros), 100..2000));
        }
        for zeros in [0..0, 0..511, 513..1535, 1990..2000] {
            assert!(!looks_torn(&with_zeros(zeros), 100..2000));
        }
        assert!(looks_torn(&with_zeros(0..0), 100..2001) && looks_torn(&with_zeros(150..2000), 100..200));
        assert!(!looks_torn(&with_zeros(512..1024), 100..200));
    }
}
