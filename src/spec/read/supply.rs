//! Reads the runtime, its registries, and where downloads come from.

use base64::Engine;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

use super::Reader;
use crate::secret::Secret;
use crate::spec::kind::{one_line, scalar, truth};
use crate::spec::{Arch, Component, Kind, Mirror, Proxy, Registry, RegistryLogin, Runtime, Supply};

const MIRRORS: &str = "containerd_registries_mirrors";
const LOGINS: &str = "containerd_registry_auth";

const DOWNLOADS: [(Component, &str, &str); 7] = [
    (Component::Kubeadm, "kubeadm_download_url", "kubeadm_binary_checksum"),
    (Component::Kubelet, "kubelet_download_url", "kubelet_binary_checksum"),
    (Component::Kubectl, "kubectl_download_url", "kubectl_binary_checksum"),
    (Component::Containerd, "containerd_download_url", "containerd_archive_checksum"),
    (Component::Runc, "runc_download_url", "runc_binary_checksum"),
    (Component::CniPlugins, "cni_download_url", "cni_binary_checksum"),
    (Component::Etcd, "etcd_download_url", "etcd_binary_checksum"),
];

const MANIFESTS: &str = "keelwright_manifest_checksums";
const ADDONS: Kind = Kind::Choice(&["calico", "flannel", "metallb", "kube-vip-cloud-provider"]);

pub fn read(r: &mut Reader, etcd_is_downloaded: bool) -> Supply {
    let kube_image_repo = r.text("kube_image_repo");
    let no_proxy = r.list("no_proxy");
    let mut supply = Supply {
        dl_k8s_io_url: r.text("dl_k8s_io_url"),
        github_url: r.text("github_url"),
        github_raw_url: r.text("keelwright_github_raw_url"),
        verify_image: r
            .opt("keelwright_verify_image")
            .unwrap_or_else(|| format!("{kube_image_repo}/e2e-test-images/busybox:1.36.1-1")),
        kube_image_repo,
        docker_image_repo: r.text("docker_image_repo"),
        quay_image_repo: r.text("quay_image_repo"),
        github_image_repo: r.text("github_image_repo"),
        proxy: Proxy {
            http: r.opt("http_proxy"),
            https: r.opt("https_proxy"),
            no_proxy: (!no_proxy.is_empty()).then(|| words(r, "no_proxy", no_proxy).join(",")),
            additional_no_proxy: {
                let listed = r.list("additional_no_proxy");
                words(r, "additional_no_proxy", listed)
            },
        },
        ..Supply::default()
    };
    for (component, url, digest) in DOWNLOADS {
        if component != Component::Etcd || etcd_is_downloaded {
            let keyed = |(arch, text): (Arch, String)| ((component, arch), text);
            supply.urls.extend(r.per_arch(url).into_iter().map(keyed));
            supply.digests.extend(r.per_arch(digest).into_iter().map(keyed));
        }
    }
    for (addon, digest) in r.map(MANIFESTS) {
        let digest = r.part(MANIFESTS, Kind::Digest, &scalar(&digest).unwrap_or_default());
        supply.manifest_digests.extend(r.part(MANIFESTS, ADDONS, &addon).zip(digest));
    }
    supply
}

fn words(r: &mut Reader, setting: &'static str, items: Vec<String>) -> Vec<String> {
    items.iter().filter_map(|item| r.part(setting, Kind::Word, item)).collect()
}

pub fn runtime(r: &mut Reader) -> Runtime {
    r.get("container_manager");
    let mut registries = registries(r);
    for (setting, insecure) in [("containerd_registries", false), ("containerd_insecure_registries", true)] {
        for (prefix, urls) in r.map(setting) {
            let mirrors = many(&urls).iter().filter_map(|url| mirror(r, setting, url, insecure)).collect();
            let prefix = prefix_of(r, setting, &prefix);
            registries.extend(prefix.map(|prefix| Registry { prefix, server: None, mirrors }));
        }
    }
    let mut logins = logins(r);
    for mirror in registries.iter_mut().flat_map(|registry| &mut registry.mirrors) {
        let login = take_login(&mut mirror.url);
        logins.extend(login.filter(|login| logins.iter().all(|known| known.registry != login.registry)));
    }
    Runtime {
        containerd: r.version("containerd_version"),
        runc: r.version("runc_version"),
        cni_plugins: r.version("cni_version"),
        storage_dir: r.text("containerd_storage_dir"),
        registries,
        logins,
        extra_args: r.map("containerd_extra_runtime_args"),
    }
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
fn prefix_of(r: &mut Reader, setting: &'static str, prefix: &str) -> Option<String> {
    let plain = prefix.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && prefix.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c));
    if !plain {
        let fix = "give only the registry's host and port, such as `docker.io`";
        r.invalid(setting, format!("has the prefix {prefix:?}, which is no registry"), fix);
    }
    plain.then(|| prefix.to_owned())
}

fn mirror(r: &mut Reader, setting: &'static str, host: &str, skip_verify: bool) -> Option<Mirror> {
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
