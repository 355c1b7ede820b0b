//! Checks that need nothing but the files. They run on every keystroke, so each is linear in the hosts.

mod addons;
mod authorities;
mod components;
mod dns;
mod endpoint;
mod etcd;
mod flags;
mod groups;
mod hosts;
mod labels;
mod mapping;
mod pools;
mod ports;
mod proxy;
mod ranges;
mod reserved;
mod security;
mod ssh_options;
#[cfg(test)]
mod tests;
mod variables;
mod versions;

use std::net::IpAddr;

pub use security::pulls_despite_a_bundle;
use serde_json::Value;

use crate::edit::Edit;
use crate::finding::{self, Finding, Place};
use crate::inventory::{Inventory, mask_quoted};
use crate::spec::{Field, Host, Setting, Spec};

/// What is wrong with the cluster that the files describe, beyond the findings of `spec::read`.
pub fn files(inventory: &Inventory, spec: &Spec) -> Vec<Finding> {
    let mut files = Files { inventory, spec, findings: Vec::new() };
    let false_hosts = groups::check(&mut files);
    hosts::check(&mut files, &false_hosts);
    for check in [
        versions::check,
        ranges::check,
        dns::check,
        endpoint::check,
        ports::check,
        pools::check,
        labels::check,
        components::check,
        addons::check,
        flags::check,
        reserved::check,
        security::check,
        proxy::check,
        authorities::check,
        ssh_options::check,
        variables::check,
    ] {
        check(&mut files);
    }
    files.findings.iter_mut().for_each(|finding| finding.message = mask_quoted(&finding.message));
    finding::group(files.findings)
}

struct Files<'a> {
    inventory: &'a Inventory,
    spec: &'a Spec,
    findings: Vec<Finding>,
}

impl Files<'_> {
    fn field(&self, setting: &'static Setting) -> Field {
        Field::new(self.inventory, self.spec, setting, None)
    }

    /// The setting's name as this inventory spells it.
    fn name(&self, setting: &'static Setting) -> &'static str {
        self.field(setting).name
    }

    /// What the setting is set to, even if the spec had no use for it.
    fn text(&self, setting: &'static Setting) -> Option<String> {
        self.field(setting).value
    }

    /// Reading has reported its value, and the spec holds a default that must not be blamed.
    fn refused(&self, setting: &'static Setting) -> bool {
        self.spec.refused.contains(setting)
    }

    /// Gives the finding the fix of setting a value, in words and as an edit.
    fn mend(&self, finding: Finding, setting: &'static Setting, value: impl Into<Value>) -> Finding {
        let field = self.field(setting);
        let value = value.into();
        let shown = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        finding.fix(format!("set {} to {shown}", field.name)).edit(field.set(value))
    }

    fn replace(&self, setting: &'static Setting, old: &str, new: &str) -> Option<Edit> {
        self.field(setting).replace(old, new)
    }

    fn report(&mut self, finding: Finding) {
        self.findings.push(finding);
    }

    /// Reports the finding at the setting's line, or else at the place that it came with.
    fn blame(&mut self, mut finding: Finding, setting: &'static Setting) {
        let place = self.spec.place(setting).or_else(|| self.field(setting).place);
        finding.place = place.or(finding.place).or_else(|| self.place_of_hosts(&finding.hosts));
        self.findings.push(finding.setting(setting));
    }

    /// A default has no line, so the hosts for which it does not work stand in.
    fn place_of_hosts(&self, hosts: &[String]) -> Option<Place> {
        let host = hosts.first().and_then(|host| self.spec.host(host)).or(self.spec.hosts.last())?;
        host.place.clone()
    }

    fn blame_host(&mut self, finding: Finding, host: &Host, setting: &'static Setting) {
        self.findings.push(finding.host(&host.name).at(host.place_of(setting)).setting(setting));
    }
}

/// The addresses that the files give the host.
fn addresses(host: &Host) -> impl Iterator<Item = IpAddr> {
    // Forwarded ports put many hosts on the loopback address, which is none of theirs.
    let ssh = host.access.address.parse().ok().filter(|address: &IpAddr| !address.is_loopback());
    [host.ip, host.access_ip, ssh].into_iter().flatten()
}
