//! kube-proxy's configuration.

use super::{Comparison, leaves};
use crate::render::kubeadm;
use crate::spec::{Feed, setting};
use crate::text;

/// kubeadm fills them in, or they have a setting that is fixed at install.
const NOT_COPIED: [&str; 6] =
    ["apiVersion", "kind", "mode", "clusterCIDR", "hostnameOverride", "clientConnection.kubeconfig"];

pub fn compare(c: &mut Comparison) {
    let config = c.live.config_maps.get("kube-proxy").and_then(|data| data.get("config.conf"));
    let Some(config) = config.and_then(|text| serde_yaml::from_str(text).ok()) else { return };
    let (mode, mut ours) = (&c.spec.kube_proxy.mode, leaves::of(&kubeadm::kube_proxy(c.spec)));
    let mut running = leaves::of(&config);
    for side in [&mut running, &mut ours] {
        side.retain(|path, _| {
            let is_of_another_mode =
                ["ipvs", "nftables", "winkernel"].iter().any(|it| path[0] == *it && mode != it);
            !is_of_another_mode && !NOT_COPIED.contains(&path.join(".").as_str())
        });
    }
    running.retain(|path, value| !leaves::is_default("kube-proxy", path, value));
    let gained = ours.iter().filter(|(path, value)| {
        !running.contains_key(*path) && !leaves::is_default("kube-proxy", path, value)
    });
    let gained: Vec<String> = gained.map(|(path, _)| path.join(".")).collect();
    if !gained.is_empty() {
        c.kube_proxy_changes = true;
        c.name_change(None, format!("kube-proxy gains {}", text::all(gained)));
    }
    running.retain(|path, value| ours.get(path).is_none_or(|ours| !leaves::are_same(ours, value)));
    let own_rows = [
        ("conntrack.maxPerCore", setting::KUBE_PROXY_CONNTRACK_MAX_PER_CORE),
        ("ipvs.strictARP", setting::KUBE_PROXY_STRICT_ARP),
    ];
    for (path, row) in own_rows {
        if let Some(value) = running.remove(&leaves::path(path)) {
            c.offer(row, None, value);
        }
    }
    c.offer_for_all(setting::KEELWRIGHT_KUBE_PROXY_CONFIG, Some(Feed::KubeProxy), running);
}
