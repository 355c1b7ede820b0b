ansible_user: ops
kube_version: 1.36.4

# Neither range may be in use anywhere on your network.
kube_network_plugin: calico
kube_pods_subnet: 10.233.64.0/18
kube_service_addresses: 10.233.0.0/18

# kube-vip moves a free address of the control planes' subnet between them.
keelwright_endpoint_mode: kube-vip
kube_vip_address: 192.0.2.100
apiserver_loadbalancer_domain_name: api.example.com
# Without a DNS record for that name, have it written to /etc/hosts on every node.
keelwright_write_hosts_file: true

# Free addresses for Services of type LoadBalancer. The second range serves one namespace.
kubernetes_loadbalancer: kube_vip
kubernetes_loadbalancer_addresses:
  - "range-global: 192.0.2.200-192.0.2.219"
  - "range-ingress: 192.0.2.220-192.0.2.223"

kube_encrypt_secret_data: true
kubernetes_audit: true
auto_renew_certificates: true
