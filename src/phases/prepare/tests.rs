//! Systems that the lab cannot run. Each starts from facts recorded on a bare lab host, with the
//! lines changed in which that system differs.

use std::collections::BTreeMap;

use crate::facts::{Cluster, HostFacts, Survey};
use crate::phases::{Plan, Run, Scope};
use crate::prompt::Prompter;
use crate::spec::fixture_with;
use crate::ssh::Pool;

const RECORDED: &str = include_str!("../../../tests/fixtures/facts/debian-13-bare.txt");
const ROCKY_8: &str = "os_id rocky\nos_like rhel centos fedora\nos_version 8.10\nglibc glibc 2.28\ncommand dnf\n\
                       flag selinux-enforcing\nflag selinux-at-boot\nactive NetworkManager\nswap /dev/dm-1\nflag swap-at-boot\n";
const UBUNTU_ARM: &str =
    "os_id ubuntu\nos_like debian\nos_version 24.04\nmachine aarch64\nglibc glibc 2.39\nflag resolved\n";

/// The plan for one control plane with these facts: its lines with their diffs, and its downloads.
fn planned(differences: &str, vars: &str) -> (String, Vec<String>) {
    let spec = fixture_with(1, 0, vars);
    let facts = HostFacts::parse(&format!("{}{differences}", RECORDED.replace("10.77.0.", "192.0.2.")));
    let survey = Survey::new(&spec, Cluster::Absent, [("cp1".to_owned(), facts)].into(), BTreeMap::new());
    let pool = Pool::new(Prompter::new().0, false);
    let run = Run::new(survey, Scope { hosts: ["cp1".to_owned()].into(), ..Scope::default() }, |host| {
        pool.link(host)
    });
    let mut plan = Plan::default();
    super::plan(&run, &mut plan);
    let lines = plan
        .graph
        .changes()
        .map(|(_, change)| format!("{}\n{}", change.summary, change.diff.as_deref().unwrap_or_default()));
    (lines.collect(), plan.downloads.iter().map(|(_, artifact)| artifact.url.clone()).collect())
}

#[test]
fn a_red_hat_host_gets_its_own_package_names_and_a_containerd_that_its_libc_can_run() {
    let (plan, downloads) = planned(ROCKY_8, "");
    for line in [
        "iptables, conntrack-tools",
        "make SELinux permissive",
        "turn swap off",
        "keep NetworkManager off",
        "interface-name:cali*",
    ] {
        assert!(plan.contains(line), "no `{line}` in:\n{plan}");
    }
    assert!(downloads.iter().any(|url| url.contains("/containerd-static-")), "{downloads:?}");
}

#[test]
fn an_arm_host_gets_arm_programs_and_pods_never_get_the_resolver_stub() {
    let (plan, downloads) = planned(UBUNTU_ARM, "");
    assert!(plan.contains("resolvConf: /run/systemd/resolve/resolv.conf"), "{plan}");
    assert_eq!(downloads.len(), 6);
    assert!(downloads.iter().all(|url| url.contains("arm64") && !url.contains("static")), "{downloads:?}");
}

#[test]
fn a_plain_debian_host_is_spared_all_of_that() {
    let (plan, _) = planned("", "");
    assert!(plan.contains("resolvConf: /etc/resolv.conf"), "{plan}");
    assert!(["SELinux", "NetworkManager", "swap"].iter().all(|word| !plan.contains(word)), "{plan}");
}

#[test]
fn swap_stays_on_where_the_operator_runs_kubelet_with_it() {
    let (plan, _) = planned(ROCKY_8, "kubelet_config_extra_args: {failSwapOn: false}");
    assert!(!plan.contains("turn swap off"), "{plan}");
}

#[test]
fn programs_of_the_right_version_are_not_pushed_again() {
    let (_, downloads) =
        planned("version kubeadm v1.34.3\nversion kubelet Kubernetes v1.33.1\n", "kube_version: 1.34.3");
    assert!(!downloads.iter().any(|url| url.ends_with("/kubeadm")), "{downloads:?}");
    assert!(downloads.iter().any(|url| url.ends_with("/kubelet")), "{downloads:?}");
}

#[test]
fn containerd_gets_the_configuration_format_of_its_own_series() {
    let (one, _) = planned("", "containerd_version: 1.7.28");
    assert!(
        one.contains("+version = 2") && one.contains("sandbox_image = ") && one.contains("bin_dir = "),
        "{one}"
    );
    let (two, _) = planned("", "containerd_version: 2.3.4");
    assert!(
        two.contains("+version = 3") && two.contains("pinned_images]") && two.contains("bin_dirs = "),
        "{two}"
    );
}

#[test]
fn a_plan_shows_no_password() {
    let vars = "containerd_registry_auth: [{registry: r.example.com, username: u, password: pw}]\n\
                https_proxy: http://u:px@proxy.example.com:3128";
    let (plan, _) = planned("", vars);
    assert!(plan.contains("write /etc/containerd/config.toml"), "{plan}");
    assert!(!plan.contains("\"pw\"") && !plan.contains("u:px"), "{plan}");
}
