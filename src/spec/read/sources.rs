//! Reads the short way to name a mirror, a proxy's login and a CA. The longer settings outrank it.

use std::path::PathBuf;

use url::Url;

use super::Reader;
use crate::secret::Secret;
use crate::spec::{Mirror, Registry, Setting, local_file, setting};

/// Every registry that an image of ours comes from.
const UPSTREAM_REGISTRIES: [&str; 4] = ["registry.k8s.io", "docker.io", "quay.io", "ghcr.io"];

const MIRROR_LOGIN: [&Setting; 2] = [setting::KEELWRIGHT_MIRROR_USER, setting::KEELWRIGHT_MIRROR_PASSWORD];
const PROXY_LOGIN: [&Setting; 2] = [setting::KEELWRIGHT_PROXY_USER, setting::KEELWRIGHT_PROXY_PASSWORD];

/// The URL in `row`, with the login unless it has one.
fn with_login(
    r: &mut Reader,
    row: &'static Setting,
    [user, password]: [&'static Setting; 2],
) -> Option<String> {
    let text: String = r.opt(row)?;
    let (user, password) = (r.opt::<String>(user), r.secret(password));
    let (Some(user), true) = (user, Url::parse(&text).ok()?.username().is_empty()) else { return Some(text) };
    let escaped = |text: &str| {
        url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
    };
    let password = Secret::new(escaped(password.as_ref().map_or("", Secret::expose)));
    Some(text.replacen("://", &format!("://{}:{}@", escaped(&user), password.expose()), 1))
}

pub fn proxy(r: &mut Reader, row: &'static Setting) -> Option<String> {
    with_login(r, row, PROXY_LOGIN)
}

/// A file mirror has a directory for each upstream site, as in Kubespray's offline layout.
pub fn file_site(r: &mut Reader, row: &'static Setting) -> String {
    match (r.opt(row), with_login(r, setting::KEELWRIGHT_FILE_MIRROR, MIRROR_LOGIN)) {
        (Some(own), _) => own,
        (None, Some(mirror)) => row.default.replacen("https:/", &mirror, 1),
        (None, None) => row.default.to_owned(),
    }
}

pub fn add_registry_mirror(r: &mut Reader, registries: &mut Vec<Registry>) {
    let Some(url) = with_login(r, setting::KEELWRIGHT_REGISTRY_MIRROR, MIRROR_LOGIN) else { return };
    let mirror = Mirror {
        // A project of Harbor's or Artifactory's comes after the API's own prefix.
        override_path: url.contains("/v2/"),
        capabilities: vec!["pull".to_owned(), "resolve".to_owned()],
        url,
        ..Mirror::default()
    };
    for prefix in UPSTREAM_REGISTRIES {
        if registries.iter().all(|registry| registry.prefix != prefix) {
            registries.push(Registry {
                prefix: prefix.to_owned(),
                server: None,
                mirrors: vec![mirror.clone()],
            });
        }
    }
}

/// A relative path begins beside the inventory, so that the two can be moved together.
pub fn local_path(r: &mut Reader, row: &'static Setting) -> Option<PathBuf> {
    r.opt::<String>(row).map(|path| local_file::locate(&path, r.inventory.dir()))
}

pub fn authorities(r: &mut Reader) -> Option<String> {
    const ROW: &Setting = setting::KEELWRIGHT_CA_FILE;
    let path = local_path(r, ROW)?;
    let refuse = |why: String| {
        let fix = "name the CA's certificate on this machine, as PEM or DER";
        r.refuse(ROW, "ca-file-invalid", format!("names {}, which {why}", path.display()), fix);
    };
    local_file::certificates(&path).map_err(refuse).ok()
}

#[cfg(test)]
mod tests {
    use crate::spec::fixture_with;

    const MIRROR: &str = "keelwright_file_mirror: https://m.example/files/\n\
        keelwright_registry_mirror: https://m.example:5443/v2/hub\n\
        keelwright_mirror_user: CORP\\ops\nkeelwright_mirror_password: 'p@ss w/%41:+'\n";

    #[test]
    fn one_mirror_and_login_stand_for_every_site_that_has_no_setting_of_its_own() {
        let own = "github_url: https://hub.example\ncontainerd_registries: {quay.io: q.example}";
        let spec = fixture_with(1, 0, &format!("{MIRROR}{own}"));
        let url = url::Url::parse(&spec.supply.dl_k8s_io_url).unwrap();
        let (user, password) = crate::secret::login_in(&url).unwrap();
        assert_eq!(
            (url.path(), &*user, password.expose()),
            ("/files/dl.k8s.io", "CORP\\ops", "p@ss w/%41:+")
        );
        assert_eq!(spec.supply.github_url, "https://hub.example");

        let mirrors = spec
            .runtime
            .registries
            .iter()
            .map(|it| (&*it.prefix, &*it.mirrors[0].url, it.mirrors[0].override_path));
        let ours = |prefix| (prefix, "https://m.example:5443/v2/hub", true);
        assert_eq!(
            mirrors.collect::<Vec<_>>(),
            [
                ("quay.io", "https://q.example", false),
                ours("registry.k8s.io"),
                ours("docker.io"),
                ours("ghcr.io")
            ]
        );
        let [login] = &spec.runtime.logins[..] else { panic!() };
        assert_eq!((&*login.registry, login.password.expose()), ("m.example:5443", "p@ss w/%41:+"));
    }

    #[test]
    fn a_login_in_the_proxys_url_is_kept() {
        let vars = "http_proxy: http://own:word@p:1\nhttps_proxy: http://p:2\nkeelwright_proxy_user: u\nkeelwright_proxy_password: a@b";
        let proxy = fixture_with(1, 0, vars).supply.proxy;
        assert_eq!(
            (proxy.http.unwrap(), proxy.https.unwrap()),
            ("http://own:word@p:1".into(), "http://u:a%40b@p:2".into())
        );
    }
}
