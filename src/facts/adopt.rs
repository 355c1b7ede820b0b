//! On a running cluster its own facts decide: the spec takes them over, and remembers where it differed.

use serde_json::Value;

use super::{Live, Record};
use crate::spec::{EndpointMode, EtcdMode, PodNetwork, Spec};

/// An install-only setting on which the inventory and the cluster disagree.
#[derive(Clone, Debug, PartialEq)]
pub struct Mismatch {
    pub setting: &'static str,
    pub inventory: Value,
    pub cluster: Value,
}

/// Only settings that the inventory really sets can disagree; a default simply gives way.
pub(super) fn adopt(asked: &Spec, live: &Live) -> (Spec, Vec<Mismatch>) {
    let mut spec = asked.clone();
    take_from_kubeadm(&mut spec, live);
    if let Some(record) = &live.record {
        take_from_record(&mut spec, record);
    }
    let (before, after) = (install_only(asked), install_only(&spec));
    let mismatches =
        before.into_iter().zip(after).filter(|((_, inventory), (_, cluster))| inventory != cluster);
    let mismatches = mismatches.filter_map(|((settings, inventory), (_, cluster))| {
        Some(Mismatch { setting: settings.iter().find(|name| asked.is_set(name))?, inventory, cluster })
    });
    let mismatches = mismatches.collect();
    if !live.ours {
        super::inherit::inherit(&mut spec, live);
    }
    (spec, mismatches)
}

/// Each value with the settings that can decide it.
fn install_only(spec: &Spec) -> Vec<(&'static [&'static str], Value)> {
    let mut recorded = Record::of(spec).settings;
    let mut recorded = |name: &str| recorded.remove(name).unwrap_or_default();
    let etcd = if spec.etcd.mode == EtcdMode::Stacked { "kubeadm" } else { "host" };
    vec![
        (&["kube_version"], spec.version.to_string().into()),
        (&["kube_pods_subnet"], spec.network.pods.to_string().into()),
        (&["kube_service_addresses"], spec.network.services.to_string().into()),
        (&["dns_domain", "cluster_name"], spec.network.dns_domain.clone().into()),
        (&["etcd_deployment_type"], etcd.into()),
        (&["apiserver_loadbalancer_domain_name"], spec.endpoint.name.clone().into()),
        (&["loadbalancer_apiserver"], spec.endpoint.port.into()),
        (&["loadbalancer_apiserver", "kube_vip_address"], recorded("endpoint_address")),
        (
            &["keelwright_endpoint_mode", "kube_vip_controlplane_enabled", "loadbalancer_apiserver"],
            recorded("keelwright_endpoint_mode"),
        ),
        (&["kube_apiserver_port"], recorded("kube_apiserver_port")),
        (&["kube_network_plugin"], recorded("kube_network_plugin")),
        (&["kube_network_node_prefix"], recorded("kube_network_node_prefix")),
        (&["kube_proxy_mode"], recorded("kube_proxy_mode")),
        (&["kube_proxy_remove"], recorded("kube_proxy_remove")),
        (&["kube_encrypt_secret_data"], recorded("kube_encrypt_secret_data")),
        (&["etcd_data_dir"], recorded("etcd_data_dir")),
        (&["containerd_storage_dir"], recorded("containerd_storage_dir")),
    ]
}

fn take_from_kubeadm(spec: &mut Spec, live: &Live) {
    let range = |pointer| live.setting(pointer)?.split(',').next()?.parse().ok();
    replace(&mut spec.name, live.setting("/clusterName").map(str::to_owned));
    replace(&mut spec.version, live.version());
    replace(&mut spec.network.pods, range("/networking/podSubnet"));
    replace(&mut spec.network.services, range("/networking/serviceSubnet"));
    replace(&mut spec.network.dns_domain, live.setting("/networking/dnsDomain").map(str::to_owned));
    let stacked = live.config.pointer("/etcd/external").is_none();
    spec.etcd.mode = if stacked { EtcdMode::Stacked } else { EtcdMode::Service };
    if stacked {
        spec.hosts.iter_mut().for_each(|host| host.roles.etcd = host.roles.control_plane);
    }
    if let Some((host, port)) = live.endpoint() {
        spec.endpoint.port = port;
        match host.parse::<std::net::IpAddr>() {
            Ok(address) => {
                spec.endpoint.name = None;
                if spec.endpoint.address.is_some() {
                    spec.endpoint.address = Some(address);
                }
            }
            Err(_) => spec.endpoint.name = Some(host),
        }
    }
}

fn take_from_record(spec: &mut Spec, record: &Record) {
    let value = |name: &str| record.settings.get(name);
    let text = |name| value(name)?.as_str().map(str::to_owned);
    let mode = text("keelwright_endpoint_mode");
    replace(
        &mut spec.endpoint.mode,
        EndpointMode::ALL.into_iter().find(|each| Some(each.word()) == mode.as_deref()),
    );
    spec.endpoint.address = text("endpoint_address").and_then(|address| address.parse().ok());
    replace(&mut spec.control_plane.api_port, value("kube_apiserver_port").and_then(number));
    replace(&mut spec.network.node_prefix, value("kube_network_node_prefix").and_then(number));
    replace(&mut spec.kube_proxy.mode, text("kube_proxy_mode"));
    replace(
        &mut spec.kube_proxy.enabled,
        value("kube_proxy_remove").and_then(Value::as_bool).map(|gone| !gone),
    );
    replace(&mut spec.etcd.data_dir, text("etcd_data_dir"));
    replace(&mut spec.runtime.storage_dir, text("containerd_storage_dir"));
    if let Some(encrypted) = value("kube_encrypt_secret_data").and_then(Value::as_bool) {
        let provider = spec.control_plane.encryption.take().unwrap_or_else(|| "secretbox".to_owned());
        spec.control_plane.encryption = encrypted.then_some(provider);
    }
    // A network that the inventory no longer describes is left as it is.
    if let Some(plugin) = text("kube_network_plugin")
        && Record::of(spec).settings.get("kube_network_plugin") != value("kube_network_plugin")
    {
        spec.pod_network = if plugin == "cni" { PodNetwork::Own } else { PodNetwork::Later(plugin) };
    }
}

fn number<T: TryFrom<u64>>(value: &Value) -> Option<T> {
    value.as_u64()?.try_into().ok()
}

fn replace<T>(slot: &mut T, value: Option<T>) {
    if let Some(value) = value {
        *slot = value;
    }
}
