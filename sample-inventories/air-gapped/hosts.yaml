# Hosts that are known to DNS, on a network with no way out.
kube_control_plane:
  hosts:
    cp[1:3].example.com:
kube_node:
  hosts:
    w[01:10].example.com:
etcd:
  children:
    kube_control_plane:
