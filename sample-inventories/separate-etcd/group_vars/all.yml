ansible_user: ops
kube_version: 1.36.4
kube_network_plugin: flannel
etcd_deployment_type: host

# HAProxy runs on the control planes, so its port must differ from the API server's 6443.
keelwright_endpoint_mode: haproxy
loadbalancer_apiserver:
  address: 192.0.2.100
  port: 8443

metallb_enabled: true
metallb_config:
  address_pools:
    primary:
      ip_range:
        - 192.0.2.200-192.0.2.219
  layer2:
    - primary

# Open the cluster's ports where firewalld or ufw is active.
keelwright_firewall: configure
