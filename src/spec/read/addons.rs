//! Reads the add-ons that have a switch. The settings of one that is off are not looked at.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use semver::Version;
use serde_json::{Map, Value};

use super::Reader;
use crate::spec::kind::scalar;
use crate::spec::setting::*;
use crate::spec::{
    Addons, CertManager, GatewayApi, Kind, LocalPath, MetricsServer, NodeLocalDns, Part, Setting, versions,
};

pub fn read(r: &mut Reader, kubernetes: &Version) -> Addons {
    Addons {
        node_local_dns: r.flag(ENABLE_NODELOCALDNS).then(|| NodeLocalDns {
            upstream: None,
            is_running: false,
            version: r.version(NODELOCALDNS_VERSION),
            address: r.text(NODELOCALDNS_IP).parse().unwrap_or(Ipv4Addr::UNSPECIFIED.into()),
            health_port: r.value(NODELOCALDNS_HEALTH_PORT),
            metrics_port: r.value(NODELOCALDNS_PROMETHEUS_PORT),
        }),
        metrics_server: r.flag(METRICS_SERVER_ENABLED).then(|| MetricsServer {
            version: r
                .opt(METRICS_SERVER_VERSION)
                .unwrap_or_else(|| versions::metrics_server_for(kubernetes)),
            insecure_tls: r.opt(METRICS_SERVER_KUBELET_INSECURE_TLS),
            resolution: r.text(METRICS_SERVER_METRIC_RESOLUTION),
            address_types: r.text(METRICS_SERVER_KUBELET_PREFERRED_ADDRESS_TYPES),
            replicas: r.value(METRICS_SERVER_REPLICAS),
            node_selector: node_selector(r, METRICS_SERVER_NODESELECTOR),
        }),
        cert_manager: r.flag(CERT_MANAGER_ENABLED).then(|| CertManager {
            version: r.version(CERT_MANAGER_VERSION),
            controller_args: r.list(CERT_MANAGER_CONTROLLER_EXTRA_ARGS),
            node_selector: node_selector(r, CERT_MANAGER_NODESELECTOR),
        }),
        local_path: r.flag(LOCAL_PATH_PROVISIONER_ENABLED).then(|| LocalPath {
            version: r.version(LOCAL_PATH_PROVISIONER_VERSION),
            root: r.text(LOCAL_PATH_PROVISIONER_CLAIM_ROOT),
            storage_class: r.text(LOCAL_PATH_PROVISIONER_STORAGE_CLASS),
            is_default: r.flag(LOCAL_PATH_PROVISIONER_IS_DEFAULT_STORAGECLASS),
            reclaim_policy: r.text(LOCAL_PATH_PROVISIONER_RECLAIM_POLICY),
        }),
        gateway_api: r.flag(GATEWAY_API_ENABLED).then(|| GatewayApi {
            version: r.version(GATEWAY_API_VERSION),
            channel: r.text(GATEWAY_API_CHANNEL),
        }),
    }
}

/// A label's value is text, even `true`.
fn node_selector(r: &mut Reader, row: &'static Setting) -> Map<String, Value> {
    r.map(row).into_iter().map(|(key, value)| (key, scalar(&value).unwrap_or_default().into())).collect()
}

pub fn unmanaged(r: &mut Reader) -> BTreeSet<Part> {
    const ROW: &Setting = KEELWRIGHT_UNMANAGED_ADDONS;
    let listed: Vec<String> =
        r.list(ROW).iter().filter_map(|item| r.part(ROW, Kind::Choice(Part::NAMES), item)).collect();
    Part::ALL.into_iter().filter(|part| listed.iter().any(|item| item == part.name())).collect()
}
