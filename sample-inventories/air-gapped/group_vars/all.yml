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
files_repo: https://mirror.example.com
dl_k8s_io_url: "{{ files_repo }}/dl.k8s.io"
github_url: "{{ files_repo }}/github.com"
keelwright_github_raw_url: "{{ files_repo }}/raw.githubusercontent.com"

# One registry answers for all. Its CA must be on the nodes already.
containerd_registries_mirrors:
  - prefix: _default
    mirrors:
      - host: https://registry.example.com
        capabilities: [pull, resolve]
        ca: /etc/ssl/certs/example-ca.pem
