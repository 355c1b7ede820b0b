//! Cilium, from its Helm chart.

use semver::Version;
use serde_json::{Map, Value, json};

use super::{Addon, Check, IPTABLES, Leftovers, OnHosts, PART_LABEL, Port, Source};
use crate::artifacts::pinned_digest;
use crate::spec::{Chart, Cilium, Layout, Part, Release, Spec, Values, merge, setting};

/// Where the chart names each image, and the image.
const IMAGES: [(&str, &str); 6] = [
    ("image", "cilium"),
    ("operator.image", "operator"),
    ("envoy.image", "cilium-envoy"),
    ("hubble.relay.image", "hubble-relay"),
    ("hubble.ui.backend.image", "hubble-ui-backend"),
    ("hubble.ui.frontend.image", "hubble-ui"),
];

impl Cilium {
    fn value(&self, path: &str) -> &Value {
        let (first, rest) =
            path.split_once('/').map_or((path, String::new()), |(first, rest)| (first, format!("/{rest}")));
        self.values.map.get(first).and_then(|value| value.pointer(&rest)).unwrap_or(&Value::Null)
    }

    fn is_routed(&self) -> bool {
        self.value("routingMode") == "native"
    }

    /// What follows from the rest of the spec.
    fn derived_values(&self, spec: &Spec) -> Map<String, Value> {
        let network = &spec.network;
        let mut values = json!({
            "commonLabels": { PART_LABEL: self.part().name() },
            "kubeProxyReplacement": !spec.kube_proxy.enabled,
            "ipam": {"operator": {
                "clusterPoolIPv4PodCIDRList": [network.pods],
                "clusterPoolIPv4MaskSize": network.node_prefix,
            }},
            "hubble": {"peerService": {"clusterDomain": network.dns_domain}},
            // Agents and operators read their configuration only as they start.
            "rollOutCiliumPods": true,
            "operator": {"rollOutPods": true, "replicas": spec.nodes().count().clamp(1, 2)},
        });
        if self.is_routed() {
            values["ipv4NativeRoutingCIDR"] = json!(network.pods);
        }
        for (path, name) in IMAGES {
            let upstream = format!("quay.io/cilium/{name}");
            if spec.supply.redirect(&upstream) != upstream {
                let image = path.split('.').fold(&mut values, |value, key| &mut value[key]);
                image["repository"] = spec.supply.redirect(&upstream).into();
            }
        }
        serde_json::from_value(values).unwrap_or_default()
    }
}

impl Addon for Cilium {
    fn name(&self) -> &'static str {
        "Cilium"
    }

    fn version(&self) -> &Version {
        &self.version
    }

    fn part(&self) -> Part {
        Part::PodNetwork
    }

    fn source(&self, spec: &Spec) -> Source {
        let (site, version) = (&spec.supply.cilium_charts_url, &self.version);
        let digest = spec.supply.manifest_digests.get("cilium").cloned();
        let digest = digest.or_else(|| pinned_digest("cilium.tgz", version).map(str::to_owned));
        let chart = match digest {
            Some(_) => Chart::Archive(format!("{site}/cilium-{version}.tgz")),
            // A mirror cannot vouch for itself.
            None => Chart::Repository {
                url: setting::KEELWRIGHT_CILIUM_CHARTS_URL.default.to_owned(),
                name: "cilium".to_owned(),
            },
        };
        let mut map = self.derived_values(spec);
        merge(&mut map, self.values.map.clone());
        let row =
            [setting::CILIUM_EXTRA_VALUES, setting::CILIUM_VERSION].into_iter().find(|row| spec.is_set(row));
        let setting = row.unwrap_or(setting::KUBE_NETWORK_PLUGIN);
        Source::Chart(Release {
            name: "cilium".to_owned(),
            namespace: "kube-system".to_owned(),
            chart,
            version: version.to_string(),
            digest,
            values: Values { map, has_secrets: self.values.has_secrets },
            // Its agents restart two at a time.
            timeout_seconds: Release::TIMEOUT_SECONDS + 30 * spec.nodes().count() as u64,
            images: Vec::new(),
            setting,
            place: spec.place(setting),
        })
    }

    /// Without kube-proxy, the API's Service does not work until Cilium does.
    fn fit_release(&self, release: &mut Release, spec: &Spec, layout: &Layout) {
        if !spec.kube_proxy.enabled {
            release.values.map.entry("k8sServiceHost").or_insert(json!(layout.endpoint_host));
            release.values.map.entry("k8sServicePort").or_insert(json!(layout.endpoint_port));
        }
    }

    fn main_image(&self) -> Option<String> {
        let text = |key: &str| {
            self.value(&format!("image/{key}")).as_str().filter(|it| !it.is_empty()).map(str::to_owned)
        };
        let repository = text("repository").unwrap_or("quay.io/cilium/cilium".to_owned());
        text("override")
            .or_else(|| Some(format!("{repository}:{}", text("tag").unwrap_or(format!("v{}", self.version)))))
    }

    fn landmarks(&self) -> &'static [&'static str] {
        &["cilium"]
    }

    fn on_hosts(&self, _: &Spec) -> OnHosts {
        let tunnel = match self.value("tunnelProtocol").as_str() {
            _ if self.is_routed() => None,
            Some("geneve") => Some(("geneve", 6081)),
            _ => Some(("vxlan", 8472)),
        };
        let is_wireguard =
            self.value("encryption/enabled") == true && self.value("encryption/type") == "wireguard";
        let devices = || tunnel.into_iter().chain(is_wireguard.then_some(("wireguard", 51871)));
        let mut ports: Vec<Port> = devices().map(|(_, port)| Port::tunnel(port)).collect();
        ports.push(Port::tcp(4240, "Cilium's health check", "cilium-agent"));
        if self.value("hubble/relay/enabled") == true {
            ports.push(Port::tcp(4244, "Hubble", "cilium-agent"));
        }
        OnHosts {
            ports,
            modules: IPTABLES.into_iter().chain(devices().map(|(module, _)| module)).collect(),
            oldest_kernel: Some(if self.version >= Version::new(1, 18, 0) { (5, 10) } else { (5, 4) }),
            // It sets any other file aside by itself, so none can stand in its way.
            cni_config: None,
            largest_packet: self
                .value("MTU")
                .as_u64()
                .and_then(|mtu| mtu.try_into().ok())
                .filter(|mtu| *mtu > 0),
            keeps_to_node_range: true,
            leftovers: Leftovers {
                devices: &["cilium_host", "cilium_vxlan", "cilium_geneve", "cilium_wg0"],
                files: &[
                    "/etc/cni/net.d/05-cilium.conflist",
                    "/opt/cni/bin/cilium-cni",
                    "/etc/sysctl.d/99-zzz-override_cilium.conf",
                ],
                directories: &["/run/cilium", "/sys/fs/bpf/cilium"],
                rules: &["CILIUM_"],
                kept: Some((
                    "/sys/fs/bpf/tc".to_owned(),
                    "Cilium's eBPF programs stay loaded until a reboot",
                )),
            },
            ..OnHosts::default()
        }
    }

    fn test(&self, _: &Spec) -> Vec<Check> {
        const SERVER: &str = "behind-a-policy";
        if self.value("policyEnforcementMode") == "never" || self.value("policyAuditMode") == true {
            return Vec::new();
        }
        let call = format!("wget -q -T 3 -O /dev/null http://{SERVER}/");
        vec![
            Check::Serves(SERVER),
            Check::runs("a Service to answer a pod", &call),
            Check::Create(json!({
                "apiVersion": "networking.k8s.io/v1",
                "kind": "NetworkPolicy",
                "metadata": {"name": SERVER},
                "spec": {"podSelector": {"matchLabels": {"app": SERVER}}, "policyTypes": ["Ingress"]},
            })),
            Check::runs(
                "a NetworkPolicy to block that",
                format!("if {call}; then echo it still answers; false; fi"),
            ),
        ]
    }
}
