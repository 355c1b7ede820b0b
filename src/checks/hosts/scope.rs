//! Which hosts a run would bring into the cluster, as only their faults may stop it.

use std::collections::{BTreeSet, HashMap};

use crate::facts::{HostFacts, Standing, Survey};
use crate::finding::{self, Finding, Severity};
use crate::spec::{Host, Node, Setting, Spec};

pub struct Scope<'a> {
    pub survey: &'a Survey,
    pub spec: &'a Spec,
    hosts: Vec<Seen<'a>>,
    by_name: HashMap<&'a str, usize>,
}

/// A host that answered.
#[derive(Clone, Copy)]
pub struct Seen<'a> {
    pub host: &'a Host,
    pub node: &'a Node,
    pub facts: &'a HostFacts,
    /// It is not a member yet, and this run would make it one.
    pub is_new: bool,
}

impl<'a> Seen<'a> {
    pub fn name(&self) -> &'a str {
        &self.host.name
    }

    /// Of the interface that has the node's address.
    pub fn mtu(&self) -> Option<u32> {
        self.facts.mtus.get(self.node.interface.as_ref()?).copied()
    }

    pub fn is_new_node(&self) -> bool {
        self.is_new && self.host.is_node()
    }
}

impl<'a> Scope<'a> {
    /// Leaves out hosts that the run has nothing to do with: those of another cluster, which have a
    /// finding of their own, and new ones outside `limit`.
    pub fn new(survey: &'a Survey, limit: Option<&BTreeSet<String>>) -> Self {
        let nodes: HashMap<&str, &Node> =
            survey.layout.nodes.iter().map(|node| (node.host.as_str(), node)).collect();
        let see = |host: &'a Host| {
            let (facts, node) = (survey.facts.get(&host.name)?, *nodes.get(host.name.as_str())?);
            let is_new = match survey.standing(&host.name) {
                Standing::Foreign => return None,
                _ if !host.is_node() => survey.live().is_none() || facts.kube.etcd_data.is_none(),
                standing => standing != Standing::Member,
            };
            let is_chosen = limit.is_none_or(|limit| limit.contains(&host.name));
            (is_chosen || !is_new).then_some(Seen { host, node, facts, is_new })
        };
        let hosts: Vec<Seen> = survey.spec.hosts.iter().filter_map(see).collect();
        let by_name = hosts.iter().enumerate().map(|(at, seen)| (seen.name(), at)).collect();
        Self { survey, spec: &survey.spec, hosts, by_name }
    }

    pub fn hosts(&self) -> impl Iterator<Item = Seen<'a>> + Clone {
        self.hosts.iter().copied()
    }

    pub fn host(&self, name: &str) -> Option<Seen<'a>> {
        self.hosts.get(*self.by_name.get(name)?).copied()
    }

    pub fn is_first_install(&self) -> bool {
        self.survey.live().is_none()
    }

    /// Whether kubeadm is told to let this preflight check fail.
    pub fn kubeadm_ignores(&self, check: &str) -> bool {
        let ignored = &self.spec.ignore_preflight_errors;
        ignored.iter().any(|each| each.eq_ignore_ascii_case(check) || each.eq_ignore_ascii_case("all"))
    }

    /// Blames a cluster-wide setting.
    pub fn blame(&self, finding: Finding, settings: &[&Setting]) -> Finding {
        match settings.iter().find(|name| self.spec.is_set(name)).or(settings.first()) {
            Some(&setting) => finding.setting(setting).at(self.spec.place(setting)),
            None => finding,
        }
    }

    /// An error on old members alone becomes a warning: it is worth knowing, and no reason not to add a host.
    pub fn weigh(&self, mut findings: Vec<Finding>) -> Vec<Finding> {
        let is_old = |name: &String| self.host(name).is_some_and(|seen| !seen.is_new);
        for finding in &mut findings {
            if finding.is_error() && !finding.hosts.is_empty() && finding.hosts.iter().all(is_old) {
                finding.severity = Severity::Warning;
            }
        }
        finding::group(findings)
    }
}
