//! What stands between a cluster and the releases that its inventory asks for.

use std::collections::BTreeSet;

use semver::Version;

use crate::checks::eviction;
use crate::facts::{Survey, version_in};
use crate::finding::Finding;
use crate::spec::{EtcdMode, Setting, Spec, setting};
use crate::text;

/// How many minors a kubelet may be behind the API servers.
const KUBELET_LAG: u64 = 3;
/// For each release on the way: its images, and its binaries.
const IMAGES_MB: u64 = 1024;
const BINARIES_MB: u64 = 300;

/// None of these can be waived. `goal` is the release of Kubernetes to reach.
pub fn upgrade(survey: &Survey, scope: &BTreeSet<String>, goal: &Version) -> Vec<Finding> {
    let mut findings = downgrades(survey, scope);
    findings.extend(skew(survey, scope, goal));
    let core = survey
        .spec
        .hosts
        .iter()
        .filter(|host| (host.roles.control_plane || host.roles.etcd) && survey.belongs(host));
    let left_out: Vec<&String> = core.map(|host| &host.name).filter(|host| !scope.contains(*host)).collect();
    let is_core_done = survey.spec.version == *goal && !survey.is_mid_upgrade();
    let has_core = survey
        .spec
        .hosts
        .iter()
        .any(|it| scope.contains(&it.name) && (it.roles.control_plane || it.roles.etcd));
    if !left_out.is_empty() && (has_core || !is_core_done) {
        findings.push(
            Finding::error(
                "upgrade-limited",
                "the control planes and etcd go first and together, and --limit leaves some out",
            )
            .fix("add them to --limit; workers can follow in later runs")
            .hosts(left_out),
        );
    }
    findings
}

/// A default that is older than what runs is simply not followed.
fn downgrades(survey: &Survey, scope: &BTreeSet<String>) -> Vec<Finding> {
    let (wanted, spec) = (&survey.wanted, &survey.spec);
    let on_hosts = |name: &str| {
        let members = spec.nodes().filter(|host| scope.contains(&host.name) && survey.is_member(&host.name));
        members.filter_map(|host| survey.facts.get(&host.name)?.versions.get(name)).max().cloned()
    };
    let network = |spec: &Spec| spec.pod_network.clone().fixed_version().cloned();
    let tag = |tag: &Option<String>| version_in(tag.as_ref()?);
    let etcd = survey.etcd_releases().into_iter().map(|(_, release)| release).max();
    let (etcd_row, etcd_wanted) = match spec.etcd.mode {
        EtcdMode::Stacked => (setting::ETCD_IMAGE_TAG, tag(&wanted.etcd.image_tag)),
        EtcdMode::Service => (setting::ETCD_VERSION, Some(wanted.etcd.version.clone())),
    };
    let is_calico = spec.pod_network.calico().is_some();
    let pairs: [(&'static Setting, Option<Version>, Option<Version>); 7] = [
        (setting::KUBE_VERSION, Some(wanted.version.clone()), Some(survey.newest_release())),
        (etcd_row, etcd_wanted, etcd),
        (setting::CONTAINERD_VERSION, Some(wanted.runtime.containerd.clone()), on_hosts("containerd")),
        (setting::RUNC_VERSION, Some(wanted.runtime.runc.clone()), on_hosts("runc")),
        (setting::CNI_VERSION, Some(wanted.runtime.cni_plugins.clone()), on_hosts("cni-plugins")),
        (
            if is_calico { setting::CALICO_VERSION } else { setting::FLANNEL_VERSION },
            network(wanted),
            network(spec),
        ),
        (
            setting::COREDNS_IMAGE_TAG,
            tag(&wanted.control_plane.coredns_image_tag),
            tag(&spec.control_plane.coredns_image_tag),
        ),
    ];
    let mut findings = Vec::new();
    for (row, asked, running) in pairs.into_iter().filter(|(row, ..)| wanted.is_set(row)) {
        if let Some((asked, running)) = asked.zip(running).filter(|(asked, running)| asked < running) {
            let message =
                format!("{row} gives {asked}, but {running} runs already, and nothing is downgraded");
            let finding =
                Finding::error("upgrade-downgrade", message).fix(format!("set it to {running} or later"));
            findings.push(finding.setting(row).at(wanted.place(row)));
        }
    }
    findings
}

fn skew(survey: &Survey, scope: &BTreeSet<String>, goal: &Version) -> Vec<Finding> {
    let (newest, mut findings) = (survey.newest_release(), Vec::new());
    for (host, release) in
        survey.control_plane_releases().into_iter().filter(|(_, it)| it.minor + 1 < newest.minor)
    {
        let message = format!(
            "version skew: this control plane has {release} and another {newest}, more than one minor apart"
        );
        findings.push(
            Finding::error("version-skew", message)
                .fix("`keelwright remove` the host, and add it again")
                .host(host),
        );
    }
    for node in survey.live().into_iter().flat_map(|live| &live.nodes) {
        let Some(release) = version_in(&node.status.node_info.kubelet_version) else { continue };
        let host =
            survey.layout.nodes.iter().find(|known| known.name == node.name()).map(|known| &known.host);
        let (message, fix) = if release.minor > newest.minor {
            (
                format!("kubelet {release} is newer than every API server"),
                "`keelwright remove` the host, and add it again".to_owned(),
            )
        } else if host.is_none_or(|host| !scope.contains(host)) && release.minor + KUBELET_LAG < goal.minor {
            let fix = format!(
                "list the node in the inventory and in --limit, or stop at 1.{}",
                release.minor + KUBELET_LAG
            );
            (
                format!(
                    "this run leaves kubelet {release} as it is, more than {KUBELET_LAG} minors behind {goal}"
                ),
                fix,
            )
        } else {
            continue;
        };
        let finding = Finding::error("version-skew", format!("version skew: {message}")).fix(fix);
        findings.push(finding.host(host.map_or(node.name(), String::as_str)));
    }
    findings
}

/// `metrics` are the host's lines of `apiserver_requested_deprecated_apis`.
pub fn removed_apis(host: &str, metrics: &str, goal: &Version) -> Vec<Finding> {
    let mut findings = Vec::new();
    for line in metrics.lines() {
        let label = |name: &str| {
            let labels = line.split_once('{').map_or("", |(_, labels)| labels).split(',');
            labels
                .filter_map(|pair| pair.strip_prefix(name)?.strip_prefix("=\"")?.split('"').next())
                .collect::<String>()
        };
        if version_in(&label("removed_release")).is_none_or(|removed| removed.minor > goal.minor) {
            continue;
        }
        let api = [label("group"), label("version")].join("/");
        let message = format!(
            "Kubernetes {} removes {} of {}, which has been called since this API server started",
            label("removed_release"),
            label("resource"),
            api.trim_start_matches('/'),
        );
        let fix = "move its callers to the current API, and then waive api-removed; audit events marked k8s.io/deprecated name them";
        findings.push(Finding::error("api-removed", text::inert(&message)).fix(fix).host(host));
    }
    findings
}

/// `hops` is the number of releases of Kubernetes that the host will get.
pub fn lack_of_space(survey: &Survey, host: &str, hops: u64) -> Option<Finding> {
    let (storage, own) = (&survey.facts.get(host)?.storage, survey.spec.host(host)?);
    let place = |path: &str| {
        let directory = storage.directories.get(path)?;
        Some((storage.mount_of(directory)?, storage.space_of(directory).filter(|space| space.bytes > 0)?))
    };
    let (images, binaries) = (place(&survey.spec.runtime.storage_dir)?, place("/usr/local/bin")?);
    // Below this level, kubelet would evict the node's pods whatever their budgets.
    let reserve =
        eviction::amount(eviction::level(own, "imagefs.available"), images.1.bytes).unwrap_or(0) >> 20;
    let beside = if images.0.device == binaries.0.device { BINARIES_MB } else { 0 };
    let needs = [(images, (IMAGES_MB + beside) * hops, reserve), (binaries, BINARIES_MB * hops, 0)];
    needs.into_iter().find_map(|((mount, space), needed, reserve)| {
        let free = (space.free_bytes >> 20).saturating_sub(reserve);
        let above = if reserve > 0 { " above kubelet's eviction threshold" } else { "" };
        let message =
            format!("{} has {free} MB free{above}, and the upgrade needs about {needed} MB", mount.point);
        (free < needed).then(|| {
            Finding::error("disk-full", message)
                .fix("free some space, or upgrade one minor at a time")
                .host(host)
        })
    })
}

/// `apply` writes every control plane from the cluster's configuration, which would take some back.
pub fn unfinished_upgrade(survey: &Survey) -> Option<Finding> {
    let has_begun = |facts: &crate::facts::HostFacts| {
        facts.unfinished_changes.get("control-plane").is_some_and(|tasks| tasks.contains("upgrade"))
    };
    let etcd_minors: BTreeSet<u64> =
        survey.etcd_releases().iter().map(|(_, release)| release.minor).collect();
    let is_etcd_split = survey.spec.etcd.mode == EtcdMode::Stacked && etcd_minors.len() > 1;
    let is_ahead = is_etcd_split || survey.newest_release() > survey.spec.version;
    (survey.live()?.ours && (is_ahead || survey.facts.values().any(has_begun))).then(|| {
        let message = "an upgrade has reached some control planes, and has not finished";
        Finding::error("upgrade-unfinished", message).fix("`keelwright upgrade` finishes it")
    })
}
