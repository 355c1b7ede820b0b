//! Which add-ons are ours to install on the cluster as it is.

use serde_json::Value;

use super::Live;
use crate::addons::{self, PART_LABEL};
use crate::kube::{self, COREDNS, Kube};
use crate::render::security::{KUBELETS_CA_FLAG, NODE_SELECTOR_ANNOTATION};
use crate::spec::{Part, Spec};

/// In `kube-public`. It lets anybody read the ConfigMap `cluster-info`.
pub const CLUSTER_INFO_BINDING: &str = "rolebinding/kubeadm:bootstrap-signer-clusterinfo";

impl Live {
    /// Asks only about what the inventory has switched on.
    pub(super) async fn read_wanted(&mut self, kube: &Kube, spec: &Spec) -> Result<(), kube::Error> {
        let mut absent = addons::managed(spec);
        absent.retain(|addon| {
            !addon.landmarks().is_empty() && self.workloads_of(addon.part()).next().is_none()
        });
        if self.ours && !absent.is_empty() {
            let has_only_crds = absent.iter().any(|addon| addon.main_image().is_none());
            let kinds = if has_only_crds { "daemonsets,deployments,crds" } else { "daemonsets,deployments" };
            let listed = kube
                .kubectl(&["get", kinds, "--all-namespaces", "-o=name", "-l", &format!("!{PART_LABEL}")])
                .await?;
            // A Helm release's name goes before that of its chart.
            let runs = |name: &&str| {
                listed.lines().filter_map(|it| it.strip_suffix(*name)).any(|it| it.ends_with(['/', '-']))
            };
            absent.retain(|addon| addon.landmarks().iter().any(runs));
            self.others_addons = absent.iter().map(|addon| addon.part()).collect();
        }
        if self.ours && spec.security.hides_cluster_info {
            self.shows_cluster_info =
                kube.get::<Value>(&["-n", "kube-public", CLUSTER_INFO_BINDING]).await?.is_some();
        }
        if self.ours && spec.security.default_node_selector.is_some() {
            let namespace: Value = kube.get(&["namespace/kube-system"]).await?.unwrap_or_default();
            self.confines_system_pods =
                namespace["metadata"]["annotations"][NODE_SELECTOR_ANNOTATION].is_null();
        }
        if self.ours && spec.addons.node_local_dns.is_some() {
            let services: Vec<Value> = kube.list(&["services", "-n", COREDNS.0, "-l", COREDNS.1]).await?;
            self.dns_address = services.iter().find_map(|it| it["spec"]["clusterIP"].as_str()?.parse().ok());
        }
        Ok(())
    }

    /// Gives the spec what only the cluster can tell of its add-ons.
    pub(super) fn fit_addons(&self, spec: &mut Spec) {
        spec.unmanaged.extend(&self.others_addons);
        if let Some(cache) = &mut spec.addons.node_local_dns {
            cache.upstream = self.dns_address;
            cache.is_running = self.workloads_of(Part::NodeLocalDns).next().is_some();
        }
    }
}

/// Takes out of the spec each add-on that an earlier release did not install, unless the cluster has ours.
/// kubelets must not be told of a DNS cache that will not come.
pub fn leave_out_new_addons(spec: &mut Spec, live: Option<&Live>) {
    let has = |part: Part| live.is_some_and(|live| live.workloads_of(part).next().is_some());
    let new = addons::wanted(spec).into_iter().filter(|addon| !addon.landmarks().is_empty());
    let absent: Vec<Part> = new.map(|addon| addon.part()).filter(|part| !has(*part)).collect();
    spec.unmanaged.extend(absent);
}

/// For a run that installs nothing new. Nor may kubelets then wait for certificates that nobody will approve.
pub fn keep_to_what_runs(spec: &mut Spec, live: &Live) {
    leave_out_new_addons(spec, Some(live));
    spec.security.signs_kubelets &= live.api_flag(KUBELETS_CA_FLAG).is_some();
}
