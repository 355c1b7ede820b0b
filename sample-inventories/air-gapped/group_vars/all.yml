ansible_user: ops
kube_version: 1.36.4

# A load balancer that you run, which passes TCP to port 6443 of each control plane.
keelwright_endpoint_mode: external
apiserver_loadbalancer_domain_name: api.example.com
loadbalancer_apiserver:
  address: 192.0.2.100
  port: 6443

upstream_dns_servers:
  - 192.0.2.53

# A mirror with the layout of the upstream sites. Files are still checked against their pinned digests.
keelwright_file_mirror: https://mirror.example.com

# One registry answers for upstream's. For a CA of your own, name its file in keelwright_ca_file.
keelwright_registry_mirror: https://registry.example.com
