//! What templates may use without defining it, because Kubespray's roles would have.

use semver::Version;
use serde_json::Value;

use super::{Arch, setting, versions};
use crate::inventory::Inventory;

pub fn with_defaults(inventory: &Inventory, kubernetes: &Version, arch: Arch) -> Inventory {
    let kubernetes = kubernetes.clone();
    inventory.with_defaults(move |name| {
        Some(match name {
            "image_arch" | "host_architecture" => arch.name().into(),
            "kube_major_version" => format!("{}.{}", kubernetes.major, kubernetes.minor).into(),
            _ if name == setting::ETCD_VERSION.name => versions::etcd_for(&kubernetes).to_string().into(),
            _ if name == setting::CALICO_VERSION.name => versions::calico_for(&kubernetes).to_string().into(),
            _ if name == setting::CILIUM_VERSION.name => versions::cilium_for(&kubernetes).to_string().into(),
            _ if name == setting::DNS_DOMAIN.name => "{{ cluster_name }}".into(),
            "kube_service_subnets" => "{{ kube_service_addresses }}".into(),
            "kube_pods_subnets" => "{{ kube_pods_subnet }}".into(),
            "kube_apiserver_ip" => "{{ kube_service_addresses | nthhost(1) }}".into(),
            "kube_config_dir" => "/etc/kubernetes".into(),
            "kube_cert_dir" => "/etc/kubernetes/pki".into(),
            "bin_dir" => "/usr/local/bin".into(),
            "gcr_image_repo" => "gcr.io".into(),
            _ => {
                let row = setting::named(name).filter(|row| row.name == name && !row.default.is_empty())?;
                row.accept(&Value::from(row.default)).ok()?
            }
        })
    })
}
