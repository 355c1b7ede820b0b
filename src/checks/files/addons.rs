//! Add-ons and releases whose settings cannot work.

use semver::Version;

use super::Files;
use crate::addons;
use crate::finding::Finding;
use crate::spec::setting;

pub fn check(files: &mut Files) {
    let spec = files.spec;
    let releases = addons::releases(spec);
    if !releases.is_empty() && spec.helm.version < Version::new(3, 13, 0) {
        let message =
            format!("Helm {} is older than 3.13, which brought labels on releases", spec.helm.version);
        let row = setting::HELM_VERSION;
        files.blame(files.mend(Finding::error("version-unsupported", message), row, row.default), row);
    }
    for (index, own) in releases.iter().enumerate() {
        if releases[..index]
            .iter()
            .any(|other| (&other.name, &other.namespace) == (&own.name, &own.namespace))
        {
            let finding = Finding::error("settings-contradict", format!("{own} is the pod network's own"));
            files.report(own.blame(finding.fix("move its values to cilium_extra_values")));
        }
    }
    if let Some(address) =
        spec.dns_cache().filter(|it| spec.network.pods.contains(it) || spec.network.services.contains(it))
    {
        let (row, message) = (
            setting::NODELOCALDNS_IP,
            format!("the DNS cache's {address} is an address of pods or Services"),
        );
        files.blame(files.mend(Finding::error("settings-contradict", message), row, row.default), row);
    }
    let Some(cilium) = spec.pod_network.cilium() else { return };
    let values = serde_json::Value::Object(cilium.values.map.clone());
    if values["kubeProxyReplacement"].as_bool().is_some_and(|replaces| !replaces && !spec.kube_proxy.enabled)
    {
        let message = "kube-proxy is left out, and cilium_extra_values keeps Cilium from replacing it";
        files.blame(
            Finding::error("settings-contradict", message).fix("remove kubeProxyReplacement"),
            setting::CILIUM_EXTRA_VALUES,
        );
    }
    if values["encryption"]["enabled"] == true && values["encryption"]["type"] != "wireguard" {
        let message =
            "with IPsec, Cilium's agents do not start until kube-system has the Secret cilium-ipsec-keys";
        let row = setting::CILIUM_ENCRYPTION_TYPE;
        files.blame(files.mend(Finding::warning("cilium-needs-keys", message), row, "wireguard"), row);
    }
}
