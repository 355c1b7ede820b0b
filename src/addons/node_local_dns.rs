//! A DNS cache on every node, at an address of its own that kubelet gives to pods. Unlike a cache that takes over
//! CoreDNS's address, that works with every mode of kube-proxy and without it.

use semver::Version;
use serde_json::{Value, json};

use super::{Addon, Check, Error, Leftovers, Objects, OnHosts, Port, Source};
use crate::spec::{NodeLocalDns, Part, Spec};

const NAME: &str = "node-local-dns";

impl NodeLocalDns {
    fn corefile(&self, spec: &Spec) -> String {
        let (network, address) = (&spec.network, self.address);
        let coredns =
            self.upstream.or(network.services.hosts().nth(9)).map(|it| it.to_string()).unwrap_or_default();
        // Every name goes to CoreDNS, so that its zones and upstream servers hold for all pods.
        format!(
            ".:53 {{\n    bind {address}\n    errors\n    cache 30 {{\n        denial 9984 5\n    }}\n    \
             forward . {coredns} {{\n        force_tcp\n    }}\n    health {address}:{}\n    prometheus :{}\n}}\n",
            self.health_port, self.metrics_port
        )
    }

    fn pod(&self) -> Value {
        let health = json!({"host": self.address, "port": self.health_port, "path": "/health"});
        json!({
            "hostNetwork": true,
            "dnsPolicy": "Default",
            "automountServiceAccountToken": false,
            "priorityClassName": "system-node-critical",
            "tolerations": [{"operator": "Exists"}],
            "containers": [{
                "name": "node-cache",
                "image": self.main_image(),
                "args": ["-localip", self.address, "-conf", "/etc/coredns/Corefile"],
                "securityContext": {"capabilities": {"add": ["NET_ADMIN"]}},
                "resources": {"requests": {"cpu": "25m", "memory": "30Mi"}},
                "readinessProbe": {"httpGet": health, "periodSeconds": 3},
                "livenessProbe": {"httpGet": health, "initialDelaySeconds": 60, "timeoutSeconds": 5},
                "volumeMounts": [
                    {"name": "configuration", "mountPath": "/etc/coredns"},
                    {"name": "iptables-lock", "mountPath": "/run/xtables.lock"},
                ],
            }],
            "volumes": [
                {"name": "configuration", "configMap": {"name": NAME}},
                {"name": "iptables-lock", "hostPath": {"path": "/run/xtables.lock", "type": "FileOrCreate"}},
            ],
        })
    }
}

impl Addon for NodeLocalDns {
    fn name(&self) -> &'static str {
        "node-local DNS"
    }

    fn version(&self) -> &Version {
        &self.version
    }

    fn part(&self) -> Part {
        Part::NodeLocalDns
    }

    fn source(&self, _: &Spec) -> Source {
        Source::Generated
    }

    fn fit(&self, objects: &mut Objects, spec: &Spec) -> Result<(), Error> {
        let (metadata, labels) =
            (json!({"name": NAME, "namespace": "kube-system"}), json!({"k8s-app": NAME}));
        let data = json!({"Corefile": self.corefile(spec)});
        objects.push(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}))?;
        objects.push(json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": metadata, "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": self.pod()},
        }}))?;
        objects.pod("DaemonSet", NAME)?.restart_with(&data);
        Ok(())
    }

    fn main_image(&self) -> Option<String> {
        Some(format!("registry.k8s.io/dns/k8s-dns-node-cache:{}", self.version))
    }

    fn landmarks(&self) -> &'static [&'static str] {
        &[NAME, "nodelocaldns"]
    }

    fn on_hosts(&self, _: &Spec) -> OnHosts {
        let port = |number| Port::tcp(number, "node-local DNS", "node-cache").on_node_only();
        OnHosts {
            ports: vec![port(self.health_port), port(self.metrics_port)],
            modules: vec!["dummy"],
            leftovers: Leftovers {
                devices: &["nodelocaldns"],
                rules: &["NodeLocal DNS Cache"],
                ..Leftovers::default()
            },
            ..OnHosts::default()
        }
    }

    fn test(&self, spec: &Spec) -> Vec<Check> {
        let name = format!("kubernetes.default.svc.{}", spec.network.dns_domain);
        vec![Check::runs("the cache to answer a pod", format!("nslookup -type=a {name}. {}", self.address))]
    }
}
