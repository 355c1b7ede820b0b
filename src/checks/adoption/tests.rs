//! One difference at a time, on a cluster that otherwise runs what the inventory says.

use serde_json::json;

use super::*;
use crate::facts::Peer;
use crate::inventory::Workspace;
use crate::render::File;
use crate::spec::{Overrides, fixture_yaml, read};
use crate::testing::World;

const VARS: &str = "kube_version: 1.34.3\nkube_network_plugin: cni\ncontainerd_version: 2.1.9\nrunc_version: 1.3.6\n\
    loadbalancer_apiserver: {address: 192.0.2.100, port: 6443}";
const PLANES: [&str; 3] = ["cp1", "cp2", "cp3"];
const NODES: [&str; 5] = ["cp1", "cp2", "cp3", "w1", "w2"];
const PODS: [&str; 4] = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"];

struct Theirs {
    world: World,
    workspace: Workspace,
    found: Found,
    would_run: BTreeMap<String, Effective>,
}

fn usual_setup(host: &Host) -> Setup {
    let pod = |name: &str| {
        let container = json!({"name": name, "image": name, "command": [name, "--usual=1"]});
        (format!("{name}.yaml"), json!({"kind": "Pod", "spec": {"containers": [container]}}).to_string())
    };
    let manifests = PODS.into_iter().filter(|_| host.roles.control_plane).map(pod).collect();
    Setup {
        node: Peer {
            kubelet_config: serde_json::from_value(json!({"cgroupDriver": "systemd"})).unwrap(),
            ..Peer::default()
        },
        arguments: [("containerd".to_owned(), Vec::new())].into(),
        kubeadm: Some(semver::Version::new(1, 34, 3)),
        effective: Effective { containerd: json!({"version": 3}), manifests },
        endpoint_addresses: vec!["192.0.2.100".parse().unwrap()],
        ..Setup::default()
    }
}

impl Theirs {
    fn new() -> Self {
        let mut world = World::running(3, 2, VARS).built_by_another();
        let kube_proxy = [("config.conf".to_owned(), "mode: iptables".to_owned())];
        world.live.config_maps.insert("kube-proxy".to_owned(), kube_proxy.into());
        let setups: BTreeMap<_, _> =
            world.spec.hosts.iter().map(|it| (it.name.clone(), usual_setup(it))).collect();
        let would_run = setups.iter().map(|(host, setup)| (host.clone(), setup.effective.clone())).collect();
        let workspace = Workspace::from_texts(&[("hosts.yaml", &fixture_yaml(3, 2, VARS))]);
        Self { world, workspace, found: Found { setups, objects: Vec::new() }, would_run }
    }

    fn on(mut self, hosts: &[&str], change: impl Fn(&mut Setup)) -> Self {
        hosts.iter().for_each(|host| change(self.found.setups.get_mut(*host).unwrap()));
        self
    }

    fn with_pod(self, hosts: &[&str], name: &str, change: impl Fn(&mut Value)) -> Self {
        self.on(hosts, |setup| {
            let text = setup.effective.manifests.get_mut(&format!("{name}.yaml")).unwrap();
            let mut pod = serde_json::from_str(text).unwrap();
            change(&mut pod);
            *text = pod.to_string();
        })
    }

    fn with_flag(self, hosts: &[&str], name: &str, flag: &str) -> Self {
        self.with_pod(hosts, name, |pod| {
            pod["spec"]["containers"][0]["command"].as_array_mut().unwrap().push(flag.into());
        })
    }

    fn with_kubelet(self, hosts: &[&str], field: &str, value: Value) -> Self {
        self.on(hosts, |setup| drop(setup.node.kubelet_config.insert(field.to_owned(), value.clone())))
    }

    fn spec(&self) -> Spec {
        read(&self.workspace.inventory().unwrap(), &Overrides::default()).0
    }

    fn findings(&self) -> Vec<Finding> {
        let (inventory, survey) = (self.workspace.inventory().unwrap(), self.world.survey());
        let ours = survey.as_ours(&self.spec());
        let mut comparison = Comparison::new(survey.live().unwrap(), &ours, &inventory, &self.found);
        comparison.compare_basics();
        if comparison.is_settled() {
            comparison.compare_components(&self.would_run);
        }
        crate::finding::group(comparison.findings)
    }

    #[track_caller]
    fn assert_finds(&self, id: &str, hosts: &[&str], words: &str) {
        let found = self.findings();
        let is_it = |it: &Finding| it.id == id && it.hosts == hosts && it.message.contains(words);
        assert!(found.iter().any(is_it), "expected {id} with {words:?} in {found:#?}");
        assert!(id == "adopt-refused" || !crate::finding::any_error(&found), "{found:#?}");
    }

    /// The spec once every offered edit is made.
    #[track_caller]
    fn settled(mut self) -> Spec {
        for _ in 0..8 {
            let edits: Vec<_> = self.findings().into_iter().flat_map(|finding| finding.edits).collect();
            if edits.is_empty() {
                return self.spec();
            }
            self.workspace.apply(&edits).unwrap();
        }
        panic!("{:#?}", self.findings());
    }
}

#[test]
fn a_cluster_that_runs_what_the_inventory_says_needs_no_edit() {
    let found = Theirs::new().findings();
    assert!(found.iter().all(|finding| finding.id == "adopt-change"), "{found:#?}");
}

#[test]
fn a_flag_of_all_control_planes_goes_to_its_own_setting_or_else_to_the_further_flags() {
    let with = |flag| Theirs::new().with_flag(&PLANES, "kube-apiserver", flag);
    with("--event-ttl=3h").assert_finds("adopt-edit", &[], "event_ttl_duration becomes 3h");
    with("--goaway-chance=0.01").assert_finds(
        "adopt-edit",
        &[],
        r#"extra_args gains {"goaway-chance":"0.01"}"#,
    );
    with("--apiserver-count=3").assert_finds("adopt-change", &PLANES, "loses --apiserver-count");
}

#[test]
fn a_flag_that_no_one_value_can_stand_for_is_refused() {
    let cases: [(&[&str], &str, &str); 4] = [
        (&["cp2"], "--goaway-chance=0.01", "differs from host to host"),
        (&["cp1"], "--bind-address=192.0.2.11", "names the host itself"),
        (&PLANES, "--usual=2", "has --usual twice"),
        (&PLANES, "--tls-cert-file=/srv/api.crt", "cannot work with"),
    ];
    for (hosts, flag, why) in cases {
        Theirs::new().with_flag(hosts, "kube-apiserver", flag).assert_finds("adopt-refused", hosts, why);
    }
}

#[test]
fn a_secret_or_a_template_is_neither_shown_nor_copied() {
    for (flag, why) in [
        ("--some-password=not-a-real-one", "is a secret"),
        ("--some-url=https://ops:not-a-real-one@example.com", "is a secret"),
        ("--some-proxy=ops:not-a-real-one@proxy.example.com:3128", "is a secret"),
        ("--some-access-key=not-a-real-one", "is a secret"),
        ("--some-text={{ not-a-real-one }}", "would be read as a template"),
    ] {
        let theirs = Theirs::new().with_flag(&PLANES, "kube-apiserver", flag);
        theirs.assert_finds("adopt-refused", &[], why);
        assert!(!format!("{:?}", theirs.findings()).contains("not-a-real-one"), "{flag}");
    }
}

#[test]
fn a_mount_and_any_other_field_of_a_static_pod_are_kept_unless_a_host_is_alone_with_them() {
    let mount = |pod: &mut Value| {
        pod["spec"]["volumes"] = json!([{"name": "policy", "hostPath": {"path": "/srv/policy"}}]);
        pod["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "policy", "mountPath": "/policy"}]);
    };
    let limit =
        |pod: &mut Value| pod["spec"]["containers"][0]["resources"] = json!({"limits": {"memory": "2Gi"}});
    let on = |hosts, change: &dyn Fn(&mut Value)| Theirs::new().with_pod(hosts, "kube-scheduler", change);
    on(&PLANES, &mount).assert_finds("adopt-edit", &[], r#"scheduler_extra_volumes gains [{"name":"policy""#);
    on(&PLANES, &limit).assert_finds("adopt-edit", &[], r#"{"resources":{"limits":{"memory":"2Gi"}}"#);
    on(&["cp3"], &mount).assert_finds("adopt-refused", &["cp3"], "particular to this host");
    on(&["cp3"], &limit).assert_finds("adopt-refused", &["cp3"], "particular to this host");
}

#[test]
fn each_kubelet_keeps_its_values_and_a_new_node_gets_those_that_all_share() {
    let spec = Theirs::new()
        .with_kubelet(&NODES, "serializeImagePulls", json!(false))
        .with_kubelet(&["w1", "w2"], "cpuManagerPolicy", json!("static"))
        .with_kubelet(&["w2"], "reservedSystemCPUs", json!("0,1"))
        .settled();
    let config = |host: &str| json!(spec.host(host).unwrap().kubelet_config);
    assert_eq!(config("cp1"), json!({"serializeImagePulls": false}));
    assert_eq!(config("w1"), json!({"serializeImagePulls": false, "cpuManagerPolicy": "static"}));
    assert_eq!(
        config("w2"),
        json!({"serializeImagePulls": false, "cpuManagerPolicy": "static", "reservedSystemCPUs": "0,1"})
    );
}

#[test]
fn a_kubelet_on_its_own_address_stays_there_and_the_address_is_not_copied() {
    let spec = Theirs::new().with_kubelet(&["w1"], "address", json!("192.0.2.21")).settled();
    let bound: Vec<_> = spec.hosts.iter().filter(|it| it.kubelet_on_node_ip).map(|it| &it.name).collect();
    assert_eq!(bound, ["w1"]);
    assert!(spec.hosts.iter().all(|host| host.kubelet_config.is_empty()));
}

#[test]
fn a_layout_that_cannot_be_kept_is_refused_with_its_host() {
    type Case = (fn(&mut Setup), &'static str);
    let cases: [Case; 6] = [
        (|it| drop(it.node.kubelet_flags.insert("root-dir".into(), "/srv/k".into())), "root-dir is /srv/k"),
        (|it| it.certificate_aliases = vec!["/srv/pki".into()], "certificates are in /srv/pki"),
        (|it| it.kubeadm = None, "has no kubeadm 1.34"),
        (|it| drop(it.arguments.insert("containerd".into(), vec!["--config".into()])), "containerd is not"),
        (
            |it| it.effective.containerd["grpc"] = json!({"address": "/run/c.sock"}),
            "grpc.address is /run/c.sock",
        ),
        (|it| drop(it.effective.manifests.remove("kube-scheduler.yaml")), "kube-scheduler.yaml is missing"),
    ];
    for (change, why) in cases {
        Theirs::new().on(&["cp2"], change).assert_finds("adopt-refused", &["cp2"], why);
    }
}

#[test]
fn a_further_runtime_stays_with_its_host() {
    let runtimes = json!({"runtimes": {"nvidia": {"runtime_type": "io.containerd.runc.v2"}}});
    let plugins = json!({"io.containerd.cri.v1.runtime": {"containerd": runtimes}});
    let theirs = Theirs::new().on(&["w2"], |setup| setup.effective.containerd["plugins"] = plugins.clone());
    theirs.assert_finds("adopt-edit", &["w2"], "keelwright_containerd_config gains");
    theirs.assert_finds("adopt-not-inherited", &["w2"], "containerd's runtime nvidia");
}

#[test]
fn what_a_unit_says_beyond_ours_is_carried_over_and_its_command_line_is_not() {
    let units = vec![
        File::new(
            "/usr/lib/systemd/system/kubelet.service",
            "[Service]\nExecStart=/usr/bin/kubelet\nNice=-5\nEnvironmentFile=-/etc/default/kubelet\nEnvironmentFile=-/etc/sysconfig/kubelet\n",
        ),
        File::new("/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf", "[Service]\nExecStart=\n"),
    ];
    let setup = Setup {
        units: [("kubelet".to_owned(), units)].into(),
        kubelet_variable_files: vec!["/etc/default/kubelet".into()],
        ..Setup::default()
    };
    let files = [units::carried(&setup), units::masks(&setup)].concat();
    assert_eq!(
        Vec::from_iter(files.iter().map(|file| (file.path.as_str(), file.content.as_str()))),
        [
            (
                "/etc/systemd/system/kubelet.service.d/50-before-keelwright.conf",
                "[Service]\nNice=-5\n[Service]\nEnvironmentFile=-/etc/default/kubelet\n"
            ),
            ("/etc/systemd/system/kubelet.service.d/10-kubeadm.conf", ""),
        ]
    );
}

#[test]
fn the_pod_network_and_other_add_ons_stay_the_operators() {
    let mut theirs = Theirs::new();
    let object = |kind, space, name| json!({"kind": kind, "metadata": {"namespace": space, "name": name}});
    theirs.found.objects = vec![
        object("DaemonSet", "kube-system", "calico-node"),
        object("Deployment", "kube-system", "coredns"),
        object("Deployment", "shop", "web"),
    ];
    theirs.assert_finds("adopt-edit", &[], "kube_network_plugin becomes calico");
    theirs.workspace.apply(&theirs.findings().remove(0).edits).unwrap();
    let listed: Vec<_> =
        theirs.findings().into_iter().filter(|it| it.id == "adopt-addon").map(|it| it.message).collect();
    assert_eq!(listed, ["DaemonSet kube-system/calico-node stays as it is, and is yours"]);
    assert!(theirs.settled().unmanaged.contains(&crate::spec::Part::PodNetwork));
}

#[test]
fn the_running_value_of_an_install_only_setting_wins() {
    let mut theirs = Theirs::new();
    theirs.world.live.config["networking"]["serviceSubnet"] = json!("10.99.0.0/18");
    assert_eq!(theirs.settled().network.services.to_string(), "10.99.0.0/18");
}

#[test]
fn a_kube_vip_that_finds_the_apis_address_by_name_is_refused() {
    let env =
        json!([{"name": "cp_enable", "value": "true"}, {"name": "address", "value": "api.example.com"}]);
    let pod = File::new("kube-vip.yaml", json!({"spec": {"containers": [{"env": env}]}}).to_string());
    let theirs = Theirs::new().on(&["cp1"], |setup| setup.node.kube_vip = Some(pod.clone()));
    theirs.assert_finds("adopt-refused", &["cp1"], "by a name");
}

#[test]
fn nothing_is_learnt_from_a_host_that_was_left_in_the_middle_of_its_conversion() {
    let mut theirs = Theirs::new().on(&["cp2"], |setup| {
        (setup.node, setup.effective, setup.arguments) = Default::default();
    });
    assert!(crate::finding::any_error(&theirs.findings()));
    let facts = theirs.world.host("cp2");
    facts.digests.insert(crate::render::kubelet::DROP_IN.to_owned(), String::new());
    facts.unfinished_changes.insert("node".to_owned(), Default::default());
    let found = theirs.findings();
    assert!(found.iter().all(|finding| finding.id == "adopt-change"), "{found:#?}");
}
