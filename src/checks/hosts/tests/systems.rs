//! What differs on Ubuntu, the RHEL family, and cloud and minimal images.

use super::*;
use crate::edit::Edit;
use crate::render::kernel;
use crate::render::kubelet::{HOST_RESOLV_CONF, RESOLVED_RESOLV_CONF};

const NONE: [&str; 0] = [];

impl World {
    #[track_caller]
    fn only(&self, id: &str) -> Finding {
        let mut found = self.judged(super::super::check);
        found.retain(|finding| finding.id == id);
        assert_eq!(found.len(), 1, "{found:#?}");
        found.remove(0)
    }

    fn without_modules(self, absent: &[&str]) -> Self {
        let mut present = kernel::all_module_names(&self.spec);
        present.retain(|name| !absent.contains(&name.as_str()));
        self.with("cp1", |facts| {
            (facts.module_index, facts.capabilities) = (true, present.into_iter().collect())
        })
    }

    fn rhel(self, kernel: &str) -> Self {
        self.with("cp1", |facts| {
            (facts.os_id, facts.os_like, facts.kernel) = ("rhel".into(), "fedora".into(), kernel.into());
        })
    }

    fn resolving_with(self, file: &str, servers: &[&str]) -> Self {
        let servers = servers.iter().map(ToString::to_string).collect();
        self.with("cp1", |facts| drop(facts.resolvers.insert(file.into(), servers)))
    }
}

#[test]
fn the_clock_is_read_whatever_date_makes_of_the_fraction() {
    for (said, expected) in [("1000.123456789", 1_000_123), ("1000.%N", 1_000_000), ("1000.", 1_000_000)] {
        assert_eq!(HostFacts::parse(&format!("time {said}")).time_ms, expected);
    }
}

#[test]
fn each_module_is_demanded_by_just_the_settings_that_need_it() {
    for (module, variables, needed) in [
        ("br_netfilter", "", true),
        ("nf_conntrack", "", true),
        ("ip_set", "", true),
        ("ip_set", "kube_network_plugin: flannel", false),
        ("xt_comment", "kube_network_plugin: cilium", true),
        ("xt_comment", "kube_network_plugin: flannel\nkube_proxy_mode: nftables", false),
        ("nf_tables", "kube_proxy_mode: nftables", true),
        ("ip_vs_lc", "kube_proxy_mode: ipvs\nkube_proxy_scheduler: lc", true),
        ("ip_vs", "", false),
    ] {
        let world = World::new(1, 0, variables).without_modules(&[module]);
        let world = world.with("cp1", |facts| facts.kernel = "6.9.0-custom".into());
        let expected = Vec::from_iter(needed.then_some("error kernel-feature-missing cp1"));
        assert_eq!(world.findings(), expected, "{module} with {variables}");
    }
}

#[test]
fn missing_modules_are_a_note_only_while_a_package_may_bring_them() {
    let package = "kernel-modules-extra-6.12.0-55.el10.x86_64";
    let world =
        World::new(1, 0, "").rhel("6.12.0-55.el10.x86_64").without_modules(&["br_netfilter", "ip_set"]);
    let note = world.only("kernel-feature-missing");
    assert!(note.severity == Severity::Note && note.message.contains(package), "{note:?}");
    let world = world.with("cp1", |facts| facts.module_packages.extend([package.into()]));
    assert!(world.only("kernel-feature-missing").is_error());
}

#[test]
fn no_package_helps_with_a_module_that_modprobe_is_told_not_to_load() {
    let world = World::new(1, 0, "").without_modules(&["overlay"]);
    let found = world
        .with("cp1", |facts| facts.disabled_modules.extend(["overlay".into()]))
        .only("kernel-feature-missing");
    assert!(found.is_error() && found.fix.contains("modprobe.d"), "{found:?}");
}

#[test]
fn rhel_8s_kernel_stops_only_the_kubeadm_releases_that_refuse_it() {
    let world = |version: &str, ignored: &str| {
        let variables = format!(
            "kube_network_plugin: flannel\nkube_version: {version}\nkubeadm_ignore_preflight_errors: [{ignored}]"
        );
        World::new(1, 0, &variables).rhel("4.18.0-553.el8_10.x86_64")
    };
    for version in ["1.32.0", "1.33.11"] {
        let edit = Edit::set(
            crate::spec::setting::KUBEADM_IGNORE_PREFLIGHT_ERRORS,
            vec!["Mem", "SystemVerification"],
        );
        assert_eq!(world(version, "Mem").only("kernel-too-old").edits, [edit]);
        assert_eq!(world(version, "SystemVerification").findings(), NONE);
    }
    assert_eq!(world("1.31.14", "").findings(), NONE);
    assert_eq!(world("1.34.0", "").findings(), NONE);
}

#[test]
fn cgroup_v1_needs_the_consent_of_both_kubeadm_and_kubelet() {
    let (kubelet, kubeadm) = (
        "kubelet_config_extra_args: {failCgroupV1: false}",
        "kubeadm_ignore_preflight_errors: [SystemVerification]",
    );
    let world = |variables: &str| {
        World::new(1, 0, &format!("kube_version: 1.35.0\n{variables}"))
            .with("cp1", |facts| facts.cgroup_v2 = false)
    };
    assert_eq!(world("").only("cgroup-v1").edits.len(), 2);
    assert!(world(kubelet).only("cgroup-v1").message.ends_with("by kubeadm"));
    assert!(world(kubeadm).only("cgroup-v1").message.ends_with("by kubelet"));
    assert_eq!(world(&format!("{kubelet}\n{kubeadm}")).findings(), NONE);
}

#[test]
fn systemd_resolved_is_judged_by_its_upstream_servers() {
    let with = |variables, servers| World::new(1, 0, variables).resolving_with(RESOLVED_RESOLV_CONF, servers);
    assert_eq!(with("", &[]).findings(), ["error resolver-missing cp1"]);
    assert_eq!(with("", &["127.0.0.1"]).findings(), ["error dns-loop cp1"]);
    assert_eq!(with("upstream_dns_servers: [192.0.2.1]", &[]).findings(), NONE);
}

#[test]
fn pods_get_the_hosts_own_file_where_systemd_resolved_has_no_servers_or_has_stopped() {
    let world = || World::new(1, 0, "").resolving_with(HOST_RESOLV_CONF, &["192.0.2.2"]);
    assert_eq!(world().facts["cp1"].resolv_conf(), RESOLVED_RESOLV_CONF);
    for world in
        [world().resolving_with(RESOLVED_RESOLV_CONF, &[]), world().with("cp1", |facts| facts.active.clear())]
    {
        assert_eq!(world.facts["cp1"].resolv_conf(), HOST_RESOLV_CONF);
        assert_eq!(world.findings(), NONE);
    }
}

#[test]
fn a_resolv_conf_that_the_inventory_names_is_the_one_that_is_judged() {
    let own = || World::new(1, 0, "kubelet_config_extra_args: {resolvConf: /etc/pods.conf}");
    assert_eq!(own().findings(), ["error resolver-missing cp1"]);
    assert_eq!(own().resolving_with("/etc/pods.conf", &["192.0.2.1"]).findings(), NONE);
    let stub = World::new(1, 0, "kubelet_custom_flags: [--resolv-conf=/etc/resolv.conf]");
    assert_eq!(stub.findings(), ["error dns-loop cp1"]);
}

#[test]
fn calicos_mtu_must_leave_room_for_its_tunnel() {
    let ipip = "calico_network_backend: bird\ncalico_vxlan_mode: Never\ncalico_ipip_mode: Always";
    for (variables, largest) in [("", 1450), (ipip, 1480)] {
        let world = |mtu| World::new(1, 0, &format!("calico_mtu: {mtu}\n{variables}"));
        assert_eq!(world(largest).findings(), NONE);
        assert_eq!(
            world(largest + 1).only("mtu-too-large").edits,
            [Edit::set(crate::spec::setting::CALICO_MTU, largest)]
        );
    }
}

#[test]
fn nm_cloud_setup_and_a_service_that_turns_swap_on_are_named() {
    let world = World::new(1, 0, "").with("cp1", |facts| {
        facts.enabled.insert("nm-cloud-setup.timer".into());
        facts.swap_units.insert("zramswap.service".into());
    });
    assert_eq!(world.findings(), ["warning nm-cloud-setup-enabled cp1"]);
    assert!(world.only("swap-on").message.contains("zramswap.service"));
}

#[test]
fn a_host_without_iproute_is_told_so_and_not_that_it_lacks_its_address() {
    let world = World::new(1, 0, "").rhel("5.14.0-570.el9.x86_64").with("cp1", |facts| {
        facts.absent_commands.extend(["ip".into(), "ss".into()]);
        (facts.addresses, facts.default_route) = (Vec::new(), None);
    });
    assert_eq!(world.findings(), ["error program-missing cp1"]);
    assert_eq!(world.only("program-missing").fix, "install iproute");
}
