use crate::spec::*;

#[test]
fn an_inventory_without_variables_gets_the_defaults() {
    let spec = fixture_with(1, 1, "");
    assert_eq!((spec.version.to_string().as_str(), spec.name.as_str()), ("1.36.4", "cluster.local"));
    assert_eq!((spec.endpoint.mode, spec.endpoint.port), (EndpointMode::Direct, 6443));
    assert_eq!(spec.network.pods.to_string(), "10.233.64.0/18");
    assert_eq!((spec.etcd.mode, spec.etcd_hosts().count()), (EtcdMode::Stacked, 1));
    assert_eq!(spec.kube_proxy.mode, "iptables");
    assert!(spec.set.is_empty());
}
