//! The values that components get as the inventory gives them, and that only their binaries can judge.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde_json::Value;

use super::{Feed, Host, Kind, Setting, Spec, setting, settings};
use crate::finding::Place;

/// Who reads a value, and in which form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Parser {
    ApiServer,
    ControllerManager,
    Scheduler,
    Etcd,
    Kubelet,
    KubeletConfig,
    KubeProxyConfig,
}

impl Parser {
    pub fn component(self) -> &'static str {
        match self {
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Scheduler => "kube-scheduler",
            Self::Etcd => "etcd",
            Self::Kubelet | Self::KubeletConfig => "kubelet",
            Self::KubeProxyConfig => "kube-proxy",
        }
    }

    pub fn reads_flags(self) -> bool {
        !matches!(self, Self::KubeletConfig | Self::KubeProxyConfig)
    }

    fn feed(self) -> Option<Feed> {
        match self {
            Self::ApiServer => Some(Feed::ApiServer),
            Self::ControllerManager => Some(Feed::ControllerManager),
            Self::Etcd => Some(Feed::Etcd),
            Self::KubeletConfig => Some(Feed::Kubelet),
            Self::KubeProxyConfig => Some(Feed::KubeProxy),
            Self::Scheduler => Some(Feed::Scheduler),
            Self::Kubelet => None,
        }
    }
}

/// A flag, or a field of a configuration file.
#[derive(Clone, Debug)]
pub struct PassedOn {
    pub parser: Parser,
    pub name: String,
    /// Text, for a flag.
    pub value: Value,
    pub setting: &'static Setting,
    pub place: Option<Place>,
    /// The nodes whose kubelet gets it; empty for what holds across the cluster.
    pub hosts: Vec<String>,
}

/// Settings that go to several components, with their flag and their field.
const SHARED: [(&Setting, [&str; 2]); 4] = [
    (setting::KUBE_FEATURE_GATES, ["feature-gates", "featureGates"]),
    (setting::TLS_CIPHER_SUITES, ["tls-cipher-suites", "tlsCipherSuites"]),
    (setting::TLS_MIN_VERSION, ["tls-min-version", "tlsMinVersion"]),
    (setting::KUBE_PROFILING, ["profiling", "enableProfiling"]),
];

struct Collector<'a> {
    spec: &'a Spec,
    found: IndexMap<(Parser, String, String), PassedOn>,
}

impl Spec {
    /// Each once, however many hosts and components get it.
    pub fn passed_on(&self) -> Vec<PassedOn> {
        use setting::*;
        let (mut all, plane) = (Collector { spec: self, found: IndexMap::new() }, &self.control_plane);
        all.flags(Parser::ApiServer, &plane.apiserver_args, KUBE_KUBEADM_APISERVER_EXTRA_ARGS);
        all.flags(
            Parser::ControllerManager,
            &plane.controller_manager_args,
            KUBE_KUBEADM_CONTROLLER_EXTRA_ARGS,
        );
        all.flags(Parser::Scheduler, &plane.scheduler_args, KUBE_KUBEADM_SCHEDULER_EXTRA_ARGS);
        all.flags(Parser::Etcd, &self.etcd.extra_args, ETCD_EXTRA_VARS);
        for (name, value) in self.kube_proxy.extra.iter().filter(|_| self.kube_proxy.enabled) {
            all.add(Parser::KubeProxyConfig, name, value, KEELWRIGHT_KUBE_PROXY_CONFIG, None);
        }
        for host in self.nodes() {
            let given_in = |all_nodes, workers| match host.places.contains_key(workers)
                && !host.places.contains_key(all_nodes)
            {
                true => workers,
                false => all_nodes,
            };
            for (name, value) in &host.kubelet_args {
                let setting = given_in(KUBELET_CUSTOM_FLAGS, KUBELET_NODE_CUSTOM_FLAGS);
                all.add(Parser::Kubelet, name, &value.as_str().into(), setting, Some(host));
            }
            for (name, value) in &host.kubelet_config {
                let setting = given_in(KUBELET_CONFIG_EXTRA_ARGS, KUBELET_NODE_CONFIG_EXTRA_ARGS);
                all.add(Parser::KubeletConfig, name, value, setting, Some(host));
            }
        }
        all.found.into_values().collect()
    }
}

impl Collector<'_> {
    fn flags(&mut self, parser: Parser, flags: &BTreeMap<String, String>, setting: &'static Setting) {
        for (name, value) in flags {
            self.add(parser, name, &value.as_str().into(), setting, None);
        }
    }

    fn add(
        &mut self,
        parser: Parser,
        name: &str,
        value: &Value,
        extra: &'static Setting,
        host: Option<&Host>,
    ) {
        let spec = self.spec;
        let shared = SHARED.iter().find(|(_, names)| names.contains(&name) && parser != Parser::Etcd);
        let (mut parser, mut name, mut value) = (parser, name, value.clone());
        // The components share their tables of feature gates and of ciphers, so one binary will do for all.
        if let Some((flag, text)) = shared.and_then(|(_, [flag, _])| Some((*flag, as_flag(&value)?))) {
            if flag != "profiling" {
                (parser, name, value) = (Parser::ApiServer, flag, text.into());
            } else if ["true", "false"].contains(&text.as_str()) {
                return;
            }
        }
        let feeds_it = |row: &&Setting| {
            row.feeds.is_some_and(|(feed, target)| {
                Some(feed) == parser.feed() && target.split('.').next() == Some(name)
            })
        };
        let own_rows: Vec<&Setting> = settings().filter(feeds_it).collect();
        let is_checked = |row: &&Setting| {
            matches!(row.kind, Kind::Bool | Kind::Number(..) | Kind::Choice(_))
                && row.kind.accept(&value).is_ok()
        };
        // These would keep a binary from printing its version.
        if own_rows.iter().any(is_checked) || ["help", "h", "version"].contains(&name) {
            return;
        }
        let place_of =
            |row: &Setting| host.and_then(|host| host.places.get(row).cloned()).or(spec.place(row));
        let mut candidates = own_rows.into_iter().chain(shared.map(|(row, _)| *row));
        let setting = candidates.find(|row| spec.is_set(row) || place_of(row).is_some()).unwrap_or(extra);
        let key = (parser, name.to_owned(), value.to_string());
        let is_cluster_wide = self.found.get(&key).is_some_and(|known| known.hosts.is_empty());
        let place = place_of(setting);
        let new = PassedOn { parser, name: name.to_owned(), value, setting, place, hosts: Vec::new() };
        let hosts = &mut self.found.entry(key).or_insert(new).hosts;
        hosts.extend(host.filter(|_| !is_cluster_wide).map(|host| host.name.clone()));
    }
}

/// A field's value as the flag of the same meaning takes it. `None` for one of the wrong shape.
fn as_flag(value: &Value) -> Option<String> {
    let items: Option<Vec<String>> = match value {
        Value::String(text) => return Some(text.clone()),
        Value::Array(items) => items.iter().map(|item| item.as_str().map(str::to_owned)).collect(),
        Value::Object(gates) => {
            gates.iter().map(|(gate, on)| Some(format!("{gate}={}", on.as_bool()?))).collect()
        }
        _ => None,
    };
    items.map(|items| items.join(",")).filter(|text| !text.is_empty())
}
