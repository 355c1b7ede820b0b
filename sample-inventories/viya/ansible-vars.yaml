ansible_user: ops

prefix: analytics
kubernetes_cluster_name: "{{ prefix }}-oss"
kubernetes_version: "1.34.11"
kubernetes_cni: calico
kubernetes_pod_subnet: 10.42.0.0/16
kubernetes_service_subnet: 10.43.0.0/16

# The name must resolve to the VIP on every node.
kubernetes_vip_ip: 192.0.2.100
kubernetes_vip_fqdn: analytics-api.example.com

kubernetes_loadbalancer: kube_vip
kubernetes_loadbalancer_addresses:
  - "cidr-global: 192.0.2.208/29"

# Each key is a regular expression, searched for in the nodes' host names.
node_labels:
  compute:
    - example.com/class=compute
node_taints:
  compute:
    - example.com/class=compute:NoSchedule
