//! kubelet's flags and configuration, as the running process has them.

use serde_json::{Value, json};

use super::leaves::{self, Leaves, Path};
use super::offer::{Homes, Needs};
use super::{Comparison, Member};
use crate::render::kubelet;
use crate::spec::{Feed, setting};
use crate::text;

/// Our unit and kubeadm supply them, they count only when a node registers, or they are compared as fields.
const NOT_COPIED: &str = "bootstrap-kubeconfig config config-dir hostname-override node-ip node-labels \
    register-with-taints pod-infra-container-image resolv-conf apiVersion kind registerWithTaints";
/// The values that these flags and fields must have, if any.
const FIXED: [(&str, &[&str]); 6] = [
    ("kubeconfig", &["/etc/kubernetes/kubelet.conf"]),
    ("root-dir", &["/var/lib/kubelet"]),
    ("cert-dir", &["/var/lib/kubelet/pki"]),
    ("staticPodPath pod-manifest-path", &["/etc/kubernetes/manifests"]),
    ("healthzPort healthz-port", &["10248"]),
    (
        "containerRuntimeEndpoint container-runtime-endpoint",
        &["", "/run/containerd/containerd.sock", "/var/run/containerd/containerd.sock"],
    ),
];
/// Their values look like paths, but name nothing that a new node must have already.
const SELF_MADE: &str =
    "kubeletCgroups kubelet-cgroups runtime-cgroups volumePluginDir volume-plugin-dir podLogsDir";
/// These differ from machine to machine.
const OF_ONE_MACHINE: &str =
    "providerID provider-id reservedSystemCPUs reserved-cpus reservedMemory resolvConf";

fn is_in(list: &str, path: &Path) -> bool {
    list.split_whitespace().any(|name| path.first().is_some_and(|first| first == name))
}

pub fn compare(c: &mut Comparison) {
    let nodes = c.nodes();
    let (on_own, on_all): (Vec<&Member>, Vec<&Member>) =
        nodes.iter().partition(|it| it.setup.node.listens_on(it.node.ip));
    let unsaid: Vec<&str> =
        on_own.iter().filter(|it| !it.host.kubelet_on_node_ip).map(|it| it.name).collect();
    if on_all.is_empty() && unsaid.len() == c.spec.nodes().count() {
        c.offer(setting::KEELWRIGHT_KUBELET_ON_NODE_IP, None, true);
    } else {
        unsaid.into_iter().for_each(|host| c.offer(setting::KEELWRIGHT_KUBELET_ON_NODE_IP, Some(host), true));
    }
    let fields = nodes.iter().map(|member| fields(c, *member)).collect();
    let homes = Homes {
        all: setting::KUBELET_CONFIG_EXTRA_ARGS,
        workers: Some(setting::KUBELET_NODE_CONFIG_EXTRA_ARGS),
        feed: Some(Feed::Kubelet),
    };
    c.offer_for_nodes(&homes, fields);
    let flags = nodes.iter().map(|member| flags(c, *member)).collect();
    let homes = Homes {
        all: setting::KUBELET_CUSTOM_FLAGS,
        workers: Some(setting::KUBELET_NODE_CUSTOM_FLAGS),
        feed: None,
    };
    c.offer_for_nodes(&homes, flags);
}

fn flags<'a>(c: &mut Comparison, member: Member<'a>) -> Needs<'a> {
    let running = json!(member.setup.node.kubelet_flags);
    let (running, ours) =
        (with_usual_paths(member, &running.to_string()), leaves::of_flags(&member.host.kubelet_args));
    name_gains(
        c,
        member,
        ours.keys().filter(|path| !running.contains_key(*path) && !is_in(NOT_COPIED, path)),
    );
    sorted(c, member, &running, |path, value| ours.get(path).is_some_and(|it| leaves::are_same(it, value)))
}

fn fields<'a>(c: &mut Comparison, member: Member<'a>) -> Needs<'a> {
    let Member { host, node, facts, setup, .. } = member;
    let mut config = setup.node.kubelet_config.clone();
    // kubelet's own defaults, where they are not kubeadm's.
    config.entry("cgroupDriver").or_insert("cgroupfs".into());
    config.entry("resolvConf").or_insert(kubelet::HOST_RESOLV_CONF.into());
    config.extend(
        setup.node.kubelet_flags.get("resolv-conf").map(|path| ("resolvConf".to_owned(), json!(path))),
    );
    let running = with_usual_paths(member, &json!(config).to_string());
    let resolv_conf = kubelet::chosen_resolv_conf(host).unwrap_or(facts.resolv_conf());
    let ours = leaves::of(&kubelet::drop_in(c.spec, host, node, resolv_conf));
    let shared = c.live.config_maps.get("kubelet-config").and_then(|data| data.get("kubelet"));
    let shared = with_usual_paths(member, shared.map_or("{}", String::as_str));

    let network = &c.spec.network;
    let derived = leaves::of(
        &json!({ "clusterDomain": network.dns_domain, "clusterDNS": [network.services.hosts().nth(9)] }),
    );
    let is_default = |path: &Path, value: &Value| {
        derived.get(path) == Some(value) || leaves::is_default("kubelet", path, value)
    };
    let gained = ours.iter().chain(&shared).filter(|(path, value)| {
        !running.contains_key(*path) && !is_default(path, value) && !is_in(NOT_COPIED, path)
    });
    name_gains(c, member, gained.map(|(path, _)| path));
    // The inventory has to stand even for what every node gets from the cluster: a rebuild starts from kubeadm's defaults.
    sorted(c, member, &running, |path, value| match ours.get(path) {
        Some(ours) => leaves::are_same(ours, value),
        None => is_default(path, value) && shared.get(path).is_none_or(|shared| is_default(path, shared)),
    })
}

fn with_usual_paths(member: Member, yaml: &str) -> Leaves {
    leaves::of(&serde_yaml::from_str(&member.setup.with_usual_paths(yaml)).unwrap_or_else(|_| json!({})))
}

fn name_gains<'p>(c: &mut Comparison, member: Member, paths: impl Iterator<Item = &'p Path>) {
    let names: std::collections::BTreeSet<String> = paths.map(|path| path.join(".")).collect();
    if !names.is_empty() {
        c.name_change([member.name], format!("kubelet gains {}", text::all(names)));
    }
}

fn sorted<'a>(
    c: &mut Comparison,
    member: Member<'a>,
    running: &Leaves,
    is_kept: impl Fn(&Path, &Value) -> bool,
) -> Needs<'a> {
    let mut needs = Needs { member, shareable: Leaves::new(), own: Leaves::new() };
    for (path, value) in running {
        let (name, text) = (path.join("."), leaves::text(value));
        if let Some((_, allowed)) = FIXED.iter().find(|(names, _)| is_in(names, path)) {
            if !allowed.contains(&text.trim_start_matches("unix://").trim_end_matches('/')) {
                let fix =
                    format!("with the tool that built the cluster, make it {}", allowed[allowed.len() - 1]);
                c.refuse([member.name], format!("kubelet's {name} is {text}"), &fix);
            }
            continue;
        }
        if is_in(NOT_COPIED, path) || (name == "address" && member.setup.node.listens_on(member.node.ip)) {
            continue;
        }
        let is_local =
            text.starts_with('/') && !is_in(SELF_MADE, path) && text != "/etc/kubernetes/pki/ca.crt";
        if is_local && !is_in(OF_ONE_MACHINE, path) {
            c.not_inherited(member.name, format!("kubelet's {name}, {text},"));
        }
        let is_own = is_local || is_in(OF_ONE_MACHINE, path) || member.is_named_in(&text);
        if !is_kept(path, value) {
            if is_own { &mut needs.own } else { &mut needs.shareable }.insert(path.clone(), value.clone());
        }
    }
    needs
}
