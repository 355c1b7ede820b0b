//! Systems that the lab cannot run. Each starts from facts recorded on a bare lab host, with the
//! lines changed in which that system differs.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::facts::{Cluster, HostFacts, Survey};
use crate::phases::step;
use crate::prompt::Prompter;
use crate::spec::fixture_with;
use crate::ssh::Pool;
use crate::steps::{Plan, Run, Scope};

const RECORDED: &str = include_str!("../../../tests/fixtures/facts/debian-13-bare.txt");
const ROCKY_8: &str = "os_id rocky\nos_like rhel centos fedora\nos_version 8.10\nglibc glibc 2.28\ncommand dnf\n\
                       flag selinux-enforcing\nflag selinux-at-boot\nactive NetworkManager\nswap /dev/dm-1\nflag swap-at-boot\n";
const UBUNTU_ARM: &str = "os_id ubuntu\nos_like debian\nos_version 24.04\nmachine aarch64\nglibc glibc 2.39\n\
    resolver /run/systemd/resolve/resolv.conf\t192.0.2.1\nactive systemd-resolved\n";

/// Its cloud image, whose kernel has none of the netfilter modules.
const ROCKY_10: &str = "os_id rocky\nos_like rhel centos fedora\nos_version 10.0\ncommand dnf\n\
                        kernel 6.12.0-55.el10.x86_64\nflag module-index\n";

/// For one control plane with these facts.
fn run_of(differences: &str, vars: &str) -> Arc<Run> {
    let spec = fixture_with(1, 0, vars);
    let facts = HostFacts::parse(&format!("{}{differences}", RECORDED.replace("10.77.0.", "192.0.2.")));
    let survey = Survey::new(&spec, Cluster::Absent, [("cp1".to_owned(), facts)].into(), BTreeMap::new());
    let pool = Pool::new(Prompter::new().0, false);
    Run::new(survey, Scope { hosts: ["cp1".to_owned()].into(), ..Scope::default() }, |host| pool.link(host))
}

fn plan_of(differences: &str, vars: &str) -> Plan {
    let (run, mut plan) = (run_of(differences, vars), Plan::default());
    super::plan(&run, &mut plan);
    crate::phases::endpoint::plan(&run, &mut plan);
    plan
}

/// The plan's lines with their diffs, and its downloads.
fn planned(differences: &str, vars: &str) -> (String, Vec<String>) {
    let plan = plan_of(differences, vars);
    let lines = plan
        .graph
        .changes()
        .map(|(_, change)| format!("{}\n{}", change.summary, change.diff.as_deref().unwrap_or_default()));
    (lines.collect(), plan.downloads.iter().map(|(_, artifact)| artifact.url.clone()).collect())
}

#[test]
fn a_red_hat_host_gets_its_own_package_names_and_a_containerd_that_its_libc_can_run() {
    let (plan, downloads) = planned(ROCKY_8, "kube_version: 1.31.4");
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
fn a_kubelet_that_ignores_the_drop_ins_resolver_gets_it_as_a_flag() {
    let old = |variables: &str| planned("", &format!("kube_version: 1.31.4\n{variables}")).0;
    assert!(old("").contains("--resolv-conf=/etc/resolv.conf"));
    assert!(old("kubelet_config_extra_args: {resolvConf: /etc/pods}").contains("--resolv-conf=/etc/pods"));
    assert!(!planned("", "").0.contains("--resolv-conf"));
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

#[test]
fn haproxy_starts_only_once_selinux_is_permissive() {
    let vip = "keelwright_endpoint_mode: haproxy\nloadbalancer_apiserver: {address: 192.0.2.100, port: 8443}";
    for vars in [vip, "keelwright_endpoint_mode: localhost"] {
        assert!(plan_of(ROCKY_8, vars).graph.needs("cp1", step::ENDPOINT, step::SYSTEM), "{vars}");
    }
}

#[test]
fn firewalld_is_configured_only_once_selinux_is_permissive() {
    let plan = plan_of(&format!("{ROCKY_8}active firewalld\n"), "keelwright_firewall: configure");
    assert!(plan.graph.needs("cp1", step::FIREWALL, step::SYSTEM));
}

#[test]
fn missing_modules_are_installed_for_the_running_kernel_before_they_are_loaded() {
    let (plan, _) = planned(ROCKY_10, "");
    assert!(plan.contains("packages iptables-nft, kernel-modules-extra-6.12.0-55.el10.x86_64\n"), "{plan}");
    assert!(plan.contains("+br_netfilter\n+nf_conntrack\n"), "{plan}");
    assert!(plan_of(ROCKY_10, "").graph.needs("cp1", step::SYSTEM, step::PACKAGES));
    assert!(!plan_of("", "").graph.needs("cp1", step::SYSTEM, step::PACKAGES));
}

#[test]
fn the_chosen_ipvs_scheduler_is_loaded() {
    let (plan, _) = planned("", "kube_proxy_mode: ipvs\nkube_proxy_scheduler: lc");
    assert!(plan.contains("+ip_vs\n+ip_vs_lc\n"), "{plan}");
}

#[test]
fn conntrack_is_installed_only_for_a_kubeadm_that_demands_it() {
    assert!(planned("", "kube_version: 1.31.4").0.contains("packages iptables, conntrack, ethtool\n"));
    assert!(planned("", "kube_version: 1.32.0").0.contains("packages iptables\n"));
}

#[test]
fn only_an_inotify_limit_that_is_too_low_is_raised() {
    let limits = "sysctl fs.inotify.max_user_instances 128\nsysctl fs.inotify.max_user_watches 1048576\n";
    let (plan, _) = planned(limits, "");
    assert!(plan.contains("+fs.inotify.max_user_instances = 8192") && !plan.contains("watches"), "{plan}");
    let (plan, _) = planned(&format!("{limits}read_only_sysctl fs.inotify.max_user_instances\n"), "");
    assert!(!plan.contains("inotify"), "{plan}");
}

#[test]
fn kubelet_finds_its_sysctls_set_however_it_is_told_to_protect_them() {
    for vars in [
        "kubelet_protect_kernel_defaults: true",
        "kubelet_config_extra_args: {protectKernelDefaults: true}",
        "kubelet_custom_flags: [--protect-kernel-defaults]",
        "kubeadm_patches: [{target: kubeletconfiguration, patch: {protectKernelDefaults: true}}]",
    ] {
        let (plan, _) = planned("sysctl vm.overcommit_memory 0\n", vars);
        assert!(
            plan.contains("+vm.overcommit_memory = 1") && plan.contains("set the sysctls"),
            "{vars}: {plan}"
        );
    }
    assert!(!planned("", "").0.contains("overcommit"));
}

#[test]
fn swap_that_a_unit_turns_on_at_boot_stays_off() {
    let units = "swap_unit /etc/systemd/system/multi-user.target.wants/zramswap.service\n\
                 swap_unit /etc/systemd/system/swap.target.wants/swapfile.swap\n";
    let (plan, _) = planned(units, "");
    for unit in ["zramswap.service", "swapfile.swap", "kubelet.service"] {
        assert!(
            plan.contains(&format!("write /etc/systemd/system/{unit}.d/keelwright-no-swap.conf")),
            "{plan}"
        );
    }
    assert!(!planned(units, "kubelet_custom_flags: [--fail-swap-on=false]").0.contains("no-swap"));
}

#[test]
fn pods_get_kubesprays_limit_on_open_files_or_the_inventorys() {
    for (vars, line) in [
        ("", "LimitNOFILE=65535:1048576"),
        ("containerd_limit_open_file_num: infinity", "LimitNOFILE=65535:infinity"),
        ("containerd_base_runtime_spec_rlimit_nofile: 2000000", "LimitNOFILE=2000000:2000000"),
        ("containerd_limit_mem_lock: 64K", "LimitMEMLOCK=65536"),
    ] {
        assert!(planned("", vars).0.contains(&format!("+{line}\n")), "{vars}");
    }
}

#[test]
fn a_member_keeps_a_unit_without_that_limit_until_the_inventory_asks() {
    let rewrites = |installed: &str, vars: &str| {
        let run = run_of(&format!("text {}\t{installed}\n", crate::render::containerd::UNIT), vars);
        let files = super::runtime::member_files(run.spec(), &run.target("cp1").unwrap());
        files.iter().any(|file| file.path.ends_with(".service"))
    };
    assert!(!rewrites("LimitNPROC=infinity", ""));
    assert!(rewrites("LimitNPROC=infinity", "containerd_base_runtime_spec_rlimit_nofile: 65535"));
    assert!(rewrites("LimitNOFILE=4096:4096", ""));
}

#[test]
fn a_package_source_that_is_away_is_tried_again_and_a_missing_package_is_not() {
    let again = |said| super::packages::transient_error(said).is_some();
    assert!(again(
        "W: Failed to fetch http://m/InRelease  503  Service Unavailable\nE: Unable to locate package a"
    ));
    assert!(again("  - Status code: 429 for https://m/repodata/repomd.xml (IP: 192.0.2.1)"));
    assert!(!again("E: Failed to fetch http://m/a.deb  404  Not Found [IP: 192.0.2.1 80]"));
    assert!(!again("E: Could not get lock /var/lib/dpkg/lock - open (11: Resource temporarily unavailable)"));
}

#[test]
fn rhel_9_gets_the_static_containerd_unless_the_inventory_has_chosen_a_build() {
    let is_static =
        |vars: &str| planned("glibc glibc 2.34\n", vars).1.iter().any(|url| url.contains("-static-"));
    assert!(is_static(""));
    assert!(!is_static(&format!("containerd_archive_checksum: sha256:{}", "ab".repeat(32))));
}
