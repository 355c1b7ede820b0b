//! A site whose hosts reach everything through a proxy, and whose registry has a login and a private CA.
//!
//! Only the proxy's host knows the name `OUTSIDE`, so whatever goes around the proxy fails.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

use crate::support::{Lab, wait_for};

pub const PROXY_HOST: &str = "spare1";
pub const PROXY_PASSWORD: &str = "damson-52-proxy";
pub const FILES_PASSWORD: &str = "loquat-19-files";
pub const REGISTRY: &str = "outside.test:5443";
/// Sends its clients to `REGISTRY` for a token, so it checks a login as Docker Hub or Harbor would.
pub const TOKEN_REGISTRY: &str = "outside.test:5444";
pub const CA_FILE: &str = "/etc/site-ca.pem";
/// User, password, and its bcrypt hash. The second is for a mirror's URL.
pub const LOGINS: [(&str, &str, &str); 2] = [
    (
        "puller",
        r#"quince-"$(touch /owned)`id`\: #x"#,
        "$2b$04$abcdefghijklmnopqrstuuE9Lsy8go3iQD8aE1Kd5JAs/sm61sI2G",
    ),
    ("in-url", "medlar/81", "$2b$04$abcdefghijklmnopqrstuu1nvlGw4cKbWhwPrlSrQ7FMRmQqcEkqC"),
];

const OUTSIDE: &str = "outside.test";
const JUMP: &str = "10.77.0.1";

pub fn build(lab: &Lab, nodes: &[&str]) {
    // From here on, the open registry must see no request.
    lab.write("../log/registry", "");
    start_proxy(lab);
    let authority = start_registries(lab);
    let files = format!("fetcher:{FILES_PASSWORD}@{OUTSIDE}:8080");
    lab.write("group_vars/all.yml", &lab.read("group_vars/all.yml").replace(&format!("{JUMP}:8080"), &files));
    set_proxy(lab, PROXY_PASSWORD);
    set_mirror(lab, json!({"host": format!("https://{REGISTRY}"), "ca": CA_FILE}));
    set_login(lab, REGISTRY, LOGINS[0].1);
    for node in nodes {
        lab.on(node, &format!("sed -i s/{JUMP}/{OUTSIDE}/ /etc/apt/sources.list; ! getent hosts {OUTSIDE}"));
        lab.run_on(node, &["bash", "-ec", r#"printf %s "$0" >"$1""#, &authority, CA_FILE]).assert_success();
    }
}

pub fn set_proxy(lab: &Lab, password: &str) {
    for name in ["http_proxy", "https_proxy"] {
        lab.set_variable(name, format!("http://surfer:{password}@{}:3128", lab.address(PROXY_HOST)));
    }
}

pub fn set_mirror(lab: &Lab, mirror: Value) {
    let entry = |prefix| json!({"prefix": prefix, "mirrors": [mirror]});
    lab.set_variable("containerd_registries_mirrors", json!(["registry.k8s.io", "docker.io"].map(entry)));
}

pub fn set_login(lab: &Lab, registry: &str, password: &str) {
    let login = json!({"registry": registry, "username": LOGINS[0].0, "password": password});
    lab.set_variable("containerd_registry_auth", json!([login]));
}

pub fn proxy_log(lab: &Lab) -> String {
    lab.on(PROXY_HOST, "cat /var/log/tinyproxy/tinyproxy.log")
}

fn start_proxy(lab: &Lab) {
    lab.install_packages(PROXY_HOST, "tinyproxy");
    let settings = [
        "User tinyproxy",
        "Group tinyproxy",
        "Port 3128",
        "Timeout 600",
        "LogLevel Connect",
        r#"LogFile "/var/log/tinyproxy/tinyproxy.log""#,
        r#"PidFile "/run/tinyproxy/tinyproxy.pid""#,
        &format!("BasicAuth surfer {PROXY_PASSWORD}"),
    ];
    let write = r#"printf '%s\n' "$@" >/etc/tinyproxy/tinyproxy.conf"#;
    lab.run_on(PROXY_HOST, &[&["bash", "-ec", write, "-"], &settings[..]].concat()).assert_success();
    lab.on(PROXY_HOST, &format!("echo {JUMP} {OUTSIDE} >>/etc/hosts; systemctl restart tinyproxy"));
    wait_for("the proxy", 20, || lab.try_on(PROXY_HOST, "ss -Hltn | grep :3128").result());
}

/// They serve the lab's own images. Gives the CA's certificate.
pub fn start_registries(lab: &Lab) -> String {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "The site's CA");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new([OUTSIDE.into()]).unwrap().signed_by(&key, &authority).unwrap();
    lab.write("../jump/site.crt", &certificate.pem());
    lab.write("../jump/site.key", &key.serialize_pem());
    lab.write("../jump/htpasswd", &LOGINS.map(|(user, _, hash)| format!("{user}:{hash}\n")).concat());

    let issuer = format!("https://{REGISTRY}/v2/");
    let by_token =
        json!({"realm": issuer, "service": "site", "issuer": "site", "rootcertbundle": "site.crt"});
    for (port, auth) in [
        (5443, json!({"htpasswd": {"realm": "site", "path": "htpasswd"}})),
        (5444, json!({"token": by_token})),
    ] {
        let mut settings: Value = serde_yaml::from_str(&lab.read("../jump/registry.yaml")).unwrap();
        settings["http"]["addr"] = format!("{JUMP}:{port}").into();
        settings["http"]["tls"] = json!({"certificate": "site.crt", "key": "site.key"});
        settings["auth"] = auth;
        lab.write(&format!("../jump/{port}.yaml"), &serde_yaml::to_string(&settings).unwrap());
        lab.jump(&format!(
            "cd ../jump; setsid --fork docker-registry serve {port}.yaml &>../log/registry-{port}"
        ));
        wait_for("the registry", 20, || lab.try_jump(&format!("ss -Hltn | grep :{port}")).result());
    }
    authority.pem()
}
