//! Every row of the settings table does to a running cluster what it says.

mod record;

use serde_json::{Map, Value, json};

use self::record::with_each_record;
use super::{APPLY, EXTERNAL_ETCD, HAPROXY, KUBE_VIP};
use crate::addons::Key;
use crate::checks::cluster::drift;
use crate::engine::Impact;
use crate::finding::{Finding, Severity};
use crate::spec::setting::*;
use crate::spec::{Change, Kind, Setting, Spec, fixture, fixture_yaml, settings};
use crate::testing::{World, addon_objects};

const NAMED: &str =
    "loadbalancer_apiserver: {address: 192.0.2.100}\napiserver_loadbalancer_domain_name: api.example.com";
const BGP: &str = "kube_vip_bgp_enabled: true\nkube_vip_bgp_peeraddress: 192.0.2.1";
const POOL: &str = "kubernetes_loadbalancer_addresses: [192.0.2.200-192.0.2.209]";
const METALLB: &str = "metallb_enabled: true";
const MIRROR: &str = "{docker.io: 'https://mirror.example.com'}";

/// The variables of the cluster on which these rows mean something.
const CLUSTERS: &[(&[&Setting], &[&str])] = &[
    (
        &[
            AUDIT_LOG_HOSTPATH,
            AUDIT_LOG_MAXAGE,
            AUDIT_LOG_MAXBACKUPS,
            AUDIT_LOG_MAXSIZE,
            AUDIT_POLICY_CUSTOM_RULES,
        ],
        &["kubernetes_audit: true"],
    ),
    (&[AUTO_RENEW_CERTIFICATES_SYSTEMD_CALENDAR], &["auto_renew_certificates: true"]),
    (&[KEELWRIGHT_ETCD_SNAPSHOTS_KEPT], &["keelwright_etcd_snapshot_minutes: 60"]),
    (&[KUBE_ENCRYPTION_ALGORITHM], &["kube_encrypt_secret_data: true"]),
    (
        &[ETCD_VERSION, ETCD_MEMBER_NAME, ETCD_KUBEADM_ENABLED, ETCD_DOWNLOAD_URL, ETCD_BINARY_CHECKSUM],
        &[EXTERNAL_ETCD],
    ),
    (&[FLANNEL_VERSION, FLANNEL_INTERFACE, GITHUB_IMAGE_REPO], &["kube_network_plugin: flannel"]),
    (&[DOCKER_IMAGE_REPO], &["calico_version: 3.29.7"]),
    (&[AUDIT_LOG_PATH], &["kubernetes_audit: true"]),
    (&[KUBE_OIDC_AUTH], &[ISSUER]),
    (&[KUBELET_SECURE_ADDRESSES], &["kubelet_systemd_hardening: true"]),
    (&[NTP_SERVERS], &["ntp_enabled: true\nntp_manage_config: true"]),
    (&[KUBE_PROXY_STRICT_ARP], &["kube_proxy_mode: ipvs"]),
    (&[NO_PROXY, ADDITIONAL_NO_PROXY], &["http_proxy: http://proxy.example.com"]),
    (
        &[KEELWRIGHT_PROXY_USER, KEELWRIGHT_PROXY_PASSWORD],
        &["http_proxy: http://proxy.example.com\nkeelwright_proxy_user: ops"],
    ),
    (
        &[KEELWRIGHT_MIRROR_USER, KEELWRIGHT_MIRROR_PASSWORD],
        &["keelwright_registry_mirror: https://mirror.example.com\nkeelwright_mirror_user: ops"],
    ),
    (&[LOADBALANCER_ADDRESS, LOADBALANCER_PORT, KEELWRIGHT_VRRP_ROUTER_ID], &[HAPROXY]),
    (&[APISERVER_LOADBALANCER_DOMAIN_NAME, KEELWRIGHT_WRITE_HOSTS_FILE], &[NAMED]),
    (&[KEELWRIGHT_ENDPOINT_MODE], &["kube_vip_address: 192.0.2.100", BGP]),
    (&[KUBE_VIP_ENABLED], &["kube_vip_address: 192.0.2.100\nkube_vip_controlplane_enabled: true"]),
    (&[KUBE_VIP_CONTROLPLANE_ENABLED], &["kube_vip_address: 192.0.2.100\nkube_vip_enabled: true"]),
    (
        &[
            KUBE_VIP_ADDRESS,
            KUBE_VIP_INTERFACE,
            KUBE_VIP_BGP_ENABLED,
            KUBE_VIP_ARP_ENABLED,
            KUBE_VIP_VERSION,
            KUBE_VIP_IMAGE_REPO,
            KUBE_VIP_LB_ENABLE,
            KEELWRIGHT_KUBE_VIP_ENV,
            KUBE_VIP_SERVICES_ENABLED,
            KUBERNETES_LOADBALANCER,
            KUBE_PROXY_MODE,
        ],
        &[KUBE_VIP],
    ),
    (&[KUBE_VIP_LB_FWDMETHOD], &[KUBE_VIP, "kube_vip_lb_enable: true"]),
    (
        &[
            KUBE_VIP_LOCAL_AS,
            KUBE_VIP_BGP_PEERADDRESS,
            KUBE_VIP_BGP_PEERAS,
            KUBE_VIP_BGP_PEERPASS,
            KUBE_VIP_BGPPEERS,
        ],
        &[KUBE_VIP, BGP],
    ),
    (
        &[
            KUBERNETES_LOADBALANCER_ADDRESSES,
            KUBE_VIP_SERVICES_INTERFACE,
            KUBERNETES_KUBE_VIP_CLOUD_PROVIDER_VERSION,
        ],
        &[POOL],
    ),
    (&[METALLB_CONFIG, METALLB_VERSION, METALLB_PROTOCOL], &[METALLB, POOL]),
    (&[METALLB_PEERS], &[METALLB, POOL, "metallb_protocol: bgp"]),
];

/// The same for the other rows whose names begin so, but for the one that is switched on here.
const FAMILIES: &[(&str, &[&str])] = &[
    ("cilium_", &["kube_network_plugin: cilium"]),
    ("metrics_server_", &["metrics_server_enabled: true"]),
    ("nodelocaldns_", &["enable_nodelocaldns: true"]),
    ("cert_manager_", &["cert_manager_enabled: true"]),
    ("local_path_provisioner_", &["local_path_provisioner_enabled: true"]),
    ("gateway_api_", &["gateway_api_enabled: true"]),
    ("ntp_", &["ntp_enabled: true"]),
    ("kube_oidc_", &["kube_oidc_auth: true", ISSUER]),
    ("kube_apiserver_authentication_", &["kube_apiserver_use_authentication_config_file: true"]),
    ("kube_pod_security_", &["kube_pod_security_use_default: true"]),
    (
        "kube_apiserver_admission_control",
        &["kube_apiserver_admission_event_rate_limits: {a: {type: User, qps: 1, burst: 1}}"],
    ),
    ("kube_apiserver_admission_", &["kube_apiserver_admission_control_config_file: true"]),
];
const ISSUER: &str = "kube_oidc_url: https://id.example.com\nkube_oidc_client_id: k8s";

/// As YAML, where the row's kind does not give a value that would do.
const NEW_VALUES: &[(&Setting, &str)] = &[
    (KUBE_VERSION, "1.34.4"),
    (KEELWRIGHT_CA_FILE, concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/ca.crt")),
    (ETCD_VERSION, "3.6.5"),
    (CALICO_VERSION, "3.31.7"),
    (ACCESS_IP, "\"{{ ip | replace('192.0.2', '198.51.100') }}\""),
    (KUBE_OVERRIDE_HOSTNAME, "'{{ inventory_hostname }}-changed'"),
    (NODE_TAINTS, "['a=b:NoSchedule']"),
    (ANSIBLE_SSH_COMMON_ARGS, "-C"),
    (ANSIBLE_SSH_EXTRA_ARGS, "-C"),
    (KUBEADM_PATCHES, "[{target: kube-scheduler, patch: {metadata: {labels: {a: b}}}}]"),
    (APISERVER_EXTRA_VOLUMES, "[{name: a, hostPath: /a, mountPath: /a}]"),
    (CONTROLLER_MANAGER_EXTRA_VOLUMES, "[{name: a, hostPath: /a, mountPath: /a}]"),
    (SCHEDULER_EXTRA_VOLUMES, "[{name: a, hostPath: /a, mountPath: /a}]"),
    (KEELWRIGHT_UNMANAGED_ADDONS, "[load-balancer]"),
    (AUDIT_POLICY_CUSTOM_RULES, "[{level: Metadata}]"),
    (KUBE_FEATURE_GATES, "[A=true]"),
    (KUBELET_FEATURE_GATES, "[A=true]"),
    (KUBE_PROXY_FEATURE_GATES, "[A=true]"),
    (CILIUM_VERSION, "1.19.6"),
    (CILIUM_OPERATOR_REPLICAS, "3"),
    (HELM_VERSION, "3.19.0"),
    (METRICS_SERVER_VERSION, "0.8.1"),
    (METRICS_SERVER_KUBELET_INSECURE_TLS, "false"),
    (KEELWRIGHT_HELM_RELEASES, "[{name: a, namespace: b, chart: 'oci://r.example/a', version: 1.0.0}]"),
    (KEELWRIGHT_MANIFESTS, concat!("[", env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/manifests]")),
    (KUBE_OIDC_URL, "https://other.example.com"),
    (
        KUBE_APISERVER_AUTHENTICATION_CONFIG_JWT,
        "[{issuer: {url: 'https://id.example.com', audiences: [a]}, claimMappings: {username: {expression: claims.sub}}}]",
    ),
    (KUBE_APISERVER_ADMISSION_EVENT_RATE_LIMITS, "{a: {type: User, qps: 1, burst: 1}}"),
    (KUBE_POD_SECURITY_DEFAULT_ENFORCE_VERSION, "v1.33"),
    (KUBE_POD_SECURITY_DEFAULT_AUDIT_VERSION, "v1.33"),
    (KUBE_POD_SECURITY_DEFAULT_WARN_VERSION, "v1.33"),
    (KUBELET_SECURE_ADDRESSES, "198.51.100.0/24"),
    (ADDITIONAL_SYSCTL, "[{name: vm.max_map_count, value: 262144}]"),
    (UPSTREAM_DNS_SERVERS, "[192.0.2.53]"),
    (CILIUM_KUBE_PROXY_REPLACEMENT, "strict"),
    (KEELWRIGHT_ENDPOINT_MODE, "kube-vip"),
    (LOADBALANCER_ADDRESS, "192.0.2.101"),
    (LOADBALANCER_APISERVER_LOCALHOST, "false"),
    // It only confirms the choice of BGP or not.
    (KUBE_VIP_ARP_ENABLED, "false\nkube_vip_bgp_enabled: true"),
    (KUBE_VIP_BGPPEERS, "['192.0.2.2:65001']"),
    (KUBERNETES_LOADBALANCER, "kube_vip"),
    (KUBERNETES_LOADBALANCER_ADDRESSES, "[192.0.2.210-192.0.2.219]"),
    (METALLB_CONFIG, "{address_pools: {a: {ip_range: [192.0.2.224/28]}}}"),
    (METALLB_PEERS, "[{peer_address: 192.0.2.1, peer_asn: 1, my_asn: 2}]"),
    (CONTAINERD_REGISTRIES_MIRRORS, "[{prefix: docker.io, mirrors: [{host: mirror.example.com}]}]"),
    (CONTAINERD_REGISTRIES, MIRROR),
    (CONTAINERD_INSECURE_REGISTRIES, MIRROR),
    (CONTAINERD_REGISTRY_AUTH, "[{registry: docker.io, username: a, password: not-a-real-one}]"),
    (CONTAINERD_LIMIT_OPEN_FILE_NUM, "2000000"),
    (CONTAINERD_LIMIT_PROC_NUM, "1000"),
    (CONTAINERD_LIMIT_CORE, "0"),
    (CONTAINERD_LIMIT_MEM_LOCK, "64M"),
    (
        KEELWRIGHT_MANIFEST_CHECKSUMS,
        "{calico: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa}",
    ),
];

fn new_value(row: &Setting) -> String {
    if let Some((_, value)) = NEW_VALUES.iter().find(|(other, _)| *other == row) {
        return (*value).to_owned();
    }
    match row.kind {
        Kind::Bool => (row.default != "true").to_string(),
        Kind::Number(least, _) => (row.default.parse().unwrap_or(least) + 1).to_string(),
        Kind::Choice(choices) => {
            (*choices.iter().rfind(|choice| **choice != row.default).unwrap()).to_owned()
        }
        Kind::Version if !row.default.is_empty() => format!("{}1", row.default),
        Kind::Text | Kind::Word | Kind::DnsName | Kind::Interface => "changed".to_owned(),
        Kind::Lines => json!(include_str!("../../../../tests/fixtures/ca.crt")).to_string(),
        Kind::Address => "192.0.2.101".to_owned(),
        Kind::Cidr => "10.99.0.0/18".to_owned(),
        Kind::Path | Kind::LocalFile => "/srv/changed".to_owned(),
        Kind::Url => "https://changed.example.com".to_owned(),
        Kind::Digest => "a".repeat(64),
        Kind::List => "[changed]".to_owned(),
        Kind::Map if row.name.ends_with("_checksums") => format!("{{amd64: {{1.2.3: {}}}}}", "a".repeat(64)),
        Kind::Map => "{changed: a}".to_owned(),
        Kind::Version | Kind::KubeVersion | Kind::Data => panic!("give {row} a value in NEW_VALUES"),
    }
}

#[derive(Clone)]
struct Vars(Map<String, Value>);

impl Vars {
    fn of(texts: &[&str]) -> Self {
        let base = Self(Map::new()).with("kube_version: 1.34.3\nkube_network_plugin: calico");
        texts.iter().fold(base, |vars, text| vars.with(text))
    }

    fn for_row(row: &Setting) -> Self {
        let case = CLUSTERS.iter().find(|(rows, _)| rows.contains(&row));
        let family = FAMILIES.iter().find(|(start, _)| row.name.starts_with(start)).map(|(_, texts)| *texts);
        let family = family.filter(|texts| !texts[0].starts_with(&format!("{row}:")));
        Self::of(case.map(|(_, texts)| *texts).or(family).unwrap_or_default())
    }

    fn with(mut self, yaml: &str) -> Self {
        crate::spec::merge(&mut self.0, serde_yaml::from_str(yaml).unwrap());
        self
    }

    fn changing(self, row: &Setting) -> Self {
        self.with(&format!("{}: {}", row.name.replace('.', ":\n  "), new_value(row)))
    }

    fn without(self, row: &Setting) -> Self {
        self.with(&format!("{}:", row.name.replace('.', ":\n  ")))
    }

    /// Three control planes, which are also the `etcd` group, and a worker.
    fn spec(&self) -> Spec {
        let vars: String = self.0.iter().map(|(name, value)| format!("{name}: {value}\n")).collect();
        let mut yaml = fixture_yaml(3, 1, &vars) + "etcd: {children: {kube_control_plane: }}\n";
        // The worker's own line would outrank these.
        for row in [IP, ANSIBLE_HOST] {
            if let Some(value) = self.0.get(row.name).filter(|value| !value.is_null()) {
                yaml = yaml.replace(&format!("{row}: 192.0.2.21"), &format!("{row}: {value}"));
            }
        }
        fixture(&yaml)
    }
}

/// What `apply` makes of an inventory, with every finding waived that can be.
struct Outcome {
    findings: Vec<Finding>,
    changes: Vec<(String, Impact)>,
}

impl Outcome {
    fn of(installed: &World, wanted: Spec) -> Self {
        let mut world = installed.clone();
        world.spec = wanted;
        let (survey, plan) = (world.survey(), world.plan(&APPLY));
        let mut changes: Vec<_> =
            plan.graph.changes().map(|(_, change)| (change.summary.clone(), change.impact)).collect();
        let before = addon_objects(&installed.spec);
        for object in addon_objects(&survey.spec).iter().filter(|object| !before.contains(object)) {
            let key = Key::of(object);
            let restarts = key.is_workload() && before.iter().any(|old| Key::of(old) == key);
            changes.push((key.to_string(), if restarts { Impact::Restart } else { Impact::Safe }));
        }
        // Only a cluster can tell how these differ.
        let own = |spec: &Spec| (spec.helm.releases.len(), spec.manifests.len());
        changes.extend(
            (own(&survey.spec) != own(&installed.spec)).then(|| ("their own".to_owned(), Impact::Safe)),
        );
        let mut findings = [drift(&survey), plan.findings].concat();
        // It describes the cluster, whatever the inventory says.
        findings.retain(|finding| finding.id != "endpoint-single-host");
        Self { findings, changes }
    }

    fn restarts(&self) -> bool {
        self.changes.iter().any(|(_, impact)| *impact == Impact::Restart)
    }

    fn has(&self, id: &str, row: &Setting) -> bool {
        self.findings.iter().any(|finding| finding.id == id && finding.setting == Some(row.name))
    }

    fn is_nothing(&self) -> bool {
        self.findings.is_empty() && self.changes.is_empty()
    }
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let findings: Vec<_> = self.findings.iter().map(|finding| (&finding.id, &finding.message)).collect();
        write!(f, "{findings:?} {:?}", self.changes)
    }
}

/// What the spec holds, without where it came from.
fn content(mut spec: Spec) -> String {
    spec.set.clear();
    for host in &mut spec.hosts {
        host.place = None;
        host.places.clear();
    }
    format!("{spec:?}")
}

fn does_as_it_says(row: &Setting, outcome: &Outcome, spec_differs: bool) -> bool {
    let Outcome { findings, changes } = outcome;
    match row.change {
        Change::NextRun => spec_differs && outcome.is_nothing(),
        Change::Live => findings.is_empty() && !changes.is_empty() && !outcome.restarts(),
        Change::Rolling => findings.is_empty() && outcome.restarts(),
        Change::NewHosts => {
            let hosts_show_it = row == CONTAINERD_VERSION || row == RUNC_VERSION;
            spec_differs
                && changes.is_empty()
                && findings.iter().all(|finding| finding.severity == Severity::Note)
                && outcome.has("runtime-version-differs", row) == hosts_show_it
        }
        Change::EndpointMove => {
            let moves = changes.iter().any(|(summary, _)| summary.starts_with("move the endpoint from"));
            moves != findings.iter().any(|finding| finding.id == "endpoint-move-clash")
        }
        Change::InstallOnly if row == IP => changes.is_empty() && outcome.has("node-address-differs", row),
        Change::InstallOnly if row == ETCD_VERSION => {
            changes.is_empty() && outcome.has("etcd-version-differs", row)
        }
        Change::InstallOnly => changes.is_empty() && outcome.has("setting-install-only", row),
    }
}

#[test]
fn a_changed_value_is_applied_rolled_or_refused_as_its_row_says() {
    let mut untrue = Vec::new();
    for row in settings() {
        if let Kind::Choice([_]) = row.kind {
            assert!(row.accept(&"other".into()).is_err(), "{row} has one value");
            continue;
        }
        let vars = Vars::for_row(row);
        let mut world = World::installed(vars.spec());
        let worker = world.host("w1");
        if row == KEELWRIGHT_FIREWALL {
            worker.ufw = true;
        } else if row == OVERRIDE_SYSTEM_HOSTNAME {
            worker.hostname = "its-own".to_owned();
        } else if row == IP {
            worker.addresses.push(("eth1".to_owned(), "192.0.2.101/24".parse().unwrap()));
        }
        let before = Outcome::of(&world, world.spec.clone());
        if !before.is_nothing() {
            untrue.push(format!("the cluster for {row} is not at rest: {before}"));
            continue;
        }
        let wanted = vars.changing(row).spec();
        let spec_differs = content(wanted.clone()) != content(world.spec.clone());
        let mut outcomes =
            with_each_record(world).into_iter().map(|world| Outcome::of(&world, wanted.clone()));
        if let Some(outcome) = outcomes.find(|outcome| !does_as_it_says(row, outcome, spec_differs)) {
            untrue.push(format!("{row} is not {:?}: {outcome}", row.change));
        }
    }
    assert!(untrue.is_empty(), "correct the row, or give it a case in CLUSTERS:\n{}", untrue.join("\n"));
}

#[test]
fn an_install_only_setting_that_is_deleted_keeps_its_running_value() {
    // No cluster of ours has another value of the first two, and the third needs a contradiction to matter.
    let exempt = [CONTAINER_MANAGER, CALICO_DATASTORE, ETCD_KUBEADM_ENABLED];
    let mut disturbed = Vec::new();
    for row in settings().filter(|row| {
        matches!(row.change, Change::InstallOnly | Change::EndpointMove) && !exempt.contains(row)
    }) {
        let vars = Vars::for_row(row).changing(row);
        let mut wanted = vars.clone().without(row).spec();
        if row == IP {
            wanted.hosts.iter_mut().for_each(|host| host.ip = None);
        }
        for world in with_each_record(World::installed(vars.spec())) {
            let outcome = Outcome::of(&world, wanted.clone());
            if !outcome.is_nothing() {
                disturbed.push(format!("{row}: {outcome}"));
            }
        }
    }
    assert!(disturbed.is_empty(), "{}", disturbed.join("\n"));
}

#[test]
fn to_write_down_kubeadms_own_tags_changes_nothing() {
    let world = World::installed(Vars::of(&[]).spec());
    let outcome =
        Outcome::of(&world, Vars::of(&["etcd_image_tag: 3.6.5-0\ncoredns_image_tag: v1.12.1"]).spec());
    assert!(outcome.is_nothing(), "{outcome}");
}

#[test]
fn a_pod_network_that_is_not_installed_yet_can_be_corrected() {
    let mut world = World::installed(Vars::of(&[]).spec());
    world.live.addons.clear();
    world.spec = Vars::of(&[]).changing(CALICO_VERSION).spec();
    let survey = world.survey();
    assert_eq!((survey.mismatches, survey.spec.pod_network), (Vec::new(), world.spec.pod_network));
}

#[test]
fn a_member_of_external_etcd_keeps_the_address_that_its_peers_know() {
    let vars = Vars::of(&[EXTERNAL_ETCD]);
    let outcome = Outcome::of(&World::installed(vars.spec()), vars.changing(ACCESS_IP).spec());
    assert!(outcome.has("setting-install-only", ACCESS_IP) && outcome.changes.is_empty(), "{outcome}");
}

#[test]
fn a_newly_honoured_variable_is_named_and_no_waiver_takes_it_away_again() {
    let said = |installed: &[&str], wanted: &[&str]| {
        let mut world = World::installed(Vars::of(installed).spec());
        world.spec = Vars::of(wanted).spec();
        let findings = crate::checks::cluster::honoured(&world.survey());
        Vec::from_iter(findings.iter().map(|it| format!("{} {}", it.id, it.setting.unwrap())))
    };
    for row in [
        KUBE_POD_SECURITY_USE_DEFAULT,
        KUBELET_SYSTEMD_HARDENING,
        KUBELET_ROTATE_SERVER_CERTIFICATES,
        KUBE_OIDC_AUTH,
        ENABLE_NODELOCALDNS,
    ] {
        let (on, waiver) = (format!("{row}: true\n{ISSUER}"), "keelwright_waive: [setting-unsupported]");
        assert_eq!(said(&[], &[&on]), [format!("setting-takes-effect {row}")]);
        assert_eq!(said(&[&on], &[&on, waiver]), [format!("waiver-undoes-setting {row}")]);
        assert_eq!([said(&[&on], &[&on]), said(&[], &[&on, waiver])].concat(), [""; 0]);
    }
    let cache = "enable_nodelocaldns: true";
    assert_eq!(
        said(&[cache], &[cache, "nodelocaldns_ip: 169.254.20.10"]),
        ["dns-cache-in-use nodelocaldns_ip"]
    );
}
