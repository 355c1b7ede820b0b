//! Versions that are unsupported, do not fit each other, or are known to be bad.

use semver::Version;

use super::Files;
use crate::finding::Finding;
use crate::spec::{EndpointMode, EtcdMode, KubeVipProvider, MetalLb, ServiceLb, Setting, setting, versions};

const KUBE: &Setting = setting::KUBE_VERSION;

pub fn check(files: &mut Files) {
    let version = &files.spec.version;
    if version.major != 1 || !versions::KUBERNETES_MINORS.contains(&version.minor) {
        let (oldest, newest) = versions::KUBERNETES_MINORS.into_inner();
        let message = format!("Kubernetes {version} is outside the supported 1.{oldest} to 1.{newest}");
        let default = KUBE.default;
        let finding = files.mend(Finding::error("version-unsupported", message), KUBE, default);
        let fix = format!("for a new cluster, {}; upgrade a running one with kubeadm first", finding.fix);
        files.blame(finding.fix(fix), KUBE);
    } else if !files.refused(KUBE) {
        if files.text(KUBE).is_some_and(|text| text.matches('.').count() == 1) {
            let message = format!("{} names no patch release, so {version} is used", files.name(KUBE));
            files.blame(
                files.mend(Finding::note("version-incomplete", message), KUBE, version.to_string()),
                KUBE,
            );
        }
        with_kubernetes(files);
    }
    runtime(files);
    load_balancers(files);
}

fn to_default(files: &mut Files, finding: Finding, row: &'static Setting) {
    files.blame(files.mend(finding, row, row.default), row);
}

fn at_least(version: &Version, major: u64, minor: u64, patch: u64) -> bool {
    (version.major, version.minor, version.patch) >= (major, minor, patch)
}

fn with_kubernetes(files: &mut Files) {
    let spec = files.spec;
    let (kubernetes, minor) = (&spec.version, spec.version.minor);
    if let Some(calico) = spec.pod_network.calico() {
        let fitting = versions::calico_for(kubernetes);
        let tested = versions::tested_with_calico(&calico.version);
        let message = format!("Calico {} is not tested with Kubernetes 1.{minor}", calico.version);
        if !tested.contains(&minor) && calico.version != fitting {
            let finding = Finding::warning("version-mismatch", message);
            files.blame(
                files.mend(finding, setting::CALICO_VERSION, fitting.to_string()),
                setting::CALICO_VERSION,
            );
        } else if minor > *tested.end() {
            let fix =
                "to use Calico 3.33, set calico_version, and its digest in keelwright_manifest_checksums";
            files.blame(Finding::note("version-mismatch", message).fix(fix), KUBE);
        }
    }
    // What kubeadm's own check demands of an etcd that it does not run.
    let raised =
        [(31, 14), (32, 10), (33, 6), (34, 2)].iter().any(|at| minor == at.0 && kubernetes.patch >= at.1);
    let least = if raised || minor > 34 {
        24
    } else if minor == 34 {
        21
    } else {
        11
    };
    if spec.etcd.mode == EtcdMode::Service && !at_least(&spec.etcd.version, 3, 5, least) {
        let message =
            format!("Kubernetes {kubernetes} needs etcd 3.5.{least} or later, not {}", spec.etcd.version);
        let fitting = versions::etcd_for(kubernetes).to_string();
        files.blame(
            files.mend(Finding::error("version-mismatch", message), setting::ETCD_VERSION, fitting),
            setting::ETCD_VERSION,
        );
    }
    if minor >= 36 && spec.runtime.containerd.major == 1 && at_least(&spec.runtime.containerd, 1, 7, 0) {
        let message =
            format!("containerd {} is not tested with Kubernetes 1.{minor}", spec.runtime.containerd);
        to_default(files, Finding::warning("version-mismatch", message), setting::CONTAINERD_VERSION);
    }
    if let ServiceLb::MetalLb(MetalLb { version, .. }) = &spec.service_lb
        && minor >= 36
        && !at_least(version, 0, 16, 1)
    {
        let message = format!("Kubernetes 1.{minor} refuses the BGPPeer schema of MetalLB {version}");
        to_default(files, Finding::error("version-mismatch", message), setting::METALLB_VERSION);
    }
    if minor >= 35 && spec.kube_proxy.enabled && spec.kube_proxy.mode == "ipvs" {
        let finding = Finding::note(
            "proxy-mode-deprecated",
            "kube-proxy's ipvs mode is deprecated since Kubernetes 1.35",
        );
        files.blame(files.mend(finding, setting::KUBE_PROXY_MODE, "nftables"), setting::KUBE_PROXY_MODE);
    }
}

fn runtime(files: &mut Files) {
    let runtime = &files.spec.runtime;
    if !at_least(&runtime.containerd, 1, 7, 0) {
        let message = format!("containerd {} is older than the supported 1.7", runtime.containerd);
        to_default(files, Finding::error("version-unsupported", message), setting::CONTAINERD_VERSION);
    }
    if !at_least(&runtime.runc, 1, 1, 12) {
        let message =
            format!("runc {} lets a container reach the host's files (CVE-2024-21626)", runtime.runc);
        to_default(files, Finding::warning("version-known-bad", message), setting::RUNC_VERSION);
    }
}

fn load_balancers(files: &mut Files) {
    let spec = files.spec;
    let bad = |message: String| Finding::warning("version-known-bad", message);
    if spec.endpoint.mode == EndpointMode::KubeVip || spec.endpoint.kube_vip.services {
        let version = &spec.endpoint.kube_vip.version;
        let finding = match (version.major, version.minor, version.patch) {
            (0, ..5, _) => Some(Finding::error(
                "version-unsupported",
                format!("kube-vip {version} is older than the supported 0.5"),
            )),
            (0, 8, 5) => Some(bad(format!("kube-vip {version} crashes on a nil pointer"))),
            (1, 2, 2) if spec.endpoint.mode == EndpointMode::KubeVip => Some(Finding::error(
                "version-known-bad",
                format!("kube-vip {version} asks for its lease at the VIP itself, and so never raises it"),
            )),
            (1, 0, 1..=3) if spec.endpoint.kube_vip.services => {
                Some(bad(format!("kube-vip {version} can lose a Service's address in a stalled election")))
            }
            _ => None,
        };
        finding.into_iter().for_each(|finding| to_default(files, finding, setting::KUBE_VIP_VERSION));
    }
    match &spec.service_lb {
        ServiceLb::KubeVip(KubeVipProvider { version: provider_version, .. })
            if *provider_version == Version::new(0, 0, 9) =>
        {
            let message = "kube-vip's cloud provider 0.0.9 was published with an image that panics at start";
            to_default(files, bad(message.to_owned()), setting::KUBERNETES_KUBE_VIP_CLOUD_PROVIDER_VERSION);
        }
        ServiceLb::MetalLb(MetalLb { version, .. }) if !at_least(version, 0, 13, 0) => {
            let message =
                format!("MetalLB {version} is older than 0.13, which brought the pools that we create");
            to_default(files, Finding::error("version-unsupported", message), setting::METALLB_VERSION);
        }
        _ => {}
    }
}
