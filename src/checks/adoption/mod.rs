//! What another tool's cluster runs, against what we would render from the inventory. Each difference becomes an
//! edit of the inventory, a named change, or a refusal.
//!
//! One round may leave differences that its edits cause or uncover, so the caller compares until none offers an edit.

mod addons;
mod cluster;
mod containerd;
mod endpoint;
mod etcd;
mod flags;
mod kube_proxy;
mod kube_vip;
mod kubelet;
mod leaves;
mod offer;
mod registries;
mod static_pods;
#[cfg(test)]
mod tests;
pub mod units;

use std::collections::BTreeMap;

use serde_json::Value;

use crate::facts::{Effective, HostFacts, Live, Setup, Survey};
use crate::finding::Finding;
use crate::inventory::Inventory;
use crate::spec::{Host, Node, Spec};

/// What was read of the cluster, beyond its survey.
#[derive(Clone, Default)]
pub struct Found {
    /// By host.
    pub setups: BTreeMap<String, Setup>,
    /// Its DaemonSets and Deployments, and Calico's pools.
    pub objects: Vec<Value>,
}

pub struct Comparison<'a> {
    /// The cluster as it is.
    live: &'a Live,
    /// The same as ours, with the inventory as it has been edited so far.
    ours: &'a Survey,
    spec: &'a Spec,
    inventory: &'a Inventory,
    found: &'a Found,
    /// A host that an earlier run left in the middle of its conversion may run nothing. That run has compared it.
    skips_half_converted: bool,
    pub findings: Vec<Finding>,
    /// kube-proxy has to be given settings that it lacks.
    pub kube_proxy_changes: bool,
}

#[derive(Clone, Copy)]
struct Member<'a> {
    name: &'a str,
    host: &'a Host,
    node: &'a Node,
    facts: &'a HostFacts,
    setup: &'a Setup,
}

impl Member<'_> {
    /// A value with its address could serve no other host.
    fn is_named_in(&self, text: &str) -> bool {
        let mut words = text.split(|c: char| !c.is_ascii_alphanumeric() && !".-".contains(c));
        words.any(|word| word == self.node.name || word.parse() == Ok(self.node.ip))
    }
}

impl<'a> Comparison<'a> {
    pub fn new(live: &'a Live, ours: &'a Survey, inventory: &'a Inventory, found: &'a Found) -> Self {
        Self {
            live,
            ours,
            spec: &ours.wanted,
            inventory,
            found,
            skips_half_converted: false,
            findings: Vec::new(),
            kube_proxy_changes: false,
        }
    }

    /// What everything else is rendered from.
    pub fn compare_basics(&mut self) {
        cluster::compare(self);
        endpoint::compare(self);
        addons::compare(self);
    }

    /// `would_run` is by node. The basics must have left nothing to edit.
    pub fn compare_components(&mut self, would_run: &BTreeMap<String, Effective>) {
        (self.spec, self.skips_half_converted) = (&self.ours.spec, true);
        endpoint::compare_names(self);
        static_pods::compare(self, would_run);
        etcd::compare(self);
        kubelet::compare(self);
        containerd::compare(self, would_run);
        registries::compare(self);
        units::compare(self);
        kube_proxy::compare(self);
        kube_vip::compare(self);
    }

    /// No edit is offered, and nothing is refused.
    pub fn is_settled(&self) -> bool {
        self.findings.iter().all(|finding| finding.edits.is_empty() && !finding.is_error())
    }

    fn members(&self) -> impl Iterator<Item = Member<'a>> + use<'a> {
        let (ours, found, skips) = (self.ours, self.found, self.skips_half_converted);
        self.spec.hosts.iter().filter_map(move |host| {
            let name = host.name.as_str();
            let (facts, setup) = (ours.facts.get(name)?, found.setups.get(name)?);
            let is_half_converted = !facts.unfinished_changes.is_empty() && !facts.digests.is_empty();
            Some(Member { name, host, node: ours.layout.node(name)?, facts, setup })
                .filter(|_| !(skips && is_half_converted))
        })
    }

    fn nodes(&self) -> Vec<Member<'a>> {
        self.members().filter(|member| member.host.is_node()).collect()
    }

    fn control_planes(&self) -> Vec<Member<'a>> {
        self.members().filter(|member| member.host.roles.control_plane).collect()
    }

    fn refuse<'h>(&mut self, hosts: impl IntoIterator<Item = &'h str>, why: impl AsRef<str>, fix: &str) {
        self.findings.push(refusal(why).fix(fix).hosts(hosts));
    }

    fn name_change<'h>(&mut self, hosts: impl IntoIterator<Item = &'h str>, what: impl Into<String>) {
        self.findings.push(Finding::note("adopt-change", what).fix("adopt makes this change").hosts(hosts));
    }

    /// It stays where it is, and nothing in the inventory stands for it.
    fn not_inherited(&mut self, host: &str, what: impl AsRef<str>) {
        let message = format!("{} stays on the present hosts, and new ones will not get it", what.as_ref());
        let fix = "if new hosts need it, put it on them before they join, and give them its settings";
        self.findings.push(Finding::warning("adopt-not-inherited", message).fix(fix).host(host));
    }
}

pub fn refusal(why: impl AsRef<str>) -> Finding {
    Finding::error("adopt-refused", format!("the cluster cannot be adopted: {}", why.as_ref()))
}
