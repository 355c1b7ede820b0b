# Three control planes and three workers. The settings are in group_vars/all.yml.
all:
  hosts:
    # SSH connects to ansible_host. Kubernetes listens on ip, which must be on the host.
    cp1: {ansible_host: 192.0.2.11, ip: 192.0.2.11}
    cp2: {ansible_host: 192.0.2.12, ip: 192.0.2.12}
    cp3: {ansible_host: 192.0.2.13, ip: 192.0.2.13}
    w1: {ansible_host: 192.0.2.21, ip: 192.0.2.21}
    w2: {ansible_host: 192.0.2.22, ip: 192.0.2.22}
    w3:
      ansible_host: 192.0.2.23
      ip: 192.0.2.23
      # Kept for the pods that tolerate it.
      node_labels:
        example.com/pool: batch
      node_taints:
        - example.com/pool=batch:NoSchedule
  children:
    kube_control_plane:
      hosts:
        cp1:
        cp2:
        cp3:
    # To scale out, add a host above, list it here, and apply again.
    kube_node:
      hosts:
        w1:
        w2:
        w3:
    etcd:
      children:
        kube_control_plane:
