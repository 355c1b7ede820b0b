//! The newest of a host's scheduled snapshots.

use jiff::Timestamp;

use super::Survey;

#[derive(Clone, Debug, PartialEq)]
pub struct LastSnapshot {
    pub path: String,
    pub taken: Timestamp,
}

impl LastSnapshot {
    /// Its name has the time, which a copy keeps.
    pub fn at(path: &str) -> Option<Self> {
        let time = path.rsplit('/').next()?.strip_prefix("etcd-")?.strip_suffix(".db")?;
        Some(Self { path: path.to_owned(), taken: time.parse().ok()? })
    }
}

impl Survey {
    /// With its host.
    pub fn last_snapshot(&self) -> Option<(&str, &LastSnapshot)> {
        let all = self
            .facts
            .iter()
            .filter_map(|(host, facts)| Some((host.as_str(), facts.last_snapshot.as_ref()?)));
        all.max_by_key(|(_, snapshot)| snapshot.taken)
    }
}
