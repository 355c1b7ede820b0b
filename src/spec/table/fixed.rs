//! Where a spec holds each value that is fixed at install, so that a running cluster's can take its place.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Setting, setting};
use crate::spec::{Calico, EndpointMode as Mode, EtcdMode, PodNetwork, Spec, Supply};

/// As an inventory would give it. `None` where the setting means nothing to this cluster.
type Get = fn(&Spec) -> Option<Value>;

#[derive(Clone, Copy)]
pub enum Fixed {
    /// Recorded at install, and replaced by the running value. Rows are replaced in the table's order.
    Stored(Get, fn(&mut Spec, &Value)),
    /// Follows from stored rows, of which it is another spelling.
    Implied(Get),
    /// Each member has its own, which its facts show.
    OnHosts,
}

impl Fixed {
    pub fn get(self, spec: &Spec) -> Option<Value> {
        match self {
            Self::Stored(get, _) | Self::Implied(get) => get(spec),
            Self::OnHosts => None,
        }
    }
}

/// A value that is one field of the spec.
macro_rules! field {
    ($($path:ident).+) => {
        fixed::Fixed::Stored(
            |spec| Some(serde_json::json!(spec.$($path).+)),
            |spec, value| fixed::assign(&mut spec.$($path).+, value),
        )
    };
}
pub(super) use field;

pub(super) fn assign<T: DeserializeOwned>(slot: &mut T, value: &Value) {
    if let Ok(value) = T::deserialize(value) {
        *slot = value;
    }
}

pub(super) const ENCRYPTION: Fixed = Fixed::Stored(
    |spec| Some(spec.control_plane.encryption.is_some().into()),
    |spec, on| {
        let provider = spec.control_plane.encryption.take();
        let provider = provider.unwrap_or_else(|| setting::KUBE_ENCRYPTION_ALGORITHM.default.to_owned());
        spec.control_plane.encryption = (*on == true).then_some(provider);
    },
);

pub(super) const CIPHER: Fixed = Fixed::Stored(
    |spec| spec.control_plane.encryption.clone().map(Value::from),
    |spec, value| spec.control_plane.encryption.iter_mut().for_each(|provider| assign(provider, value)),
);

pub(super) const ETCD_MODE: Fixed = Fixed::Stored(
    |spec| Some(if spec.etcd.mode == EtcdMode::Stacked { "kubeadm" } else { "host" }.into()),
    |spec, value| {
        spec.etcd.mode = if value == "kubeadm" { EtcdMode::Stacked } else { EtcdMode::Service };
        if spec.etcd.mode == EtcdMode::Stacked {
            spec.hosts.iter_mut().for_each(|host| host.roles.etcd = host.roles.control_plane);
        }
    },
);

pub(super) const ETCD_IS_STACKED: Fixed =
    Fixed::Implied(|spec| Some((spec.etcd.mode == EtcdMode::Stacked).into()));

pub(super) const ETCD_TAG: Fixed = Fixed::Stored(
    |spec| (spec.etcd.mode == EtcdMode::Stacked).then(|| json!(spec.etcd.image_tag)),
    |spec, value| assign(&mut spec.etcd.image_tag, value),
);

pub(super) const NO_KUBE_PROXY: Fixed = Fixed::Stored(
    |spec| Some((!spec.kube_proxy.enabled).into()),
    |spec, removed| spec.kube_proxy.enabled = *removed != true,
);

pub(super) const CILIUM_REPLACES_KUBE_PROXY: Fixed =
    Fixed::Implied(|spec| Some((!spec.kube_proxy.enabled).into()));

pub(super) const ENDPOINT_MODE: Fixed = Fixed::Stored(
    |spec| Some(spec.endpoint.mode.word().into()),
    |spec, value| {
        let endpoint = &mut spec.endpoint;
        endpoint.mode = Mode::ALL.into_iter().find(|mode| value == mode.word()).unwrap_or(endpoint.mode);
        if endpoint.mode == Mode::KubeVip {
            endpoint.kube_vip = endpoint.kube_vip_for_api.clone();
        }
    },
);

pub(super) const USES_KUBE_VIP: Fixed =
    Fixed::Implied(|spec| Some((spec.endpoint.mode == Mode::KubeVip).into()));
pub(super) const USES_LOCALHOST: Fixed =
    Fixed::Implied(|spec| Some((spec.endpoint.mode == Mode::Localhost).into()));
pub(super) const VIP: Fixed = Fixed::Implied(|spec| Some(json!(spec.endpoint.address)));

/// An external load balancer's may be a name, which the spec holds as the endpoint's.
pub(super) const BALANCER_ADDRESS: Fixed = Fixed::Stored(
    |spec| match (spec.endpoint.mode, spec.endpoint.address) {
        (Mode::External, None) => Some(json!(spec.endpoint.name)),
        (_, address) => Some(json!(address)),
    },
    |spec, value| spec.endpoint.address = value.as_str().and_then(|text| text.parse().ok()),
);

pub(super) const BALANCER_PORT: Fixed = Fixed::Stored(
    |spec| (!matches!(spec.endpoint.mode, Mode::Direct | Mode::Localhost)).then(|| spec.endpoint.port.into()),
    |spec, value| assign(&mut spec.endpoint.port, value),
);

pub(super) const LOCAL_PROXY_PORT: Fixed = Fixed::Stored(
    |spec| (spec.endpoint.mode == Mode::Localhost).then(|| spec.endpoint.port.into()),
    |spec, value| assign(&mut spec.endpoint.port, value),
);

/// A network that the inventory no longer describes is left as it is.
pub(super) const POD_NETWORK: Fixed = Fixed::Stored(
    |spec| Some(spec.pod_network.name().into()),
    |spec, value| match value.as_str().filter(|name| *name != spec.pod_network.name()) {
        Some("cni") => spec.pod_network = PodNetwork::Own,
        Some(other) => spec.pod_network = PodNetwork::Later(other.to_owned()),
        None => {}
    },
);

fn calico(spec: &Spec) -> Option<&Calico> {
    spec.pod_network.calico()
}

pub(super) const CALICO_RELEASE: Fixed = Fixed::Stored(
    |spec| calico(spec).map(|calico| json!(calico.version)),
    |spec, value| set_network_version(spec, setting::CALICO_VERSION, "calico", value),
);

pub(super) const FLANNEL_RELEASE: Fixed = Fixed::Stored(
    |spec| spec.pod_network.flannel().map(|flannel| json!(flannel.version)),
    |spec, value| set_network_version(spec, setting::FLANNEL_VERSION, "flannel", value),
);

fn set_network_version(spec: &mut Spec, row: &Setting, network: &str, value: &Value) {
    let (is_in_use, is_set) = (spec.pod_network.name() == network, spec.is_set(row));
    if let Some(version) = spec.pod_network.fixed_version()
        && is_in_use
        && json!(version) != *value
    {
        assign(version, value);
        if is_set {
            // The inventory's digest is that of the release that it names.
            spec.supply.manifest_digests.remove(network);
        }
    }
}

pub(super) const CALICO_VXLAN: Fixed = Fixed::Stored(
    |spec| {
        calico(spec).map(|calico| if calico.vxlan { calico.encapsulation.as_str() } else { "Never" }.into())
    },
    |spec, value| {
        if let PodNetwork::Calico(calico) = &mut spec.pod_network {
            calico.vxlan = value != "Never";
            assign(&mut calico.encapsulation, value);
        }
    },
);

pub(super) const CALICO_IPIP: Fixed = Fixed::Stored(
    |spec| {
        calico(spec).map(|calico| if calico.vxlan { "Never" } else { calico.encapsulation.as_str() }.into())
    },
    |spec, value| match &mut spec.pod_network {
        PodNetwork::Calico(calico) if !calico.vxlan => assign(&mut calico.encapsulation, value),
        _ => {}
    },
);

pub(super) const CALICO_BACKEND: Fixed =
    Fixed::Implied(|spec| calico(spec).map(|calico| if calico.vxlan { "vxlan" } else { "bird" }.into()));

pub(super) const CALICO_STORE: Fixed = Fixed::Stored(
    |spec| calico(spec).map(|calico| if calico.etcd_datastore { "etcd" } else { "kdd" }.into()),
    |spec, value| {
        if let PodNetwork::Calico(calico) = &mut spec.pod_network {
            calico.etcd_datastore = value == "etcd";
        }
    },
);

pub(super) const ONLY_CONTAINERD: Fixed = Fixed::Implied(|_| Some("containerd".into()));

pub(super) const IMAGE_REPO: Fixed = Fixed::Stored(
    |spec| Some(spec.supply.kube_image_repo.clone().into()),
    |spec, value| {
        assign(&mut spec.supply.kube_image_repo, value);
        if !spec.is_set(setting::KEELWRIGHT_VERIFY_IMAGE) {
            spec.supply.verify_image = Supply::default_verify_image(&spec.supply.kube_image_repo);
        }
    },
);

pub(super) const PROXY_MODE: Fixed = Fixed::Stored(
    |spec| Some(spec.kube_proxy.mode.clone().into()),
    |spec, value| {
        assign(&mut spec.kube_proxy.mode, value);
        if !spec.is_set(setting::KUBE_PROXY_STRICT_ARP) {
            spec.kube_proxy.strict_arp = spec.kube_proxy.mode == "ipvs" && spec.announces_with_arp();
        }
    },
);
