//! The one table of settings. It drives reading, the wizard's forms and `docs/settings.md`.

/// Defines each row as a constant, and the section as the list of them.
macro_rules! section {
    ($section:ident = [$($row:ident = $definition:expr),* $(,)?]) => {
        $(pub const $row: &Setting = &$definition;)*
        pub(super) const $section: &[&Setting] = &[$($row),*];
    };
}

mod addons;
mod cilium;
mod cluster;
mod components;
mod endpoint;
mod fixed;
mod hosts;
mod network;
#[cfg(test)]
mod page;
mod security;
mod supply;

use std::fmt;

pub use fixed::Fixed;
pub use supply::SOURCE_KIND;

use super::{Kind, Spec};
use crate::edit::Variable;

/// Every row, under its variable's name in capitals.
pub mod setting {
    use std::sync::LazyLock;

    use super::{Setting, settings};
    pub use super::{addons::*, cilium::*, cluster::*, components::*, endpoint::*};
    pub use super::{hosts::*, network::*, security::*, supply::*};
    use crate::hash::HashMap;

    /// The row for a variable that the user wrote, in any of its spellings.
    pub fn named(name: &str) -> Option<&'static Setting> {
        static BY_NAME: LazyLock<HashMap<&'static str, &'static Setting>> = LazyLock::new(|| {
            settings().flat_map(|row| row.spellings().map(move |name| (name, row))).collect()
        });
        BY_NAME.get(name).copied()
    }
}

/// The table, under the headings of the docs.
pub const SECTIONS: &[(&str, &[&Setting])] = &[
    ("Hosts", hosts::HOSTS),
    ("Access", hosts::ACCESS),
    ("Cluster", cluster::CLUSTER),
    ("Network", network::NETWORK),
    ("Cilium", cilium::CILIUM),
    ("API endpoint", endpoint::ENDPOINT),
    ("Service load balancers", endpoint::SERVICES),
    ("Add-ons", addons::ADDONS),
    ("Authentication", security::SIGN_IN),
    ("Hardening", security::HARDENING),
    ("Operating system", hosts::SYSTEM),
    ("Control plane", cluster::CONTROL_PLANE),
    ("etcd", cluster::ETCD),
    ("kubelet", components::KUBELET),
    ("kube-proxy", components::KUBE_PROXY),
    ("Container runtime", supply::RUNTIME),
    ("Downloads, images and proxies", supply::SOURCES),
];

pub fn settings() -> impl Iterator<Item = &'static Setting> {
    SECTIONS.iter().flat_map(|(_, rows)| rows.iter().copied())
}

/// Whether the row describes one host, as opposed to the cluster or the way to all hosts.
pub fn is_hosts_own(row: &Setting) -> bool {
    hosts::HOSTS.contains(&row)
}

/// The steps of the wizard that have a form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Hosts,
    Access,
    Sources,
    Network,
    Endpoint,
    LoadBalancers,
    Addons,
    Security,
}

/// What it takes to change a setting on a running cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// Says how a run goes about its work, and so changes nothing on members.
    NextRun,
    Live,
    /// Restarts something, one host at a time.
    Rolling,
    /// Members keep what they have.
    NewHosts,
    /// `apply` moves every node to the new endpoint.
    EndpointMove,
    InstallOnly,
}

/// The flag or field that a setting is handed to as it is, when it is set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feed {
    ApiServer,
    ControllerManager,
    Scheduler,
    Etcd,
    Kubelet,
    KubeProxy,
    /// A value of its chart.
    Cilium,
}

#[derive(Clone, Copy)]
pub struct Setting {
    /// `a.b` stands for the key `b` of the map `a`.
    pub name: &'static str,
    /// Older spellings, Ansible's and Kubespray's.
    pub old: &'static [&'static str],
    /// The spelling of viya4-iac-k8s.
    pub viya: Option<&'static str>,
    pub kind: Kind,
    /// Words that are understood beside the choices of `kind`, but not offered.
    pub also: &'static [&'static str],
    /// As it would be typed; empty where there is none, or where `derived` describes it.
    pub default: &'static str,
    /// In words, a default that depends on other settings.
    pub derived: &'static str,
    pub help: &'static str,
    /// What each choice means. A form shows the current one's in the place of `help`.
    pub choice_help: &'static [(&'static str, &'static str)],
    pub per_host: bool,
    pub secret: bool,
    pub step: Option<Step>,
    /// The field's caption in the form of `step`.
    pub label: &'static str,
    /// Whether the field means anything for this cluster.
    pub applies: fn(&Spec) -> bool,
    pub change: Change,
    /// `upgrade` brings members to a new value, which `apply` does not.
    pub by_upgrade: bool,
    /// How the value is held to the running cluster's. Every row of the endpoint, and every install-only one, has this.
    pub fixed: Option<Fixed>,
    pub feeds: Option<(Feed, &'static str)>,
    /// An earlier release reported it as `setting-unsupported`, so whoever has waived that id has it ignored.
    pub was_unsupported: bool,
}

const fn row(name: &'static str, kind: Kind, change: Change, help: &'static str) -> Setting {
    Setting {
        name,
        old: &[],
        viya: None,
        kind,
        also: &[],
        default: "",
        derived: "",
        help,
        choice_help: &[],
        per_host: false,
        secret: false,
        step: None,
        label: name,
        applies: |_| true,
        change,
        by_upgrade: false,
        fixed: None,
        feeds: None,
        was_unsupported: false,
    }
}

const fn live(name: &'static str, kind: Kind, help: &'static str) -> Setting {
    row(name, kind, Change::Live, help)
}

const fn rolling(name: &'static str, kind: Kind, help: &'static str) -> Setting {
    row(name, kind, Change::Rolling, help)
}

const fn next_run(name: &'static str, kind: Kind, help: &'static str) -> Setting {
    row(name, kind, Change::NextRun, help)
}

const fn new_hosts(name: &'static str, kind: Kind, help: &'static str) -> Setting {
    row(name, kind, Change::NewHosts, help)
}

const fn install(name: &'static str, kind: Kind, fixed: Fixed, help: &'static str) -> Setting {
    row(name, kind, Change::InstallOnly, help).fixed(fixed)
}

const fn endpoint_move(name: &'static str, kind: Kind, fixed: Fixed, help: &'static str) -> Setting {
    row(name, kind, Change::EndpointMove, help).fixed(fixed)
}

impl Setting {
    /// Every spelling, the one that wins first.
    pub fn spellings(&self) -> impl Iterator<Item = &'static str> + use<> {
        // Ansible lets `ansible_ssh_user` outrank `ansible_user`, and so on.
        let last = self.name.starts_with("ansible_") && !self.name.starts_with("ansible_ssh_");
        let name = self.name;
        (!last)
            .then_some(name)
            .into_iter()
            .chain(self.old.iter().copied())
            .chain(self.viya)
            .chain(last.then_some(name))
    }

    const fn old(self, old: &'static [&'static str]) -> Self {
        Self { old, ..self }
    }

    const fn viya(self, name: &'static str) -> Self {
        Self { viya: Some(name), ..self }
    }

    const fn also(self, also: &'static [&'static str]) -> Self {
        Self { also, ..self }
    }

    const fn or(self, default: &'static str) -> Self {
        Self { default, ..self }
    }

    const fn derived(self, derived: &'static str) -> Self {
        Self { derived, ..self }
    }

    const fn explained(self, choice_help: &'static [(&'static str, &'static str)]) -> Self {
        Self { choice_help, ..self }
    }

    const fn fixed(self, fixed: Fixed) -> Self {
        Self { fixed: Some(fixed), ..self }
    }

    const fn upgraded(self) -> Self {
        Self { by_upgrade: true, ..self }
    }

    const fn was_unsupported(self) -> Self {
        Self { was_unsupported: true, ..self }
    }

    const fn per_host(self) -> Self {
        Self { per_host: true, ..self }
    }

    const fn secret(self) -> Self {
        Self { secret: true, ..self }
    }

    const fn form(self, step: Step, label: &'static str) -> Self {
        Self { step: Some(step), label, ..self }
    }

    const fn when(self, applies: fn(&Spec) -> bool) -> Self {
        Self { applies, ..self }
    }

    const fn feeds(self, feed: Feed, name: &'static str) -> Self {
        Self { feeds: Some((feed, name)), ..self }
    }
}

impl PartialEq for Setting {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Setting {}

impl std::hash::Hash for Setting {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl fmt::Debug for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl Variable for Setting {
    fn name(&self) -> &'static str {
        self.name
    }
}
