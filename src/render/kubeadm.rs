//! kubeadm's configuration, API v1beta4.

use std::collections::{BTreeMap, BTreeSet};

use semver::Version;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{File, api_server};
use crate::pki;
use crate::secret::Secret;
use crate::spec::{EtcdMode, Layout, Node, Spec, Taint, Volume};

const API: &str = "kubeadm.k8s.io/v1beta4";
pub const CLUSTER: &str = "/etc/keelwright/cluster.yaml";
pub const KUBE_PROXY: &str = "/etc/keelwright/kube-proxy.yaml";
pub const NODE: &str = "/etc/keelwright/node.yaml";
pub const PATCHES: &str = "/etc/keelwright/patches";
/// On a tmpfs, as it holds the token.
pub const JOIN: &str = "/run/keelwright/join.yaml";
const DISCOVERY: &str = "/run/keelwright/discovery.conf";
/// Begins the description of every token of ours, so that a later run can sweep them.
pub const TOKEN_MARK: &str = "keelwright:";

/// What a node needs in order to join.
#[derive(Clone, Debug)]
pub struct Credentials {
    pub token: Secret,
    /// Present when control planes are joining.
    pub certificate_key: Option<Secret>,
    pub ca_pem: String,
}

/// What is the same on every control plane.
pub fn shared_files(spec: &Spec, layout: &Layout) -> Vec<File> {
    let mut files = vec![cluster_file(spec, layout), File::yaml(KUBE_PROXY, &[kube_proxy(spec)])];
    files.extend(api_server::audit_policy(spec));
    files.extend(super::security::files(spec));
    files.extend(patches(spec));
    files
}

pub fn cluster_file(spec: &Spec, layout: &Layout) -> File {
    let kubelet = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "cgroupDriver": "systemd",
    });
    File::yaml(CLUSTER, &[cluster(spec, layout), kubelet])
}

/// kubeadm applies patches in the order of their names.
pub fn patches(spec: &Spec) -> Vec<File> {
    let numbered = spec.control_plane.patches.iter().enumerate();
    numbered
        .map(|(n, patch)| {
            File::new(
                format!("{PATCHES}/{}{n:03}+{}.json", patch.target, patch.kind),
                format!("{:#}\n", patch.body),
            )
        })
        .collect()
}

fn cluster(spec: &Spec, layout: &Layout) -> Value {
    let plane = &spec.control_plane;
    let mut controller_args =
        BTreeMap::from([("node-cidr-mask-size".to_owned(), spec.network.node_prefix.to_string())]);
    controller_args.extend(plane.controller_manager_args.clone());
    let mut config = json!({
        "apiVersion": API,
        "kind": "ClusterConfiguration",
        "clusterName": spec.name,
        "kubernetesVersion": format!("v{}", spec.version),
        "controlPlaneEndpoint": layout.endpoint(),
        "imageRepository": spec.supply.kube_image_repo,
        "networking": {
            "podSubnet": spec.network.pods,
            "serviceSubnet": spec.network.services,
            "dnsDomain": spec.network.dns_domain,
        },
        "apiServer": {
            "certSANs": api_server::names(spec, layout),
            "extraArgs": arguments(&api_server::arguments(spec)),
            "extraVolumes": api_server::volumes(spec),
        },
        "controllerManager": { "extraArgs": arguments(&controller_args) },
        "scheduler": { "extraArgs": arguments(&plane.scheduler_args) },
        // Under another registry kubeadm would drop the second `coredns` from the name; mirrors keep it.
        "dns": { "imageRepository": format!("{}/coredns", spec.supply.kube_image_repo) },
        "proxy": { "disabled": !spec.kube_proxy.enabled },
        "etcd": etcd(spec, layout),
    });
    if let Some(tag) = &plane.coredns_image_tag {
        config["dns"]["imageTag"] = json!(tag);
    }
    for (component, volumes) in
        [("controllerManager", &plane.controller_manager_volumes), ("scheduler", &plane.scheduler_volumes)]
    {
        if !volumes.is_empty() {
            config[component]["extraVolumes"] = volumes.iter().map(volume).collect();
        }
    }
    config
}

pub(super) fn volume(volume: &Volume) -> Value {
    json!({
        "name": volume.name,
        "hostPath": volume.host_path,
        "mountPath": volume.mount_path,
        "readOnly": volume.read_only,
    })
}

/// The cluster file that a control plane has, with only the endpoint and the certificate's names made anew.
pub fn cluster_file_with_endpoint(held: &str, endpoint: &str, names: &BTreeSet<String>) -> Option<File> {
    let documents = serde_yaml::Deserializer::from_str(held).map(|it| Value::deserialize(it).ok());
    let mut documents: Vec<Value> = documents.collect::<Option<_>>()?;
    *documents.first_mut()?.get_mut("controlPlaneEndpoint")? = endpoint.into();
    *documents[0].pointer_mut("/apiServer/certSANs")? = json!(names);
    Some(File::yaml(CLUSTER, &documents))
}

fn etcd(spec: &Spec, layout: &Layout) -> Value {
    if spec.etcd.mode == EtcdMode::Service {
        return json!({ "external": {
            "endpoints": etcd_endpoints(layout),
            "caFile": pki::API_SERVER_CA,
            "certFile": pki::API_SERVER_CERT,
            "keyFile": pki::API_SERVER_KEY,
        }});
    }
    let mut local = json!({ "dataDir": spec.etcd.data_dir, "extraArgs": arguments(&spec.etcd.extra_args) });
    if let Some(tag) = &spec.etcd.image_tag {
        local["imageTag"] = json!(tag);
    }
    if let Some(repository) = &spec.etcd.image_repo {
        local["imageRepository"] = json!(repository);
    }
    json!({ "local": local })
}

/// Sorted, so that reordering the inventory restarts nothing.
pub fn etcd_endpoints(layout: &Layout) -> Vec<String> {
    let mut addresses: Vec<_> = layout.etcd_members().map(|node| node.access_ip).collect();
    addresses.sort();
    addresses.into_iter().map(super::etcd::client_url).collect()
}

pub fn kube_proxy(spec: &Spec) -> Value {
    let proxy = &spec.kube_proxy;
    let mut config = json!({
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
        "mode": proxy.mode,
    });
    if proxy.mode == "ipvs" {
        config["ipvs"] = json!({ "strictARP": proxy.strict_arp });
    }
    if let Some(max) = proxy.conntrack_max_per_core {
        config["conntrack"] = json!({ "maxPerCore": max });
    }
    super::merge(&mut config, &proxy.extra);
    config
}

/// A control plane's own part: with the shared files, enough for any `kubeadm init phase`.
pub fn node_file(spec: &Spec, node: &Node) -> File {
    let mut config = json!({
        "apiVersion": API,
        "kind": "InitConfiguration",
        // Without this, init leaves a token that is good for a day.
        "bootstrapTokens": [{ "description": format!("{TOKEN_MARK} init"), "ttl": "10m" }],
        "localAPIEndpoint": api_endpoint(spec, node),
        "nodeRegistration": registration(node, &own_taints(node), &[]),
        "patches": { "directory": PATCHES },
    });
    scale_timeouts(&mut config, spec);
    File::yaml(NODE, &[config])
}

/// kubeadm's own defaults, multiplied. The first also sets the static pods' start-up probes.
fn scale_timeouts(config: &mut Value, spec: &Spec) {
    let defaults = [
        ("controlPlaneComponentHealthCheck", 240),
        ("kubeletHealthCheck", 240),
        ("kubernetesAPICall", 60),
        ("etcdAPICall", 120),
        ("tlsBootstrap", 300),
        ("discovery", 300),
    ];
    for (name, seconds) in defaults.into_iter().filter(|_| spec.timeouts.scale > 1) {
        config["timeouts"][name] = format!("{}s", spec.timeouts.seconds(seconds)).into();
    }
}

/// The cluster's CA is handed over with its address, so joining needs no anonymous access.
pub fn join_files(
    spec: &Spec,
    node: &Node,
    server: &str,
    taints: &[Taint],
    credentials: &Credentials,
) -> [File; 2] {
    let mut config = json!({
        "apiVersion": API,
        "kind": "JoinConfiguration",
        "discovery": { "file": { "kubeConfigPath": DISCOVERY }, "tlsBootstrapToken": credentials.token.expose() },
        "nodeRegistration": registration(node, &[&own_taints(node), taints].concat(), &spec.ignore_preflight_errors),
        "patches": { "directory": PATCHES },
    });
    if let Some(key) = credentials.certificate_key.as_ref().filter(|_| node.roles.control_plane) {
        config["controlPlane"] =
            json!({ "localAPIEndpoint": api_endpoint(spec, node), "certificateKey": key.expose() });
    }
    scale_timeouts(&mut config, spec);
    let cluster = json!({ "server": format!("https://{server}"), "certificate-authority-data": super::base64(&credentials.ca_pem) });
    let mut discovery =
        json!({ "apiVersion": "v1", "kind": "Config", "clusters": [{ "name": "", "cluster": cluster }] });
    // kubeadm asks for cluster-info all the same. It does without after a 403, but not after a 401.
    if spec.security.restricts_anonymous {
        discovery["users"] = json!([{ "name": "joining", "user": { "token": credentials.token.expose() } }]);
        discovery["clusters"][0]["name"] = "cluster".into();
        discovery["contexts"] =
            json!([{ "name": "joining", "context": { "cluster": "cluster", "user": "joining" } }]);
        discovery["current-context"] = "joining".into();
    }
    [File::yaml(JOIN, &[config]).private(), File::yaml(DISCOVERY, &[discovery]).private()]
}

/// For `kubeadm init phase upload-certs`, which takes its key from a file only in this form.
pub fn certificate_upload(live_config: &Value, key: &Secret) -> String {
    // kubeadm looks for a default route unless it is given an address, which it does not use here.
    let init = json!({
        "apiVersion": API,
        "kind": "InitConfiguration",
        "certificateKey": key.expose(),
        "localAPIEndpoint": { "advertiseAddress": "192.0.2.1" },
        "nodeRegistration": { "name": "unused", "criSocket": super::containerd::SOCKET },
    });
    File::yaml("", &[&init, live_config]).content
}

/// For renewing certificates on a control plane of any cluster, without its API. `live_config` is null if that is down.
pub fn for_renewal(version: &Version, is_stacked: bool, live_config: &Value) -> String {
    let api = if version.minor < 31 { "kubeadm.k8s.io/v1beta3" } else { API };
    let init = json!({
        "apiVersion": api,
        "kind": "InitConfiguration",
        "localAPIEndpoint": { "advertiseAddress": "192.0.2.1" },
        "nodeRegistration": { "name": "unused", "criSocket": super::containerd::SOCKET },
    });
    let mut cluster = json!({ "apiVersion": api, "kind": "ClusterConfiguration", "kubernetesVersion": format!("v{version}") });
    if !is_stacked {
        // It only makes kubeadm leave etcd's certificates alone.
        cluster["etcd"] = json!({ "external": { "endpoints": ["http://192.0.2.1:2379"] } });
    }
    for field in ["certificateValidityPeriod", "encryptionAlgorithm"] {
        if let Some(value) = live_config.get(field).filter(|_| api == API) {
            cluster[field] = value.clone();
        }
    }
    File::yaml("", &[init, cluster]).content
}

/// The name of kubeadm's preflight check that a directory is empty.
pub fn empty_directory_check(path: &str) -> String {
    format!("DirAvailable-{}", path.replace('/', "-"))
}

fn own_taints(node: &Node) -> Vec<Taint> {
    let reserved = Taint {
        key: "node-role.kubernetes.io/control-plane".into(),
        value: None,
        effect: "NoSchedule".into(),
    };
    if node.roles.worker { Vec::new() } else { vec![reserved] }
}

fn api_endpoint(spec: &Spec, node: &Node) -> Value {
    json!({ "advertiseAddress": node.ip, "bindPort": spec.control_plane.api_port })
}

fn registration(node: &Node, taints: &[Taint], ignored: &[String]) -> Value {
    json!({
        "name": node.name,
        "criSocket": super::containerd::SOCKET,
        "taints": taints,
        "ignorePreflightErrors": ignored,
        "kubeletExtraArgs": [{ "name": "node-ip", "value": node.ip }],
    })
}

fn arguments(flags: &BTreeMap<String, String>) -> Vec<Value> {
    flags.iter().map(|(name, value)| json!({ "name": name, "value": value })).collect()
}
