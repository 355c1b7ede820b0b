//! etcd's members, whether it runs as static pods or as a service.

use std::net::IpAddr;

use serde::Deserialize;

use super::Error;
use crate::spec::Node;
use crate::ssh::{Fault, Link, Script, script};
use crate::text;

/// The shell function `etcd_ctl`.
pub const SHELL: &str = include_str!("etcdctl.sh");

/// Gives a script the shell functions that save and restore snapshots.
pub fn with_snapshots(script: Script) -> Script {
    script.using(SHELL).using(include_str!("snapshots.sh"))
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct Member {
    #[serde(rename = "ID")]
    pub id: u64,
    /// Empty until the member has started once.
    pub name: String,
    #[serde(rename = "peerURLs")]
    pub peer_urls: Vec<String>,
    #[serde(rename = "clientURLs")]
    pub client_urls: Vec<String>,
    #[serde(rename = "isLearner")]
    pub learner: bool,
    /// It answers a read that needs quorum. A learner never does.
    #[serde(skip)]
    pub healthy: bool,
}

impl Member {
    pub fn is_at(&self, ip: IpAddr) -> bool {
        self.peer_urls.iter().any(|url| url.contains(&format!("//{ip}:")))
    }

    /// Whether it is at either of the node's addresses.
    pub fn is_on(&self, node: &Node) -> bool {
        self.is_at(node.ip) || self.is_at(node.access_ip)
    }

    /// Its name, or its address if it has never started.
    pub fn label(&self) -> String {
        if self.name.is_empty() { self.peer_urls.join(",") } else { self.name.clone() }
    }
}

/// Whether enough healthy voters remain for quorum once those that `leaving` picks are gone.
pub fn keeps_quorum(members: &[Member], leaving: impl Fn(&Member) -> bool) -> bool {
    let voters: Vec<&Member> = members.iter().filter(|member| !member.learner && !leaving(member)).collect();
    voters.iter().filter(|member| member.healthy).count() > voters.len() / 2
}

#[derive(Clone)]
pub struct Etcd {
    links: Vec<(String, Link)>,
}

impl Etcd {
    /// `links` are etcd hosts by name, best first.
    pub fn new(links: Vec<(String, Link)>) -> Self {
        Self { links }
    }

    /// As the first host that answers sees them.
    pub async fn members(&self) -> Result<Vec<Member>, Error> {
        let (_, output) = self.on_any(script!("members.sh")).await?;
        parse_members(&output)
            .map_err(|error| Error::Failed(format!("unreadable answer from etcdctl: {error}")))
    }

    pub async fn ctl(&self, args: &[&str]) -> Result<String, Error> {
        Ok(self.on_any(Script::new("etcdctl", "etcd_ctl \"$@\"").args(args)).await?.1)
    }

    pub async fn remove(&self, member: &Member) -> Result<(), Error> {
        self.ctl(&["member", "remove", &format!("{:x}", member.id)]).await.map(drop)
    }

    /// Returns `host:path` of the snapshot.
    pub async fn snapshot(&self) -> Result<String, Error> {
        let (host, path) = self.on_any(with_snapshots(script!("snapshot.sh")).deadline(630)).await?;
        Ok(format!("{host}:{}", path.trim()))
    }

    async fn on_any(&self, script: Script) -> Result<(&str, String), Error> {
        let mut first_reason = None;
        for (host, link) in &self.links {
            let reason = match link.run(script.clone().using(SHELL)).await {
                Ok(output) if output.ok() => return Ok((host, output.stdout)),
                Ok(output) => text::safe(&text::tail(&output.stderr, 1).concat()),
                Err(error) if error.fault == Fault::Fenced => return Err(Error::Ssh(error)),
                Err(error) => error.to_string(),
            };
            first_reason.get_or_insert(format!("{host}: {reason}"));
        }
        Err(Error::Failed(first_reason.unwrap_or_else(|| "no etcd host is reachable".to_owned())))
    }
}

fn parse_members(output: &str) -> serde_json::Result<Vec<Member>> {
    #[derive(Deserialize)]
    struct Listing {
        members: Vec<Member>,
    }
    #[derive(Deserialize)]
    struct Health {
        endpoint: String,
        health: bool,
    }
    let (listing, health) = output.split_once('\n').unwrap_or((output, ""));
    let mut members = serde_json::from_str::<Listing>(listing)?.members;
    let health: Vec<Health> = serde_json::from_str(health).unwrap_or_default();
    for member in &mut members {
        member.healthy = health.iter().any(|each| each.health && member.client_urls.contains(&each.endpoint));
    }
    Ok(members)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quorum_is_counted_from_healthy_voters() {
        let members = parse_members(concat!(
            r#"{"members":[{"ID":18446744073709551615,"name":"a","clientURLs":["a"]},{"ID":2,"name":"b","clientURLs":["b"]},"#,
            r#"{"ID":3,"name":"dead","clientURLs":["c"]},{"ID":4,"isLearner":true}]}"#,
            "\n",
            r#"[{"endpoint":"a","health":true},{"endpoint":"b","health":true},{"endpoint":"c","health":false}]"#
        ))
        .unwrap();
        assert!(keeps_quorum(&members, |_| false));
        assert!(keeps_quorum(&members, |member| member.name == "dead"));
        assert!(!keeps_quorum(&members, |member| member.name == "a"));
        assert!(!keeps_quorum(&members, |_| true));
    }
}
