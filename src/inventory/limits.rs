//! Bounds that keep any input from exhausting time or memory. `docs/inventory.md` states them.

use super::fault::Fault;

pub const FILE_BYTES: usize = 16 << 20;
pub const TOTAL_BYTES: usize = 64 << 20;
pub const FILES: usize = 50_000;
pub const HOSTS: usize = 20_000;
pub const GROUPS: usize = 25_000;
/// Of values, of groups and of folders.
pub const NESTING: usize = 64;
/// Keys, values and host names in one file, once aliases and ranges are expanded.
pub const VALUES: usize = 500_000;
/// Pairs of a distinct set of groups and one of its ancestors.
pub const ANCESTRY: usize = 1_000_000;
/// A host pattern, or a name in one.
pub const NAME_BYTES: usize = 1024;
/// Warnings from one file.
pub const WARNINGS: usize = 50;

/// Variables that refer to one another in a row.
pub const TEMPLATE_DEPTH: usize = 24;
/// Jinja instructions for one template.
pub const TEMPLATE_STEPS: u64 = 1_000_000;
/// Jinja instructions for all templates together: so many, and so many more for each host.
pub const ALL_TEMPLATE_STEPS: (u64, u64) = (8_000_000, 5_000);
/// A template's text, and its result.
pub const TEMPLATE_BYTES: usize = 1 << 20;

/// Refuses a file that has grown to too many values, or too much text, by `line`.
pub fn check_expansion(values: usize, bytes: usize, line: usize) -> Result<(), Fault> {
    if values > VALUES {
        return Err(Fault::too_large(line, "the file holds or expands to too many values", VALUES));
    }
    if bytes > 2 * FILE_BYTES {
        return Err(Fault::too_large(line, "the file expands to too many bytes", 2 * FILE_BYTES));
    }
    Ok(())
}
