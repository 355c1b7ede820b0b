//! containerd's configuration, registries and unit.

use semver::Version;
use serde_json::{Map, Value, json};

use super::File;
use crate::spec::{Host, Limits, Node, Registry, Spec};

pub const SOCKET: &str = "unix:///run/containerd/containerd.sock";
pub const REGISTRIES: &str = "/etc/containerd/certs.d";
pub const UNIT: &str = "/etc/systemd/system/containerd.service";
/// A registry without a directory of its own gets `_default`, whose `*.crt` files containerd trusts.
pub const AUTHORITIES: &str = "/etc/containerd/certs.d/_default/keelwright-ca.crt";
pub const CONFIG: &str = "/etc/containerd/config.toml";
/// The sections of `plugins` that hold the CRI's settings: in containerd 1, and from 2 on.
const CRI_OF_1: &str = "io.containerd.grpc.v1.cri";
const CRI_RUNTIME: &str = "io.containerd.cri.v1.runtime";
const CRI_IMAGES: &str = "io.containerd.cri.v1.images";
const PROXY_FILE: &str = "/etc/keelwright/containerd.env";

/// The files that containerd reads only when it starts.
pub fn service_files(spec: &Spec, host: &Host, node: &Node, version: &Version) -> Vec<File> {
    let mut config = config(spec, version);
    let own = host.containerd_config.clone();
    super::merge(&mut config, &if version.major >= 2 { in_layout_of_2(own) } else { own });
    let config = File::config(CONFIG, &toml_text(&config));
    let variables: String = proxy_variables(spec, node)
        .iter()
        .map(|(name, value)| format!("{name}=\"{}\"\n", value.replace('\\', "\\\\").replace('"', "\\\"")))
        .collect();
    vec![
        if spec.runtime.logins.is_empty() { config } else { config.private() },
        File::config(PROXY_FILE, &variables).private(),
        File::config(
            UNIT,
            &include_str!("containerd.service").replace("@LIMITS@", &limits(&spec.runtime.limits)),
        ),
    ]
}

/// containerd raises its own soft limit on open files to the hard one, and starts containers with the
/// limits that it was given. Unlike a base runtime spec, that cannot ask for more than a host allows.
fn limits(limits: &Limits) -> String {
    let shown = |limit: Option<u64>| limit.map_or("infinity".to_owned(), |limit| limit.to_string());
    let soft = limits.pod_open_files;
    format!(
        "LimitNOFILE={soft}:{}\nLimitNPROC={}\nLimitCORE={}\nLimitMEMLOCK={}",
        shown(limits.open_files.map(|hard| hard.max(soft))),
        shown(limits.processes),
        shown(limits.core_size),
        shown(limits.locked_memory)
    )
}

/// A unit from a release that set no limit on open files stays until the inventory sets a limit, so that
/// a new Keelwright alone restarts nothing.
pub fn keeps_unit(spec: &Spec, installed: Option<&String>) -> bool {
    installed.is_some_and(|unit| !unit.contains("LimitNOFILE="))
        && !Limits::SETTINGS.iter().any(|name| spec.is_set(name))
}

/// The pause image that kubeadm expects, which containerd would otherwise choose for itself.
pub fn sandbox_image(spec: &Spec) -> String {
    let tag = match spec.version.minor {
        ..=33 => "3.10",
        34 | 35 => "3.10.1",
        _ => "3.10.2",
    };
    format!("{}/pause:{tag}", spec.supply.kube_image_repo)
}

fn config(spec: &Spec, version: &Version) -> Value {
    let mut runtime = json!({
        "containerd": { "runtimes": { "runc": {
            "runtime_type": "io.containerd.runc.v2",
            "options": { "SystemdCgroup": true },
        }}},
        "cni": { "conf_dir": "/etc/cni/net.d" },
    });
    if version >= &Version::new(2, 1, 0) {
        runtime["cni"]["bin_dirs"] = json!(["/opt/cni/bin"]);
    } else {
        runtime["cni"]["bin_dir"] = json!("/opt/cni/bin");
    }
    super::merge(&mut runtime, &spec.runtime.extra_args);
    let mut registry = json!({ "config_path": REGISTRIES });
    for login in &spec.runtime.logins {
        let auth = json!({ "username": login.username, "password": login.password.expose() });
        registry["configs"][&login.registry] = json!({ "auth": auth });
    }
    let (format, plugins) = if version.major >= 2 {
        let images = json!({ "pinned_images": { "sandbox": sandbox_image(spec) }, "registry": registry });
        (3, json!({ CRI_RUNTIME: runtime, CRI_IMAGES: images }))
    } else {
        let images = [("sandbox_image", json!(sandbox_image(spec))), ("registry", registry)];
        super::merge(&mut runtime, &images.into_iter().map(|(key, value)| (key.to_owned(), value)).collect());
        (2, json!({ CRI_OF_1: runtime }))
    };
    json!({ "version": format, "root": spec.runtime.storage_dir, "plugins": plugins })
}

/// containerd 2 has split the CRI plugin in three, and ignores the keys that have left the old section.
fn in_layout_of_2(mut config: Map<String, Value>) -> Map<String, Value> {
    const OF_IMAGES: &str = "registry image_decryption max_concurrent_downloads image_pull_progress_timeout \
        image_pull_with_sync_fs stats_collect_period snapshotter disable_snapshot_annotations discard_unpacked_layers";
    const OF_SERVER: &str = "disable_tcp_service stream_server_address stream_server_port stream_idle_timeout \
        enable_tls_streaming x509_key_pair_streaming";
    let Some(Value::Object(plugins)) = config.get_mut("plugins") else { return config };
    let Some(Value::Object(mut keys)) = plugins.shift_remove(CRI_OF_1) else { return config };
    if let Some(Value::Object(inner)) = keys.get_mut("containerd") {
        let lifted: Vec<_> = OF_IMAGES.split(' ').filter_map(|key| inner.shift_remove_entry(key)).collect();
        keys.extend(lifted);
    }
    for (key, value) in keys {
        let is_in = |list: &str| list.split(' ').any(|listed| listed == key);
        let (section, entry) = match key.as_str() {
            "sandbox_image" => (CRI_IMAGES, json!({ "pinned_images": { "sandbox": value } })),
            _ if is_in(OF_IMAGES) => (CRI_IMAGES, json!({ key: value })),
            _ if is_in(OF_SERVER) => (CRI_OF_1, json!({ key: value })),
            _ => (CRI_RUNTIME, json!({ key: value })),
        };
        crate::spec::merge(plugins, Map::from_iter([(section.to_owned(), entry)]));
    }
    config
}

/// These are read at every pull, so changing them restarts nothing.
pub fn registry_files(spec: &Spec) -> Vec<File> {
    let authorities = spec.supply.authorities.as_ref().map(|pem| File::new(AUTHORITIES, pem));
    let own_ca = authorities.as_ref().map(|_| AUTHORITIES);
    spec.runtime
        .registries
        .iter()
        .map(|registry| registry_file(registry, own_ca))
        .chain(authorities)
        .collect()
}

fn registry_file(registry: &Registry, own_ca: Option<&str>) -> File {
    let mut hosts = Map::new();
    for mirror in &registry.mirrors {
        let ca: Vec<&str> = mirror.ca.iter().map(String::as_str).chain(own_ca).collect();
        let headers: Map<String, Value> =
            mirror.headers.iter().map(|(name, value)| (name.clone(), value.expose().into())).collect();
        let options = [
            ("capabilities", json!(mirror.capabilities), !mirror.capabilities.is_empty()),
            ("skip_verify", json!(true), mirror.skip_verify),
            ("override_path", json!(true), mirror.override_path),
            ("ca", json!(ca), !ca.is_empty()),
            ("client", json!(mirror.client), !mirror.client.is_empty()),
            ("header", json!(headers), !headers.is_empty()),
        ];
        let options =
            options.into_iter().filter(|(_, _, set)| *set).map(|(name, value, _)| (name.to_owned(), value));
        hosts.insert(mirror.url.clone(), Value::Object(options.collect()));
    }
    let text = toml_text(&json!({ "server": registry.server, "ca": own_ca, "host": hosts }));
    let file = File::config(format!("{REGISTRIES}/{}/hosts.toml", registry.prefix), &text);
    let has_secret =
        registry.mirrors.iter().any(|mirror| !mirror.headers.is_empty() || mirror.url.contains('@'));
    if has_secret { file.private() } else { file }
}

pub fn proxy_variables(spec: &Spec, node: &Node) -> Vec<(&'static str, String)> {
    let proxy = &spec.supply.proxy;
    let mut variables: Vec<_> = [("HTTP_PROXY", &proxy.http), ("HTTPS_PROXY", &proxy.https)]
        .into_iter()
        .filter_map(|(name, url)| Some((name, url.clone()?)))
        .collect();
    if !variables.is_empty() {
        variables.push(("NO_PROXY", no_proxy(spec, node)));
    }
    variables
}

/// Names ranges rather than nodes, so that adding a node changes nothing on the others.
pub fn no_proxy(spec: &Spec, node: &Node) -> String {
    let proxy = &spec.supply.proxy;
    let mut direct: Vec<String> = ["localhost", "127.0.0.1", ".svc"].map(Into::into).into();
    direct.push(format!(".{}", spec.network.dns_domain));
    direct.extend(
        [spec.network.pods, spec.network.services].iter().chain(&node.subnet).map(ToString::to_string),
    );
    direct.extend(spec.endpoint.address.iter().map(ToString::to_string).chain(spec.endpoint.name.clone()));
    direct.extend(proxy.additional_no_proxy.iter().cloned());
    proxy.no_proxy.clone().unwrap_or_else(|| direct.join(","))
}

fn toml_text(value: &Value) -> String {
    fn without_nulls(value: &Value) -> Value {
        match value {
            Value::Object(map) => map
                .iter()
                .filter(|(_, value)| !value.is_null())
                .map(|(key, value)| (key.clone(), without_nulls(value)))
                .collect(),
            Value::Array(items) => items.iter().filter(|item| !item.is_null()).map(without_nulls).collect(),
            other => other.clone(),
        }
    }
    // Null is the only JSON value that TOML cannot hold.
    toml::to_string(&without_nulls(value)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_in_the_layout_of_containerd_1_go_where_containerd_2_reads_them() {
        let old = json!({"plugins": {CRI_OF_1: {
            "max_concurrent_downloads": 9,
            "stream_idle_timeout": "1h",
            "containerd": {"snapshotter": "native", "default_runtime_name": "nvidia"},
        }}});
        let new = json!({"plugins": {
            CRI_IMAGES: {"max_concurrent_downloads": 9, "snapshotter": "native"},
            CRI_OF_1: {"stream_idle_timeout": "1h"},
            CRI_RUNTIME: {"containerd": {"default_runtime_name": "nvidia"}},
        }});
        assert_eq!(json!(in_layout_of_2(old.as_object().unwrap().clone())), new);
    }
}
