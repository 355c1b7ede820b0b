//! Nothing is silently ignored: each variable is honoured, harmless, unsupported, a slip, or unknown.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::Files;
use crate::edit::{Edit, Scope};
use crate::finding::{Finding, Severity};
use crate::hash::{HashMap, HashSet};
use crate::inventory::{Definition, Inventory, mask};
use crate::spec::foreign::{self, Unsupported};
use crate::spec::{self, Arch, ServiceLb, Setting, names, setting};

const BALANCER: &str = "loadbalancer_apiserver";

/// Names that people write for a setting, too far from it to be found as a slip.
const MISTAKEN: [(&str, &Setting); 15] = [
    ("calico_ip_autodetection_method", setting::CALICO_IP_AUTO_METHOD),
    ("ansible_ssh_private_key", setting::ANSIBLE_SSH_PRIVATE_KEY_FILE),
    ("ansible_ssh_key_file", setting::ANSIBLE_SSH_PRIVATE_KEY_FILE),
    ("ansible_pass", setting::ANSIBLE_PASSWORD),
    ("kube_service_subnet", setting::KUBE_SERVICE_ADDRESSES),
    ("k8s_version", setting::KUBE_VERSION),
    ("cni_plugin", setting::KUBE_NETWORK_PLUGIN),
    ("container_runtime", setting::CONTAINER_MANAGER),
    ("etcd_member", setting::ETCD_MEMBER_NAME),
    ("pod_cidr", setting::KUBE_PODS_SUBNET),
    ("pod_network_cidr", setting::KUBE_PODS_SUBNET),
    ("pod_subnet", setting::KUBE_PODS_SUBNET),
    ("service_cidr", setting::KUBE_SERVICE_ADDRESSES),
    ("service_network_cidr", setting::KUBE_SERVICE_ADDRESSES),
    ("service_subnet", setting::KUBE_SERVICE_ADDRESSES),
];

/// An unknown name that begins like this was meant for the cluster, and not for the user's own playbooks.
const FAMILIES: [&str; 12] = [
    "kube",
    "keelwright_",
    "etcd_",
    "apiserver_",
    "audit_",
    "containerd_",
    "coredns_",
    "dns_",
    "loadbalancer_",
    "calico_",
    "flannel_",
    "metallb_",
];

pub fn check(files: &mut Files) {
    if files.spec.hosts.is_empty() {
        return;
    }
    let inventory = spec::with_defaults(files.inventory, &files.spec.version, Arch::default());
    let hosts = inventory.host_set(files.spec.hosts.iter().map(|host| &host.name));
    let switches = foreign::UNSUPPORTED.iter().filter(|row| inventory.is_defined(row.name));
    for row in switches.filter(|row| row.plugin.is_none_or(|plugin| in_use(files.spec, plugin))) {
        // Waiving one of these must not waive the next that somebody switches on.
        if files.spec.waived.contains(&format!("setting-unsupported:{}", row.name)) {
            continue;
        }
        let mut values =
            inventory.var_across(&hosts, row.name).into_iter().filter_map(|reading| reading.value);
        let found = values.find_map(|value| match value {
            Ok(located) if is_whole_pod_range(files.spec, row, &located.value) => None,
            Ok(located) => row.is_asked_by(&located.value).then(|| unsupported(files, row).at(located.place)),
            Err(unevaluated) => row.is_error.then_some(unevaluated),
        });
        files.findings.extend(found);
    }
    dns_address(files, &inventory);
    unknown(files);
    unknown_keys(files, &inventory);
}

/// Kubespray's samples derive this from the service range, which asks for nothing. An address written out does.
fn dns_address(files: &mut Files, inventory: &Inventory) {
    const NAME: &str = "skydns_server";
    let spec = files.spec;
    let given = spec.control_planes().next().and_then(|host| inventory.var(&host.name, NAME)?.ok());
    let Some(given) = given.filter(|given| !given.is_templated()) else { return };
    let asked = given.text().and_then(|text| text.trim().parse::<IpAddr>().ok());
    let Some((asked, used)) = asked.zip(spec.network.services.hosts().nth(9)) else { return };
    if asked != used && !spec.waived.contains(&format!("setting-unsupported:{NAME}")) {
        let message = format!("{NAME} is not supported: a new cluster's DNS is at {used}, not at {asked}");
        let finding = Finding::warning("setting-unsupported", message)
            .fix(format!("remove it, or add `setting-unsupported:{NAME}` to keelwright_waive"))
            .edit(waiver(files, NAME));
        files.report(finding.at(given.place));
    }
}

fn is_whole_pod_range(spec: &spec::Spec, row: &Unsupported, value: &serde_json::Value) -> bool {
    row.name == "calico_pool_cidr"
        && value.as_str().is_some_and(|text| text.trim().parse() == Ok(spec.network.pods))
}

/// Whether the add-on whose variables begin like this is switched on. `None` for any other beginning.
fn addon_is_on(spec: &spec::Spec, start: &str) -> Option<bool> {
    let addons = &spec.addons;
    Some(match start {
        "calico" | "flannel" | "cilium" => {
            crate::addons::pod_network(spec).is_some() && spec.pod_network.name() == start
        }
        "metallb" => matches!(spec.service_lb, ServiceLb::MetalLb(_)),
        "nodelocaldns" => addons.node_local_dns.is_some(),
        "metrics_server" => addons.metrics_server.is_some(),
        "cert_manager" => addons.cert_manager.is_some(),
        "local_path_provisioner" => addons.local_path.is_some(),
        "gateway_api" => addons.gateway_api.is_some(),
        "ntp" => spec.time_service.is_some(),
        "kube_oidc" => spec.security.oidc.is_some(),
        "kube_pod_security" => spec.security.pod_security.is_some(),
        _ => return None,
    })
}

fn in_use(spec: &spec::Spec, addon: &str) -> bool {
    addon_is_on(spec, addon).unwrap_or(true)
}

/// Its name begins as those of an add-on that is switched on.
fn is_of_an_addon(spec: &spec::Spec, name: &str) -> bool {
    name.match_indices('_').any(|(end, _)| addon_is_on(spec, &name[..end]) == Some(true))
}

/// The edit is the waiver: Kubespray may still read these files, and must go on finding its setting there.
fn unsupported(files: &Files, row: &Unsupported) -> Finding {
    let (name, severity) = (row.name, if row.is_error { Severity::Error } else { Severity::Warning });
    let turn_off = row.neutral().map_or("remove it".to_owned(), |value| format!("set it to {value}"));
    Finding::new(severity, "setting-unsupported", format!("{name} is not supported: {}", row.effect))
        .setting(row)
        .fix(format!(
            "add `setting-unsupported:{name}` to keelwright_waive; or, if Kubespray does not use these files, {turn_off}"
        ))
        .edit(waiver(files, name))
}

fn waiver(files: &Files, name: &str) -> Edit {
    let field = files.field(setting::KEELWRIGHT_WAIVE);
    let earlier = field.effective().split(", ").filter(|id| !id.is_empty()).map(str::to_owned);
    field.set(earlier.chain([format!("setting-unsupported:{name}")]).collect::<Vec<_>>())
}

fn known() -> impl Iterator<Item = &'static str> {
    let settings = spec::settings().flat_map(|row| row.spellings()).filter(|name| !name.contains('.'));
    settings.chain([BALANCER]).chain(foreign::UNSUPPORTED.iter().map(|row| row.name))
}

fn unknown(files: &mut Files) {
    let inventory = files.inventory;
    let is_known = |name: &str| {
        name == BALANCER
            || setting::named(name).is_some()
            || foreign::unsupported(name).is_some()
            || foreign::is_named_harmless(name)
    };
    let mut strangers: HashMap<&str, Option<&str>> = HashMap::default();
    for name in inventory.names().filter(|name| !is_known(name)) {
        let harmless = foreign::is_harmless(name) && !is_of_an_addon(files.spec, name);
        let mistaken = MISTAKEN.iter().find(|(wrong, _)| *wrong == name).map(|(_, right)| right.name);
        // Of the harmless families, only Ansible's has members that we need.
        let meant = mistaken.or_else(|| {
            (!harmless || name.starts_with("ansible_")).then(|| names::nearest(name, known())).flatten()
        });
        if meant.is_some() || !harmless {
            strangers.insert(name, meant);
        }
    }
    if strangers.is_empty() {
        return;
    }
    let (mut ours, mut others) = (Vec::new(), Vec::new());
    for (name, definitions) in unreferenced(files, &strangers) {
        if let Some(meant) = strangers.get(name).copied().flatten() {
            files.report(misspelt(inventory, name, meant, &definitions));
        } else if let Some(first) = definitions.into_iter().next() {
            let family = FAMILIES.iter().find(|family| name.starts_with(*family));
            match family.map(|family| in_use(files.spec, family.trim_end_matches('_'))) {
                Some(true) => ours.push(first),
                Some(false) => {}
                None if is_of_an_addon(files.spec, name) => ours.push(first),
                None => others.push(first),
            }
        }
    }
    for (severity, definitions) in [(Severity::Warning, ours), (Severity::Note, others)] {
        let Some(first) = definitions.first() else { continue };
        let names: Vec<String> = definitions.iter().map(|definition| mask(definition.name)).collect();
        let message = format!("Keelwright does not use {}", names.join(", "));
        let fix = "remove what nothing else needs; the manual's settings page lists what is honoured";
        files.report(Finding::new(severity, "variable-unknown", message).fix(fix).at(first.place.clone()));
    }
}

/// The definitions of these names that apply to the cluster's hosts, less those that some template uses.
fn unreferenced<'a, T>(
    files: &Files<'a>,
    names: &HashMap<&str, T>,
) -> BTreeMap<&'a str, Vec<Definition<'a>>> {
    let inventory = files.inventory;
    let members: HashSet<&str> = files.spec.hosts.iter().map(|host| host.name.as_str()).collect();
    let mut reaches: HashMap<String, bool> = HashMap::default();
    let mut found: BTreeMap<&str, Vec<Definition>> = BTreeMap::new();
    let mut used = HashSet::default();
    for definition in inventory.definitions() {
        if definition.is_templated() {
            let text = definition.raw().to_string();
            let words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
            used.extend(words.filter(|word| names.contains_key(word)).map(str::to_owned));
        }
        let applies = names.contains_key(definition.name)
            && match &definition.scope {
                Scope::Cluster => true,
                Scope::Host(host) => members.contains(host.as_str()),
                // A group that no file names is one that Kubespray derives from the cluster's.
                Scope::Group(group) => *reaches.entry(group.clone()).or_insert_with(|| {
                    let hosts = inventory.group_hosts(group);
                    !inventory.has_group(group) || hosts.iter().any(|host| members.contains(host))
                }),
            };
        if applies {
            found.entry(definition.name).or_default().push(definition);
        }
    }
    found.retain(|name, _| !used.contains(*name));
    found
}

fn misspelt(inventory: &Inventory, name: &str, meant: &'static str, definitions: &[Definition]) -> Finding {
    let mut finding =
        Finding::warning("variable-misspelt", format!("{} is ignored: did you mean {meant}?", mask(name)))
            .fix(format!("rename it to {meant}"))
            .at(definitions.first().and_then(|first| first.place.clone()));
    finding.setting = setting::named(meant).map(|row| row.name);
    let holders: HashSet<Scope> =
        inventory.definitions().filter(|other| other.name == meant).map(|other| other.scope).collect();
    // An edit would write a vault's content in the clear, or overwrite the right name's own value.
    if definitions.iter().all(|definition| !definition.is_encrypted() && !holders.contains(&definition.scope))
    {
        let set = |old: &Definition| Edit::SetVar {
            scope: old.scope.clone(),
            name: meant.to_owned(),
            value: old.raw(),
        };
        let unset = |old: &Definition| Edit::UnsetVar { scope: old.scope.clone(), name: name.to_owned() };
        finding.edits.extend(definitions.iter().map(set).chain(definitions.iter().map(unset)));
    }
    finding
}

fn unknown_keys(files: &mut Files, inventory: &Inventory) {
    let Some(host) = files.spec.control_planes().next() else { return };
    let maps: [(&str, &[&str], bool); 2] = [
        (BALANCER, &["address", "port"], true),
        (setting::METALLB_CONFIG.name, &["address_pools", "layer2", "layer3"], in_use(files.spec, "metallb")),
    ];
    for (variable, keys, _) in maps.into_iter().filter(|(.., used)| *used) {
        let Some(Ok(map)) = inventory.var(&host.name, variable) else { continue };
        let mut unused = Vec::new();
        for (key, part) in map.entries().into_iter().filter(|(key, _)| !keys.contains(&key.as_str())) {
            match names::nearest(&key, keys.iter().copied()) {
                Some(meant) => {
                    let message = format!("{variable}.{key} is ignored: did you mean {meant}?");
                    files.report(
                        Finding::warning("variable-misspelt", message)
                            .fix(format!("rename it to {meant}"))
                            .at(part.place),
                    );
                }
                None => unused.push((key, part.place)),
            }
        }
        if let Some((_, place)) = unused.first() {
            let message = format!(
                "Keelwright does not use {} of {variable}",
                crate::text::list(unused.iter().map(|(key, _)| mask(key)))
            );
            let fix = format!("keep to {}", keys.join(", "));
            files.report(Finding::warning("variable-unknown", message).fix(fix).at(place.clone()));
        }
    }
}
