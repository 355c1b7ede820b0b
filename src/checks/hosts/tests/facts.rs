use super::*;
use crate::edit::Edit;

const HAPROXY: &str =
    "keelwright_endpoint_mode: haproxy\nloadbalancer_apiserver: {address: 192.0.2.100, port: 8443}";
const NONE: [&str; 0] = [];

fn listening(port: u16, process: &str) -> impl FnOnce(&mut HostFacts) {
    let line = format!("listening tcp *:{port} users:((\"{process}\",pid=9,fd=3))");
    move |facts| facts.listening = HostFacts::parse(&line).listening
}

#[test]
fn healthy_hosts_give_no_finding_at_all() {
    assert_eq!(World::new(3, 2, HAPROXY).judged(super::super::check), []);
}

#[test]
fn each_fault_of_a_machine_is_one_finding_on_that_host() {
    type Fault = fn(&mut HostFacts);
    let faults: [(&str, Fault); 16] = [
        ("error cpus-too-few", |facts| facts.cpus = 1),
        ("error memory-too-small", |facts| facts.memory_mb = 978),
        ("error disk-full", |facts| facts.disk_free_mb = 900),
        ("error architecture-unsupported", |facts| facts.machine = "armv7l".into()),
        ("error os-unsupported", |facts| facts.os_version = "18.04".into()),
        ("error os-unsupported", |facts| (facts.os_id, facts.os_like) = ("alpine".into(), String::new())),
        ("error os-unsupported", |facts| facts.systemd = false),
        ("error cgroup-controller-missing", |facts| facts.cgroup_controllers.retain(|name| name != "memory")),
        ("error cgroup-v1", |facts| facts.cgroup_v2 = false),
        ("error kernel-feature-missing", |facts| {
            facts.kernel = "6.9.0-custom".into();
            facts.capabilities.remove("br_netfilter");
        }),
        ("error dns-loop", |facts| facts.resolvers.retain(|path, _| path.starts_with("/etc"))),
        ("error clock-skew", |facts| facts.time_ms -= 600_000),
        ("warning clock-skew", |facts| facts.time_ms += 5_000),
        ("warning default-route-missing", |facts| facts.default_route = None),
        ("error other-kubernetes", |facts| facts.active.extend(["k3s".into()])),
        ("error pod-network-leftover", |facts| facts.cni_configs.push("05-cilium.conflist".into())),
    ];
    for (expected, fault) in faults {
        let world = World::new(1, 2, "kube_version: 1.35.0\nkube_network_plugin: flannel").with("cp1", fault);
        assert_eq!(world.findings(), [format!("{expected} cp1")]);
    }
}

#[test]
fn a_slow_answer_is_not_taken_for_a_wrong_clock() {
    let slow =
        |facts: &mut HostFacts| (facts.time_ms, facts.asked_between_ms) = (1_009_000, (1_000_000, 1_010_000));
    assert_eq!(World::new(1, 2, "").with("w1", slow).findings(), NONE);
}

#[test]
fn what_kubeadm_is_told_to_ignore_is_not_an_error() {
    let world = World::new(1, 0, "kubeadm_ignore_preflight_errors: [NumCPU, Mem]");
    assert_eq!(world.with("cp1", |facts| (facts.cpus, facts.memory_mb) = (1, 900)).findings(), NONE);
}

#[test]
fn what_prepare_fixes_is_a_note() {
    let world = World::new(1, 0, "").with("cp1", |facts| {
        facts.swap.push("/swap.img".into());
        facts.package_lock = true;
        facts.active.insert("containerd".into());
        facts.selinux_enforcing = true;
    });
    let ids: Vec<String> = world.judged(super::super::check).into_iter().map(|finding| finding.id).collect();
    assert_eq!(ids, ["swap-on", "package-lock-held", "runtime-no-cri", "selinux-enforcing"]);
    assert_eq!(world.findings(), NONE);
}

#[test]
fn a_nat_address_on_every_host_is_one_finding_whose_edits_set_ip() {
    let mut world = World::new(1, 2, "");
    world.spec.hosts.iter_mut().for_each(|host| host.ip = None);
    for facts in world.facts.values_mut() {
        facts.addresses.push(("nat0".into(), "10.0.2.15/24".parse().unwrap()));
        facts.default_route = HostFacts::parse("default_route default via 10.0.2.2 dev nat0").default_route;
    }
    assert_eq!(world.findings(), ["error address-duplicate cp1,w1,w2"]);
    let edits = world.judged(super::super::check).remove(0).edits;
    assert!(matches!(&edits[..], [_, Edit::SetVar { value, .. }, _] if value == "192.0.2.21"), "{edits:?}");
}

#[test]
fn a_machine_that_is_listed_twice_is_one_finding() {
    let mut world = World::new(1, 2, "");
    world.spec.hosts.iter_mut().for_each(|host| host.ip = None);
    let twin = world.facts["w1"].clone();
    assert_eq!(world.with("w2", |facts| *facts = twin).findings(), ["error host-duplicate w1,w2"]);
}

#[test]
fn a_hosts_own_name_matters_only_where_it_names_the_node() {
    let mut world = World::new(1, 1, "").with("w1", |facts| facts.hostname = "k8s_node".into());
    assert_eq!(world.findings(), NONE);
    world.spec.hosts[1].node_name = None;
    assert_eq!(world.findings(), ["error name-invalid w1"]);
}

#[test]
fn a_pod_range_that_covers_the_hosts_network_is_found_without_addresses_in_the_files() {
    assert_eq!(World::new(1, 1, "kube_pods_subnet: 192.0.0.0/16").findings(), ["error range-overlap cp1,w1"]);
}

#[test]
fn a_vip_off_the_link_is_an_error_unless_it_is_routed() {
    let kube_vip = "keelwright_endpoint_mode: kube-vip\nkube_vip_address: 198.51.100.1";
    let mut world = World::new(1, 1, kube_vip);
    assert_eq!(world.findings(), ["error vip-outside-subnet cp1"]);
    world.spec.endpoint.kube_vip.bgp = Some(spec::Bgp { local_as: 65000, peers: Vec::new() });
    assert_eq!(world.findings(), NONE);
}

#[test]
fn what_an_earlier_attempt_left_running_is_ours() {
    let world = World::new(3, 0, HAPROXY)
        .with("cp1", listening(8443, "haproxy"))
        .with("cp1", |facts| facts.addresses.push(("ens3".into(), "192.0.2.100/32".parse().unwrap())));
    assert_eq!(world.findings(), ["error port-in-use cp1", "error vip-in-use cp1"]);
    let retried = world.with("cp1", |facts| {
        facts.owned.insert("/etc/haproxy/haproxy.cfg".into());
        facts.active.insert(crate::render::balancer::KEEPALIVED_UNIT.into());
    });
    assert_eq!(retried.findings(), NONE);
}

#[test]
fn a_fault_on_an_old_member_does_not_block_a_new_worker() {
    let world = World::new(1, 2, "")
        .running(&["cp1", "w1"], "192.0.2.11:6443")
        .with("w1", |facts| (facts.disk_free_mb, facts.cgroup_controllers) = (100, Default::default()))
        .with("w1", listening(10250, "kubelet"));
    assert_eq!(world.findings(), ["warning disk-full w1"]);
    assert_eq!(world.with("w2", |facts| facts.disk_free_mb = 100).findings(), ["error disk-full w1,w2"]);
}
