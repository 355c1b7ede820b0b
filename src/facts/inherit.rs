//! On a cluster that we did not build, new nodes inherit from their peers what the inventory leaves open.

use serde_json::Value;

use super::Live;
use super::peer::{Peer, Peers};
use crate::render::containerd::REGISTRIES;
use crate::spec::{EndpointMode, Host, Limits, Mirror, Registry, Spec, setting};

/// Each node has its own, or our unit and kubeadm supply them.
const OWN_FLAGS: [&str; 13] = [
    "address",
    "bootstrap-kubeconfig",
    "config",
    "config-dir",
    "container-runtime-endpoint",
    "hostname-override",
    "kubeconfig",
    "node-ip",
    "node-labels",
    "pod-infra-container-image",
    "provider-id",
    "register-with-taints",
    "resolv-conf",
];
const OWN_FIELDS: [&str; 11] = [
    "address",
    "apiVersion",
    "containerRuntimeEndpoint",
    "kind",
    "podCIDR",
    "providerID",
    "registerWithTaints",
    "reservedSystemCPUs",
    "resolvConf",
    "tlsCertFile",
    "tlsPrivateKeyFile",
];
/// Flags whose value looks like a path, but names nothing that the new node must have already.
const SELF_MADE_PATHS: [&str; 5] =
    ["root-dir", "cert-dir", "volume-plugin-dir", "runtime-cgroups", "kubelet-cgroups"];

pub(super) fn inherit(spec: &mut Spec, live: &Live) {
    let Peers { worker, control_plane, .. } = &live.peers;
    if let Some(repository) = live.setting("/imageRepository") {
        repository.clone_into(&mut spec.supply.kube_image_repo);
    }
    if let Some(name) = live.setting("/clusterName") {
        name.clone_into(&mut spec.name);
    }
    if let Some(mode) = live.kube_proxy_mode() {
        spec.kube_proxy.mode = mode;
    }
    spec.kube_proxy.enabled = live.config_maps.contains_key("kube-proxy");
    let vip = control_plane.as_ref().and_then(Peer::api_vip);
    spec.endpoint.address = vip.or(spec.endpoint.address);
    spec.endpoint.mode = match (live.uses_node_proxies(), worker) {
        (true, Some(peer)) if peer.proxy_files.is_empty() => EndpointMode::Localhost,
        (true, _) => EndpointMode::Direct,
        _ if vip.is_some() || spec.endpoint.mode == EndpointMode::KubeVip => EndpointMode::KubeVip,
        _ if spec.endpoint.address.is_some() => EndpointMode::External,
        _ => EndpointMode::Direct,
    };
    spec.endpoint.worker_proxy_port = None;
    if live.uses_node_proxies() {
        spec.endpoint.port = spec.control_plane.api_port;
        // kubeadm once refused a join where the proxy's manifest was there before it.
        spec.ignore_preflight_errors.push("DirAvailable--etc-kubernetes-manifests".to_owned());
    }
    if let Some(peer) = worker {
        runtime(spec, peer);
    }
    let shared = live.config_maps.get("kubelet-config").and_then(|data| data.get("kubelet"));
    let shared: Value = shared.and_then(|text| serde_yaml::from_str(text).ok()).unwrap_or_default();
    for host in &mut spec.hosts {
        if let Some(peer) = live.peers.of(host) {
            kubelet(host, peer, &shared);
            host.kubelet_on_node_ip |=
                live.nodes.iter().filter_map(|node| node.ip()).any(|ip| peer.listens_on(ip));
            if !peer.runtime_fits(&spec.runtime.containerd) {
                host.kubelet_config.insert("cgroupDriver".to_owned(), "systemd".into());
                host.kubelet_args.remove("cgroup-driver");
            }
        }
    }
}

fn runtime(spec: &mut Spec, peer: &Peer) {
    if let (Some(version), false) = (&peer.containerd, spec.is_set(setting::CONTAINERD_VERSION)) {
        spec.runtime.containerd = version.clone();
    }
    if let (Some(version), false) = (&peer.runc, spec.is_set(setting::RUNC_VERSION)) {
        spec.runtime.runc = version.clone();
    }
    if !Limits::SETTINGS.iter().any(|row| spec.is_set(row)) && !peer.limits.is_empty() {
        let limit = |name: &str| peer.limits.get(name)?.parse::<u64>().ok();
        spec.runtime.limits = Limits {
            // A soft limit has to be a number, and the kernel may allow no more than this.
            pod_open_files: limit("LimitNOFILESoft").unwrap_or(1 << 20),
            open_files: limit("LimitNOFILE"),
            processes: limit("LimitNPROC"),
            core_size: limit("LimitCORE"),
            locked_memory: limit("LimitMEMLOCK"),
        };
    }
    let proxy = &mut spec.supply.proxy;
    if proxy.http.is_none() && proxy.https.is_none() {
        [proxy.http, proxy.https, proxy.no_proxy] =
            ["http_proxy", "https_proxy", "no_proxy"].map(|name| peer.environment.get(name).cloned());
    }
    if !peer.runtime_fits(&spec.runtime.containerd) {
        return;
    }
    // The files themselves are copied. The spec learns of them so that the checks probe the same registries.
    for file in &peer.runtime_files {
        let table: Value = toml::from_str(&file.content).unwrap_or_default();
        let mut found = Vec::new();
        if file.path == "/etc/containerd/config.toml" {
            table["root"].as_str().unwrap_or("/var/lib/containerd").clone_into(&mut spec.runtime.storage_dir);
            let inline = table["plugins"]["io.containerd.grpc.v1.cri"]["registry"]["mirrors"].as_object();
            for (prefix, entry) in inline.into_iter().flatten() {
                let urls = entry["endpoint"].as_array().into_iter().flatten().filter_map(Value::as_str);
                let mirrors = urls.map(|url| mirror(url, &Value::Null)).collect();
                found.push(Registry { prefix: prefix.replace('*', "_default"), server: None, mirrors });
            }
        } else if let Some(prefix) =
            file.path.strip_prefix(REGISTRIES).and_then(|rest| rest.strip_suffix("/hosts.toml"))
        {
            let mirrors =
                table["host"].as_object().into_iter().flatten().map(|(url, options)| mirror(url, options));
            let server = table["server"].as_str().map(str::to_owned);
            found.push(Registry {
                prefix: prefix.trim_start_matches('/').to_owned(),
                server,
                mirrors: mirrors.collect(),
            });
        }
        spec.runtime.registries.retain(|registry| found.iter().all(|other| other.prefix != registry.prefix));
        spec.runtime.registries.extend(found);
    }
}

fn mirror(url: &str, options: &Value) -> Mirror {
    Mirror {
        url: url.to_owned(),
        capabilities: ["pull", "resolve"].map(str::to_owned).into(),
        skip_verify: options["skip_verify"] == true,
        override_path: options["override_path"] == true,
        ..Mirror::default()
    }
}

/// `shared` is what kubeadm gives every node anyway.
fn kubelet(host: &mut Host, peer: &Peer, shared: &Value) {
    for (field, value) in &peer.kubelet_config {
        if !OWN_FIELDS.contains(&field.as_str()) && shared[field] != *value {
            host.kubelet_config.entry(field).or_insert_with(|| value.clone());
        }
    }
    let left_out = peer.flags_that_need_files();
    for (flag, value) in &peer.kubelet_flags {
        if !OWN_FLAGS.contains(&flag.as_str()) && !left_out.contains(&flag.as_str()) {
            host.kubelet_args.entry(flag.clone()).or_insert_with(|| value.clone());
        }
    }
}

impl Peer {
    pub fn api_vip(&self) -> Option<std::net::IpAddr> {
        let variables = self.kube_vip_variables();
        variables.get("cp_enable").filter(|on| on.eq_ignore_ascii_case("true"))?;
        variables.get("address").or(variables.get("vip_address"))?.parse().ok()
    }

    /// kubelet would not start with these on a host that lacks the files.
    pub fn flags_that_need_files(&self) -> Vec<&str> {
        let paths = self.kubelet_flags.iter().filter(|(_, value)| value.starts_with('/'));
        paths
            .map(|(flag, _)| flag.as_str())
            .filter(|flag| !OWN_FLAGS.contains(flag) && !SELF_MADE_PATHS.contains(flag))
            .collect()
    }
}
