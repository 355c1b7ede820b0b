//! Reads the runtime, its registries, and where downloads come from.

use base64::Engine;
use indexmap::IndexMap;
use semver::Version;
use serde::Deserialize;
use serde_json::Value;

use super::{Reader, sources};
use crate::secret::Secret;
use crate::spec::kind::{one_line, scalar, truth};
use crate::spec::{
    Arch, Component, Kind, Limits, Mirror, Proxy, Registry, RegistryLogin, Runtime, Setting, Supply, setting,
};

const MIRRORS: &Setting = setting::CONTAINERD_REGISTRIES_MIRRORS;
const LOGINS: &Setting = setting::CONTAINERD_REGISTRY_AUTH;

const DOWNLOADS: [(Component, &Setting, &Setting); 8] = [
    (Component::Kubeadm, setting::KUBEADM_DOWNLOAD_URL, setting::KUBEADM_BINARY_CHECKSUM),
    (Component::Kubelet, setting::KUBELET_DOWNLOAD_URL, setting::KUBELET_BINARY_CHECKSUM),
    (Component::Kubectl, setting::KUBECTL_DOWNLOAD_URL, setting::KUBECTL_BINARY_CHECKSUM),
    (Component::Containerd, setting::CONTAINERD_DOWNLOAD_URL, setting::CONTAINERD_ARCHIVE_CHECKSUM),
    (Component::Runc, setting::RUNC_DOWNLOAD_URL, setting::RUNC_BINARY_CHECKSUM),
    (Component::CniPlugins, setting::CNI_DOWNLOAD_URL, setting::CNI_BINARY_CHECKSUM),
    (Component::Etcd, setting::ETCD_DOWNLOAD_URL, setting::ETCD_BINARY_CHECKSUM),
    (Component::Helm, setting::HELM_DOWNLOAD_URL, setting::HELM_ARCHIVE_CHECKSUM),
];

/// Kubespray's, each with the name that its release has among our pins.
const DIGEST_TABLES: [(&str, &Setting); 9] = [
    ("kubeadm", setting::KUBEADM_CHECKSUMS),
    ("kubelet", setting::KUBELET_CHECKSUMS),
    ("kubectl", setting::KUBECTL_CHECKSUMS),
    ("containerd", setting::CONTAINERD_ARCHIVE_CHECKSUMS),
    ("containerd-static", setting::CONTAINERD_STATIC_ARCHIVE_CHECKSUMS),
    ("runc", setting::RUNC_CHECKSUMS),
    ("cni-plugins", setting::CNI_BINARY_CHECKSUMS),
    ("etcd", setting::ETCD_BINARY_CHECKSUMS),
    ("helm", setting::HELM_ARCHIVE_CHECKSUMS),
];

const MANIFESTS: &Setting = setting::KEELWRIGHT_MANIFEST_CHECKSUMS;
const ADDONS: Kind = Kind::Choice(&[
    "calico",
    "flannel",
    "cilium",
    "metallb",
    "kube-vip-cloud-provider",
    "metrics-server",
    "cert-manager",
    "local-path-provisioner",
    "gateway-api",
]);

/// A fault in the source of what is `unneeded` stops nothing.
pub fn read(r: &mut Reader, unneeded: &[Component]) -> Supply {
    let kube_image_repo = r.text(setting::KUBE_IMAGE_REPO);
    let no_proxy = r.list(setting::NO_PROXY);
    let mut supply = Supply {
        dl_k8s_io_url: sources::file_site(r, setting::DL_K8S_IO_URL),
        github_url: sources::file_site(r, setting::GITHUB_URL),
        github_raw_url: sources::file_site(r, setting::KEELWRIGHT_GITHUB_RAW_URL),
        helm_url: sources::file_site(r, setting::GET_HELM_URL),
        is_shared: r.flag(setting::KEELWRIGHT_SHARE_DOWNLOADS),
        cilium_charts_url: sources::file_site(r, setting::KEELWRIGHT_CILIUM_CHARTS_URL),
        authorities: sources::authorities(r),
        bundle: sources::local_path(r, setting::KEELWRIGHT_BUNDLE),
        verify_image: r
            .opt(setting::KEELWRIGHT_VERIFY_IMAGE)
            .unwrap_or_else(|| Supply::default_verify_image(&kube_image_repo)),
        kube_image_repo,
        docker_image_repo: r.text(setting::DOCKER_IMAGE_REPO),
        quay_image_repo: r.text(setting::QUAY_IMAGE_REPO),
        github_image_repo: r.text(setting::GITHUB_IMAGE_REPO),
        proxy: Proxy {
            http: sources::proxy(r, setting::HTTP_PROXY),
            https: sources::proxy(r, setting::HTTPS_PROXY),
            no_proxy: (!no_proxy.is_empty()).then(|| words(r, setting::NO_PROXY, no_proxy).join(",")),
            additional_no_proxy: {
                let listed = r.list(setting::ADDITIONAL_NO_PROXY);
                words(r, setting::ADDITIONAL_NO_PROXY, listed)
            },
        },
        ..Supply::default()
    };
    for (component, url, digest) in DOWNLOADS {
        let (keyed, before) = (|(arch, text): (Arch, String)| ((component, arch), text), r.findings.len());
        supply.urls.extend(r.per_arch(url).into_iter().map(keyed));
        supply.digests.extend(r.per_arch(digest).into_iter().map(keyed));
        if unneeded.contains(&component) {
            r.findings.truncate(before);
        }
    }
    for (release, table) in DIGEST_TABLES {
        let rows = digest_table(r, table).into_iter();
        supply.digest_tables.extend(rows.map(|(arch, version, digest)| ((release, arch, version), digest)));
    }
    for (addon, digest) in r.map(MANIFESTS) {
        let digest = r.part(MANIFESTS, Kind::Digest, &scalar(&digest).unwrap_or_default());
        supply.manifest_digests.extend(r.part(MANIFESTS, ADDONS, &addon).zip(digest));
    }
    supply
}

/// Architectures that we do not support are passed over, and so is the 0 by which Kubespray marks a missing build.
fn digest_table(r: &mut Reader, table: &'static Setting) -> Vec<(Arch, Version, String)> {
    let (by_arch, mut rows) = (r.map(table), Vec::new());
    if by_arch.values().any(|versions| !versions.is_object() && !versions.is_null()) {
        let fix = "nest it as Kubespray does: `amd64`, and under that each version with its digest";
        r.invalid(table, "is not a map of architectures", fix);
    }
    for arch in Arch::ALL {
        for (version, digest) in by_arch.get(arch.name()).and_then(Value::as_object).into_iter().flatten() {
            let digest = scalar(digest).filter(|digest| digest != "0");
            let digest = digest.and_then(|digest| r.part(table, Kind::Digest, &digest));
            let version = r.part(table, Kind::Version, version).and_then(|version| version.parse().ok());
            rows.extend(version.zip(digest).map(|(version, digest)| (arch, version, digest)));
        }
    }
    rows
}

fn words(r: &mut Reader, setting: &'static Setting, items: Vec<String>) -> Vec<String> {
    items.iter().filter_map(|item| r.part(setting, Kind::Word, item)).collect()
}

pub fn runtime(r: &mut Reader) -> Runtime {
    r.get(setting::CONTAINER_MANAGER);
    let mut registries = registries(r);
    for (setting, insecure) in
        [(setting::CONTAINERD_REGISTRIES, false), (setting::CONTAINERD_INSECURE_REGISTRIES, true)]
    {
        for (prefix, urls) in r.map(setting) {
            let mirrors = many(&urls).iter().filter_map(|url| mirror(r, setting, url, insecure)).collect();
            let prefix = prefix_of(r, setting, &prefix);
            registries.extend(prefix.map(|prefix| Registry { prefix, server: None, mirrors }));
        }
    }
    sources::add_registry_mirror(r, &mut registries);
    let mut logins = logins(r);
    for mirror in registries.iter_mut().flat_map(|registry| &mut registry.mirrors) {
        let login = take_login(&mut mirror.url);
        logins.extend(login.filter(|login| logins.iter().all(|known| known.registry != login.registry)));
    }
    Runtime {
        containerd: r.version(setting::CONTAINERD_VERSION),
        runc: r.version(setting::RUNC_VERSION),
        cni_plugins: r.version(setting::CNI_VERSION),
        storage_dir: r.text(setting::CONTAINERD_STORAGE_DIR),
        registries,
        logins,
        extra_args: r.map(setting::CONTAINERD_EXTRA_RUNTIME_ARGS),
        limits: Limits {
            pod_open_files: r.value(setting::CONTAINERD_BASE_RUNTIME_SPEC_RLIMIT_NOFILE),
            open_files: limit(r, setting::CONTAINERD_LIMIT_OPEN_FILE_NUM),
            processes: limit(r, setting::CONTAINERD_LIMIT_PROC_NUM),
            core_size: limit(r, setting::CONTAINERD_LIMIT_CORE),
            locked_memory: limit(r, setting::CONTAINERD_LIMIT_MEM_LOCK),
        },
    }
}

/// `None` for `infinity`. A size may end in K, M or G, as in a systemd unit.
fn limit(r: &mut Reader, setting: &'static Setting) -> Option<u64> {
    let text = r.text(setting);
    let units = [("", 1), ("K", 1 << 10), ("M", 1 << 20), ("G", 1 << 30)];
    let number = units
        .iter()
        .find_map(|(unit, size)| text.strip_suffix(unit)?.parse::<u64>().ok()?.checked_mul(*size));
    if number.is_none() && text != "infinity" {
        r.invalid(setting, format!("is {text}, which is no limit"), "give a number, or `infinity`");
    }
    number
}

/// containerd ignores a login in a mirror's URL.
fn take_login(text: &mut String) -> Option<RegistryLogin> {
    let (username, password) = crate::secret::login_in(&url::Url::parse(text).ok()?)?;
    let (scheme, rest) = text.split_once("://")?;
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let registry = authority.rsplit('@').next()?.to_owned();
    *text = format!("{scheme}://{registry}{path}");
    Some(RegistryLogin { registry, username, password })
}

#[derive(Deserialize)]
struct RegistryItem {
    prefix: String,
    server: Option<String>,
    #[serde(default)]
    mirrors: Vec<MirrorItem>,
}

#[derive(Deserialize)]
struct MirrorItem {
    host: String,
    capabilities: Option<Value>,
    skip_verify: Option<Value>,
    override_path: Option<Value>,
    ca: Option<Value>,
    client: Option<Vec<(String, String)>>,
    header: Option<IndexMap<String, Value>>,
}

fn registries(r: &mut Reader) -> Vec<Registry> {
    let mut registries = Vec::new();
    for item in r.shaped::<Vec<RegistryItem>>(MIRRORS).unwrap_or_default() {
        let mirrors = item.mirrors.into_iter().filter_map(|given| full_mirror(r, given)).collect();
        let server = item.server.and_then(|server| r.part(MIRRORS, Kind::Url, &server));
        registries.extend(prefix_of(r, MIRRORS, &item.prefix).map(|prefix| Registry {
            prefix,
            server,
            mirrors,
        }));
    }
    registries
}

/// The prefix becomes the name of a folder on each node.
fn prefix_of(r: &mut Reader, setting: &'static Setting, prefix: &str) -> Option<String> {
    let plain = prefix.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && prefix.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c));
    if !plain {
        let fix = "give only the registry's host and port, such as `docker.io`";
        r.invalid(setting, format!("has the prefix {prefix:?}, which is no registry"), fix);
    }
    plain.then(|| prefix.to_owned())
}

fn mirror(r: &mut Reader, setting: &'static Setting, host: &str, skip_verify: bool) -> Option<Mirror> {
    let url = if host.contains("://") { host.to_owned() } else { format!("https://{host}") };
    let capabilities = vec!["pull".to_owned(), "resolve".to_owned()];
    Some(Mirror { url: r.part(setting, Kind::Url, &url)?, capabilities, skip_verify, ..Mirror::default() })
}

fn full_mirror(r: &mut Reader, given: MirrorItem) -> Option<Mirror> {
    let on =
        |value: &Option<Value>| value.as_ref().and_then(scalar).and_then(|text| truth(&text)) == Some(true);
    let mut mirror = mirror(r, MIRRORS, &given.host, on(&given.skip_verify))?;
    mirror.override_path = on(&given.override_path);
    if let Some(capabilities) = &given.capabilities {
        let kind = Kind::Choice(&["pull", "resolve", "push", "referrers"]);
        mirror.capabilities =
            many(capabilities).iter().filter_map(|word| r.part(MIRRORS, kind, word)).collect();
    }
    mirror.ca =
        given.ca.iter().flat_map(many).filter_map(|path| r.part(MIRRORS, Kind::Path, &path)).collect();
    for (certificate, key) in given.client.unwrap_or_default() {
        let key = if key.is_empty() { Some(key) } else { r.part(MIRRORS, Kind::Path, &key) };
        mirror.client.extend(r.part(MIRRORS, Kind::Path, &certificate).zip(key));
    }
    for (name, values) in given.header.unwrap_or_default() {
        let name = r.part(MIRRORS, Kind::Word, &name)?;
        for value in many(&values) {
            match one_line(&value) {
                Ok(_) => mirror.headers.push((name.clone(), Secret::new(value))),
                Err(fault) => {
                    r.refuse(
                        MIRRORS,
                        fault.id,
                        format!("has a header that {}", fault.why),
                        "keep it to one line",
                    );
                }
            }
        }
    }
    Some(mirror)
}

/// One value or a list of them.
fn many(value: &Value) -> Vec<String> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter_map(scalar).collect()
}

fn logins(r: &mut Reader) -> Vec<RegistryLogin> {
    #[derive(Deserialize)]
    struct Item {
        registry: String,
        username: Option<Value>,
        password: Option<Value>,
        auth: Option<String>,
    }
    let mut logins = Vec::new();
    for item in r.shaped::<Vec<Item>>(LOGINS).unwrap_or_default() {
        let given = item.username.as_ref().and_then(scalar).zip(item.password.as_ref().and_then(scalar));
        let pair = given.or_else(|| decode(&Secret::new(item.auth?)));
        let host =
            item.registry.trim_start_matches("https://").trim_start_matches("http://").trim_end_matches('/');
        // containerd looks a login up by the host that it dials, which for Docker Hub is none of its usual names.
        let host = match host.trim_end_matches("/v1") {
            "docker.io" | "index.docker.io" => "registry-1.docker.io",
            _ => host,
        };
        match (prefix_of(r, LOGINS, host), pair) {
            (Some(registry), Some((username, password))) => {
                logins.push(RegistryLogin { registry, username, password: Secret::new(password) });
            }
            (Some(registry), None) => {
                r.invalid(LOGINS, format!("has no login for {registry}"), "give `username` and `password`");
            }
            (None, _) => {}
        }
    }
    logins
}

fn decode(auth: &Secret) -> Option<(String, String)> {
    let text =
        String::from_utf8(base64::engine::general_purpose::STANDARD.decode(auth.expose()).ok()?).ok()?;
    text.split_once(':').map(|(user, password)| (user.to_owned(), password.to_owned()))
}
