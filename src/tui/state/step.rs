//! The wizard's screens, and the order in which they are offered.

use super::App;
use crate::finding::Finding;
use crate::spec;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Cluster,
    Hosts,
    Access,
    Sources,
    Network,
    Endpoint,
    LoadBalancers,
    Addons,
    Security,
    Review,
    Run,
}

impl Step {
    pub const ALL: [Self; 11] = [
        Self::Cluster,
        Self::Hosts,
        Self::Access,
        Self::Sources,
        Self::Network,
        Self::Endpoint,
        Self::LoadBalancers,
        Self::Addons,
        Self::Security,
        Self::Review,
        Self::Run,
    ];
    /// In the order of [`Self::ALL`].
    pub const KEYS: [&str; 11] = ["0", "1", "2", "S", "3", "4", "5", "A", "H", "6", "7"];

    pub fn key(self) -> &'static str {
        Self::KEYS[self as usize]
    }

    pub fn title(self) -> &'static str {
        [
            "Cluster",
            "Hosts",
            "Access",
            "Sources",
            "Network",
            "Endpoint",
            "Load balancers",
            "Add-ons",
            "Security",
            "Review",
            "Run",
        ][self as usize]
    }

    pub fn form(self) -> Option<spec::Step> {
        match self {
            Self::Hosts => Some(spec::Step::Hosts),
            Self::Access => Some(spec::Step::Access),
            Self::Sources => Some(spec::Step::Sources),
            Self::Network => Some(spec::Step::Network),
            Self::Endpoint => Some(spec::Step::Endpoint),
            Self::LoadBalancers => Some(spec::Step::LoadBalancers),
            Self::Addons => Some(spec::Step::Addons),
            Self::Security => Some(spec::Step::Security),
            Self::Cluster | Self::Review | Self::Run => None,
        }
    }

    /// Where a finding is fixed.
    pub fn of(finding: &Finding) -> Self {
        let form = finding.setting.and_then(spec::setting::named).and_then(|setting| setting.step);
        let begins = |starts: &[&str]| starts.iter().any(|start| finding.id.starts_with(start));
        match Self::ALL.into_iter().find(|step| form.is_some() && step.form() == form) {
            _ if begins(&["ssh-", "sudo-"]) => Self::Access,
            Some(step) => step,
            None if begins(&["download-", "registry-", "image-", "mirror-", "bundle-"]) => Self::Sources,
            None if begins(&["endpoint-", "vip-"]) => Self::Endpoint,
            None if begins(&["addon-", "release-", "chart-", "manifest-"]) => Self::Addons,
            None if begins(&["issuer-", "hardening-"]) => Self::Security,
            None if begins(&["pool-"]) => Self::LoadBalancers,
            None if !finding.hosts.is_empty() || begins(&["etcd-", "control-plane-", "group-"]) => {
                Self::Hosts
            }
            None => Self::Review,
        }
    }
}

impl App {
    /// The steps that `n` and `p` go through. A running cluster's forms are left to their keys and to `:`.
    pub fn steps(&self) -> Vec<Step> {
        let is_offered = |step: &Step| match step {
            Step::Cluster => self.has_cluster,
            Step::Hosts | Step::Review | Step::Run => true,
            _ => !self.has_cluster,
        };
        Step::ALL.into_iter().filter(|step| is_offered(step) || *step == self.step).collect()
    }
}
