//! How a host's scheduled snapshots are going.

use super::sections::Sections;
use crate::facts::LastSnapshot;
use crate::text;

#[derive(Clone, Debug)]
pub struct Snapshots {
    /// Between two of them.
    pub minutes: i64,
    pub last: Option<LastSnapshot>,
    /// The last words of the latest attempt, if that failed.
    pub failure: Option<String>,
}

impl Snapshots {
    /// `None` where none are scheduled.
    pub(super) fn parse(sections: &Sections) -> Option<Self> {
        let interval = sections.get("snapshot-interval")?.strip_prefix("OnUnitActiveSec=")?;
        Some(Self {
            minutes: interval.strip_suffix("min")?.parse().ok()?,
            last: sections.lines("snapshots").filter_map(|path| LastSnapshot::at(&path)).last(),
            failure: sections.get("snapshot-failure").map(text::safe),
        })
    }
}
