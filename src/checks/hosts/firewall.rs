//! A host's own firewall, and what `keelwright_firewall` says to do about it.

use super::{APPLY_FIXES, Scope, Seen};
use crate::edit::Edit;
use crate::facts::HostFacts;
use crate::finding::Finding;
use crate::spec::{FirewallPolicy, Setting, setting};

const SETTING: &Setting = setting::KEELWRIGHT_FIREWALL;

pub fn firewall_of(facts: &HostFacts) -> Option<&'static str> {
    facts.active.contains("firewalld").then_some("firewalld").or(facts.ufw.then_some("ufw"))
}

/// `prepare` will open or stop this host's firewall, so what it blocks now does not matter.
pub(super) fn will_be_opened(scope: &Scope, seen: Seen) -> bool {
    seen.is_new && firewall_of(seen.facts).is_some() && scope.spec.firewall != FirewallPolicy::Leave
}

/// For a firewall that was not seen to block anything.
pub(super) fn name(scope: &Scope, seen: Seen) -> Option<Finding> {
    let firewall = firewall_of(seen.facts).filter(|_| seen.is_new)?;
    let note = |what: &str| Finding::note("firewall-active", format!("{firewall} is active, and {what}"));
    let finding = match scope.spec.firewall {
        FirewallPolicy::Configure => note("will be given the cluster's rules").fix(APPLY_FIXES),
        FirewallPolicy::Disable => note("will be turned off").fix(APPLY_FIXES),
        FirewallPolicy::Leave if scope.spec.is_set(SETTING) => {
            note("is left as it is").fix("make sure that it forwards the traffic of pods")
        }
        FirewallPolicy::Leave => offer_to_configure(Finding::warning(
            "firewall-active",
            format!("{firewall} is active, and may drop the traffic of pods, which no probe can test yet"),
        )),
    };
    Some(scope.blame(finding.host(seen.name()), &[SETTING]))
}

pub(super) fn offer_to_configure(finding: Finding) -> Finding {
    finding
        .fix(format!("set {SETTING} to configure or disable; or add the rules yourself, and set it to leave"))
        .setting(SETTING)
        .edit(Edit::set(SETTING, "configure"))
}
