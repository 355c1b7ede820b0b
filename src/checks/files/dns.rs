//! The cluster's DNS domain, which Kubespray's defaults take from its name.

use super::Files;
use crate::finding::Finding;
use crate::spec::setting;

/// What charts and programs take for granted.
const USUAL: &str = "cluster.local";

pub fn check(files: &mut Files) {
    let domain = &files.spec.network.dns_domain;
    if domain == USUAL || *domain != files.spec.name {
        return;
    }
    let field = files.field(setting::DNS_DOMAIN);
    if field.value.is_none() || field.templated {
        let message = format!(
            "a new cluster takes its name {domain} as its DNS domain, for good: *.svc.{USUAL} would not resolve"
        );
        let finding = Finding::warning("dns-domain-from-name", message)
            .fix(format!("set {} to {USUAL}, or to {domain} if that is meant", field.name))
            .edit(field.set(USUAL))
            .at(files.spec.place(setting::CLUSTER_NAME));
        files.blame(finding, setting::DNS_DOMAIN);
    }
}
