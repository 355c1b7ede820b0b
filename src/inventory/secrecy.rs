//! Which values of a file that is encrypted as a whole are secrets.
//!
//! Such files hold ordinary settings too, and masking `calico` or an address wherever it appears would shred
//! every message. So a value is a secret unless both its name and its shape show that it is not.

use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::Value;

/// A name with one of these anywhere in it is a secret's, and so is everything below it.
const SECRET_PARTS: [&str; 8] =
    ["pass", "pwd", "secret", "token", "credential", "apikey", "community", "bearer"];
/// These are too short to look for inside other words.
const SECRET_WORDS: [&str; 9] =
    ["key", "auth", "authorization", "pw", "pin", "psk", "salt", "hash", "header"];

/// The last word of a name that says what a thing is called, where it is, or which kind it is.
const ORDINARY_ENDINGS: &str = "\
    address addresses algorithm arch backend capabilities chart cidr cidrs cni connection cri datastore dir domain \
    firewall fqdn gates host hostname hosts interface ip labels loadbalancer manager method mode name namespace os \
    plugin plugins port prefix protocol range registry repo repository scheduler server servers subnet tag taints target \
    type user username version waive";

/// Names that the words above would misjudge.
const ORDINARY_NAMES: [&str; 5] = [
    "ansible_ssh_private_key_file",
    "ansible_private_key_file",
    "supplementary_addresses_in_ssl_keys",
    "no_proxy",
    "additional_no_proxy",
];

/// No name or address has this many letters and digits in a row, and most generated secrets do.
const LONGEST_RUN: usize = 20;
/// Numbers up to this are ports, counts and sizes, unless their name says otherwise.
const SMALL_NUMBER: f64 = 65_535.0;

fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty())
}

pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    !ORDINARY_NAMES.contains(&name.as_str())
        && (SECRET_PARTS.iter().any(|part| name.contains(part))
            || words(&name).any(|word| SECRET_WORDS.contains(&word)))
}

fn is_ordinary_name(name: &str) -> bool {
    let last = words(name).last().unwrap_or_default();
    ORDINARY_NAMES.contains(&name) || ORDINARY_ENDINGS.split(' ').any(|word| word.eq_ignore_ascii_case(last))
}

fn is_switch(text: &str) -> bool {
    ["", "true", "false", "yes", "no", "on", "off"].iter().any(|word| word.eq_ignore_ascii_case(text))
}

fn is_address_or_small(text: &str) -> bool {
    text.parse::<IpAddr>().is_ok()
        || text.parse::<IpNet>().is_ok()
        || text.parse::<f64>().is_ok_and(|number| number.abs() <= SMALL_NUMBER)
}

/// Leaves out `@`, `?` and spaces, with which a URL or a command line would carry a login.
fn is_plain(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:~,=*".contains(c))
        && text.split(|c: char| !c.is_ascii_alphanumeric()).all(|run| run.len() < LONGEST_RUN)
        && text.split_once('=').is_none_or(|(key, _)| !is_secret_name(key))
}

/// Visits each text and number in a variable's value, saying whether it is a secret.
pub fn judge(name: &str, value: &Value, visit: &mut impl FnMut(&str, bool)) {
    walk(name, false, value, visit);
}

fn walk(name: &str, inside_secret: bool, value: &Value, visit: &mut impl FnMut(&str, bool)) {
    let named_secret = inside_secret || is_secret_name(name);
    let mut scalar = |text: &str| {
        let looks_ordinary = is_address_or_small(text) || is_ordinary_name(name) && is_plain(text);
        visit(text, !is_switch(text) && (named_secret || !looks_ordinary));
    };
    match value {
        Value::Null | Value::Bool(_) => {}
        Value::Number(number) => scalar(&number.to_string()),
        Value::String(text) => scalar(text.trim()),
        Value::Array(items) => items.iter().for_each(|item| walk(name, named_secret, item, visit)),
        Value::Object(map) => {
            for (key, item) in map {
                // The keys of a map of labels are the user's own, and say nothing of their values.
                let inner = if name == "node_labels" && !is_secret_name(key) { name } else { key };
                walk(inner, named_secret, item, visit);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secrets(yaml: &str) -> Vec<String> {
        let mut found = Vec::new();
        for (name, value) in serde_yaml::from_str::<serde_json::Map<String, Value>>(yaml).unwrap() {
            judge(&name, &value, &mut |text, secret| found.extend(secret.then(|| text.to_owned())));
        }
        found
    }

    #[test]
    fn names_addresses_and_switches_are_no_secrets() {
        let found = secrets(
            "{kube_network_plugin: calico, vault_ansible_user: deploy, kube_version: v1.33.4, x: 192.0.2.7,
              y: 10.1.0.0/16, kube_encrypt_secret_data: 'true', kubelet_max_pods: 110,
              ansible_ssh_private_key_file: ~/.ssh/id_ed25519, node_labels: {zone: east},
              node_taints: ['gpu=yes:NoSchedule'], loadbalancer_apiserver: {address: lb.example.com, port: 443}}",
        );
        assert_eq!(found, [""; 0]);
    }

    #[test]
    fn anything_else_is_one() {
        for (yaml, secret) in [
            ("ansible_password: calico", "calico"),
            ("db_pass: 192.0.2.7", "192.0.2.7"),
            ("door_pin: 4711", "4711"),
            ("anything: 19700101", "19700101"),
            ("anything: sloe", "sloe"),
            ("secret_name: sloe", "sloe"),
            ("passwords: {user: sloe}", "sloe"),
            ("logins: [{user: ops, Password: sloe}]", "sloe"),
            ("proxy_host: 'bob:sloe@proxy'", "bob:sloe@proxy"),
            ("hook_host: example.com/0a1b2c3d4e5f6a7b8c9d0e1f", "example.com/0a1b2c3d4e5f6a7b8c9d0e1f"),
            ("node_labels: [join-token=sloe]", "join-token=sloe"),
            ("kube_kubeadm_apiserver_extra_args: {oidc-client-id: sloe}", "sloe"),
        ] {
            assert_eq!(secrets(yaml), [secret], "{yaml}");
        }
    }
}
