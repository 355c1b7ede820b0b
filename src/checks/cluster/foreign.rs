//! What can and cannot be added to a cluster that we did not build.

use std::collections::BTreeSet;

use crate::facts::{Live, Peer, Standing, Survey};
use crate::finding::Finding;
use crate::render::{kernel, system};
use crate::spec::{EtcdMode, Host, versions};
use crate::text;

/// What kubeadm gives every API server without being asked.
const KUBEADM_FLAGS: [&str; 15] = [
    "advertise-address",
    "allow-privileged",
    "authorization-mode",
    "client-ca-file",
    "enable-admission-plugins",
    "enable-bootstrap-token-auth",
    "etcd-",
    "kubelet-client-",
    "kubelet-preferred-address-types",
    "proxy-client-",
    "requestheader-",
    "secure-port",
    "service-account-",
    "service-cluster-ip-range",
    "tls-",
];

/// A new node gets what these do in another way.
const SUPPLIED_FILES: [&str; 4] =
    ["/10-kubeadm.conf", "/http-proxy.conf", "/manifests/etcd.yaml", system::SWAP_DROP_IN];

pub(super) fn guards(survey: &Survey, scope: &BTreeSet<String>) -> Vec<Finding> {
    let Some(live) = survey.live().filter(|live| !live.ours) else { return Vec::new() };
    let mut findings = Vec::from_iter(super::adoption::unfinished_adoption(survey));
    for host in survey.spec.hosts.iter().filter(|host| scope.contains(&host.name)) {
        let Some(facts) = survey.facts.get(&host.name) else { continue };
        let joins_etcd =
            host.roles.etcd && survey.spec.etcd.mode == EtcdMode::Service && facts.kube.etcd_data.is_none();
        let joins =
            host.is_node() && !matches!(survey.standing(&host.name), Standing::Member | Standing::Foreign);
        let finding = match (joins_etcd, joins) {
            (true, _) => Some(refusal(
                "its etcd is a service whose settings are not ours to change, so no member can be added",
            )),
            (_, true) => objection(survey, live, host)
                .or_else(|| live.peers.of(host).map(|peer| inheritance(survey, live, peer, host))),
            _ => None,
        };
        findings.extend(finding.map(|finding| finding.host(&host.name).at(host.place.clone())));
    }
    findings
}

fn refusal(why: &str) -> Finding {
    Finding::error("cluster-not-ours", format!("Keelwright did not build this cluster, and {why}"))
        .fix("use the tool that built it for this host, or `keelwright adopt` the cluster")
}

fn objection(survey: &Survey, live: &Live, host: &Host) -> Option<Finding> {
    let version = &survey.spec.version;
    if !versions::KUBERNETES_MINORS.contains(&version.minor) {
        let (oldest, newest) = (versions::KUBERNETES_MINORS.start(), versions::KUBERNETES_MINORS.end());
        let message = format!(
            "the cluster runs Kubernetes {version}, and hosts can be joined to 1.{oldest} through 1.{newest}"
        );
        return Some(
            Finding::error("version-unsupported", message)
                .fix("add the host with the tool that built the cluster"),
        );
    }
    let Some(peer) = live.peers.of(host) else {
        return Some(
            Finding::error(
                "peer-unreadable",
                "no node of the cluster could be read for the settings that a new one needs",
            )
            .fix("list a Ready node in the inventory, and run again"),
        );
    };
    let pods = live.setting("/networking/podSubnet").unwrap_or_default();
    if pods.contains(':') {
        return Some(
            refusal("it has IPv6 pod addresses, which a new node would not be set up for")
                .fix("use the tool that built it"),
        );
    }
    if !host.roles.control_plane {
        return None;
    }
    let plane = &survey.facts.get(&peer.host)?.kube;
    let by_hand = flags_added_by_hand(live, peer);
    Some(if live.uses_node_proxies() {
        refusal("every node's API proxy would have to be rewritten for a new control plane")
    } else if live.certificate_folder().is_some() {
        refusal("its control planes have a layout that kubeadm alone does not reproduce")
    } else if !plane.files.contains("ca.key") {
        refusal("its CA's key is kept elsewhere, so a control plane's certificates cannot be issued")
    } else if !by_hand.is_empty() {
        let flags = text::list(by_hand.iter().map(|flag| format!("--{flag}")));
        refusal(&format!("the API server on {} has {flags}, which a new one would lack", peer.host)).fix(
            "add those flags, and the volumes that they need, to the ConfigMap kube-system/kubeadm-config",
        )
    } else {
        return None;
    })
}

/// kubeadm makes a new API server from its ConfigMap, not from the others' manifests.
fn flags_added_by_hand<'a>(live: &Live, peer: &'a Peer) -> Vec<&'a String> {
    let extra = &live.config["apiServer"]["extraArgs"];
    let is_recorded = |flag: &str| {
        extra.get(flag).is_some() || extra.as_array().into_iter().flatten().any(|each| each["name"] == flag)
    };
    let is_usual = |flag: &str| KUBEADM_FLAGS.iter().any(|usual| flag.starts_with(usual));
    peer.api_flags.iter().filter(|flag| !is_usual(flag) && !is_recorded(flag)).collect()
}

/// What the peer's system has at boot, and the new host neither has nor gets.
fn lacking_in_system(survey: &Survey, live: &Live, peer: &Peer, host: &Host) -> Vec<String> {
    let Some(own) = live.peers.newcomers.get(&host.name) else { return Vec::new() };
    let sysctls = kernel::NETWORK.iter().chain(&kernel::KUBELET).chain(&kernel::INOTIFY).map(|(key, _)| *key);
    let sysctls: Vec<&str> =
        sysctls.chain(peer.network_sysctls().filter_map(|it| it.split('=').next())).collect();
    let (modules, is_control_plane) = (
        kernel::modules(&survey.spec),
        survey.spec.host(&peer.host).is_some_and(|it| it.roles.control_plane),
    );
    let is_supplied = |line: &&String| match line.split_once(' ') {
        Some(("sysctl", pair)) => sysctls.iter().any(|key| pair.split('=').next() == Some(key)),
        Some(("module", name)) => modules.iter().any(|module| module.name == name),
        Some((_, path)) => {
            SUPPLIED_FILES.iter().any(|end| path.ends_with(end))
                || peer.proxy_files.iter().any(|file| file.path == path)
                || (is_control_plane && path.contains("/manifests/kube-"))
        }
        None => true,
    };
    let mut lacking: Vec<String> =
        peer.system.difference(own).filter(|it| !is_supplied(it)).map(|it| format!("the {it}")).collect();
    if !peer.resolver_files.is_empty() && peer.resolver_file_for(&survey.facts[&host.name]).is_none() {
        lacking.push("the cluster's DNS in the host's resolver".to_owned());
    }
    lacking
}

fn inheritance(survey: &Survey, live: &Live, peer: &Peer, host: &Host) -> Finding {
    let mut gaps: Vec<String> =
        peer.flags_that_need_files().iter().map(|flag| format!("kubelet's --{flag}")).collect();
    if !peer.runtime_fits(&survey.spec.runtime.containerd) {
        gaps.push("its runtime's settings".to_owned());
    }
    gaps.extend(lacking_in_system(survey, live, peer, host));
    let message = format!(
        "Keelwright did not build this cluster, so the host takes its runtime, kubelet and system settings from {}",
        peer.host
    );
    match gaps.is_empty() {
        true => Finding::note("settings-from-peer", message).fix("nothing to do"),
        false => Finding::warning("settings-from-peer", format!("{message}, except for {}", text::all(gaps)))
            .fix("if the new node needs those, put them on it first; kubelet's flags go in the inventory"),
    }
}
