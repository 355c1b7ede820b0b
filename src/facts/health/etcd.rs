//! What one etcd member says of itself, which it can without a quorum.

use std::net::IpAddr;

use base64::Engine;
use serde::Deserialize;

use super::Flags;
use super::sections::Sections;
use crate::kube::etcd::Member;
use crate::ssh::{Link, Script, script};
use crate::text;

const DEFAULT_DATA_DIR: &str = "/var/lib/etcd";
const DEFAULT_QUOTA: u64 = 2 << 30;

#[derive(Clone, Debug)]
pub struct EtcdHealth {
    /// Whether they were given as flags or as variables.
    pub flags: Flags,
    /// Or what etcdctl said instead.
    pub status: Result<EtcdStatus, String>,
    /// Empty without a quorum.
    pub members: Vec<Member>,
    pub syncs: Option<Syncs>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EtcdStatus {
    pub header: Header,
    /// 0 if it knows of none.
    pub leader: u64,
    pub raft_index: u64,
    pub db_size: u64,
    pub db_size_in_use: u64,
    /// Alarms among them.
    pub errors: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Header {
    pub cluster_id: u64,
    pub member_id: u64,
}

/// How often the write-ahead log was synced to disk, and how long that took in all.
#[derive(Clone, Copy, Debug, Default)]
pub struct Syncs {
    pub count: u64,
    pub seconds: f64,
}

impl EtcdHealth {
    pub(super) fn parse(sections: &Sections, mut flags: Flags) -> Self {
        #[derive(Deserialize)]
        struct Endpoint {
            #[serde(rename = "Status")]
            status: EtcdStatus,
        }
        #[derive(Deserialize)]
        struct Listing {
            members: Vec<Member>,
        }
        for line in sections.lines("etcd-environment") {
            if let Some((name, value)) = line.strip_prefix("ETCD_").and_then(|rest| rest.split_once('=')) {
                flags
                    .entry(name.to_lowercase().replace('_', "-"))
                    .or_insert(value.trim_matches('"').to_owned());
            }
        }
        let said = sections.get("etcd-status").unwrap_or_default();
        let status = said.lines().find_map(|line| serde_json::from_str::<Vec<Endpoint>>(line).ok()?.pop());
        let listing =
            sections.lines("etcd-members").find_map(|line| serde_json::from_str::<Listing>(&line).ok());
        Self {
            flags,
            status: status.map(|endpoint| endpoint.status).ok_or_else(|| text::safe(said)),
            members: listing.map(|listing| listing.members).unwrap_or_default(),
            syncs: Syncs::parse(sections),
        }
    }

    pub fn quota(&self) -> u64 {
        let given = self.flags.get("quota-backend-bytes").and_then(|bytes| bytes.parse().ok());
        given.filter(|bytes| *bytes > 0).unwrap_or(DEFAULT_QUOTA)
    }

    pub fn data_dir(&self) -> &str {
        self.flags.get("data-dir").map_or(DEFAULT_DATA_DIR, String::as_str)
    }

    /// It names a leader for a moment after that has gone, but no longer lists the members.
    pub fn has_leader(&self) -> bool {
        self.status.as_ref().is_ok_and(|status| status.leader != 0) && !self.members.is_empty()
    }

    /// Nothing is known of it, for want of the tool.
    pub fn cannot_be_asked(&self) -> bool {
        self.status.as_ref().is_err_and(|said| said.contains("failed to execute etcdctl"))
    }
}

impl Syncs {
    fn parse(sections: &Sections) -> Option<Self> {
        let metric = |name: &str| {
            sections.lines("etcd-metrics").find_map(|line| line.split_once(name)?.1.parse::<f64>().ok())
        };
        Some(Self { count: metric("_count ")? as u64, seconds: metric("_sum ")? })
    }

    /// Those since `self`.
    pub async fn since(self, link: &Link) -> Option<Self> {
        let script = Script::new("etcd-metrics", "find_processes; etcd_metrics \"${pids[etcd]}\"");
        let now = Self::parse(&Sections::read(link, script).await.ok()?)?;
        Some(Self { count: now.count.checked_sub(self.count)?, seconds: now.seconds - self.seconds })
    }

    pub fn mean_ms(self) -> f64 {
        self.seconds * 1e3 / self.count.max(1) as f64
    }
}

/// The nodes and etcd members in a member's database file, with their names where it has them. Pages that
/// are no longer in use may add some that have left.
pub async fn stored_members(link: &Link, etcd: Option<&EtcdHealth>) -> Vec<(Option<String>, IpAddr)> {
    let data_dir = etcd.map_or(DEFAULT_DATA_DIR, EtcdHealth::data_dir);
    let output = link.run(script!("stored_nodes.sh").using("set +e +o pipefail").arg(data_dir)).await;
    output.map(|output| parse_stored(&output.stdout)).unwrap_or_default()
}

fn parse_stored(output: &str) -> Vec<(Option<String>, IpAddr)> {
    let (nodes, peers) = output.split_once('\n').unwrap_or_default();
    let nodes = base64::engine::general_purpose::STANDARD.decode(nodes).unwrap_or_default();
    // In protobuf, an address follows its type: a tag, a length and the text.
    let after = |fragment: &str, kind: &str| {
        let (length, text) = fragment.split_once(kind)?.1.strip_prefix('\u{12}')?.split_at_checked(1)?;
        Some(text.get(..length.as_bytes()[0].into())?.to_owned())
    };
    let nodes = String::from_utf8_lossy(&nodes);
    let nodes = nodes
        .split('\0')
        .filter_map(|node| Some((after(node, "Hostname"), after(node, "InternalIP")?.parse().ok()?)));
    let peers =
        peers.lines().filter_map(|line| super::host_and_port(line.split('"').nth(3)?)?.0.parse().ok());
    nodes.chain(peers.map(|address| (None, address))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_cut_from_the_database_by_their_lengths() {
        let nodes = crate::render::base64(
            "InternalIP\x12\n192.0.2.21*\x0e\n\x08Hostname\x12\x02w12\0InternalIP\x12\x40cut\0",
        );
        let found = parse_stored(&format!("{nodes}\n\"peerURLs\":[\"https://192.0.2.11:2380\"\n"));
        assert_eq!(found, [(Some("w1".to_owned()), [192, 0, 2, 21].into()), (None, [192, 0, 2, 11].into())]);
    }
}
