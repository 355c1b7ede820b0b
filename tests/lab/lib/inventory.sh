# shellcheck shell=bash
# The inventory that describes a lab to Keelwright, in ordinary settings only.

# write_hosts 'CONTROL_PLANE...' 'WORKER...'
write_hosts() {
  local control_planes=$1 workers=$2 host address
  printf '%s\n' all: '  hosts:'
  for host in $control_planes $workers; do
    address=$NET.$(host_number "$host")
    printf '    %s:\n      ansible_host: %s\n      ip: %s\n' "$host" "$address" "$address"
  done
  echo '  children:'
  write_group kube_control_plane "$control_planes"
  # With no worker, the control planes run the pods.
  write_group kube_node "${workers:-$control_planes}"
  write_group etcd "$control_planes"
  printf '%s\n' '    k8s_cluster:' '      children:' '        kube_control_plane:' '        kube_node:'
}

write_group() {
  local host
  printf '    %s:\n      hosts:\n' "$1"
  for host in $2; do echo "        $host:"; done
}

write_access_variables() {
  cat <<END
ansible_user: $LOGIN
ansible_become: true
ansible_ssh_private_key_file: $LAB/inventory/id_ed25519
ansible_ssh_common_args: -o UserKnownHostsFile=$LAB/inventory/known_hosts -o IdentitiesOnly=yes
END
}

# write_cluster_variables CONTROL_PLANE_COUNT NETWORK_PLUGIN
write_cluster_variables() {
  cat <<END
kube_network_plugin: $2
kube_pods_subnet: $POD_NET.0.0/16
kube_service_addresses: 10.96.0.0/16

END
  if (($1 == 1)); then
    echo 'keelwright_endpoint_mode: direct'
  else
    printf '%s\n' 'keelwright_endpoint_mode: haproxy' loadbalancer_apiserver: "  address: $VIP" '  port: 8443'
  fi
}

release_variables() {
  local release
  for release; do cat "$release/variables"; done
}

# Turns each digest, which follows its version, into a row of Kubespray's table for it.
as_digest_tables() {
  awk -v arch="$(architecture)" '
    $1 ~ /_version:$/ { version = $2 }
    sub(/_checksum:$/, "", $1) {
      if ($1 ~ /^(kube|runc)/) sub(/_binary/, "", $1)
      rows[$1] = rows[$1] "    " version ": " $2 "\n"
    }
    END { for (name in rows) printf "%s_checksums:\n  %s:\n%s", name, arch, rows[name] }'
}

# The newest of each version.
write_upgrade_variables() {
  release_variables "${LATER_RELEASES[@]}" | grep -v _checksum: | tac | awk '!seen[$1]++' | tac
}

write_lab_variables() {
  local prefix
  echo "# The jump host serves what the internet would. Its builds are not upstream's, so neither are their digests."
  echo "dl_k8s_io_url: http://$MIRROR/dl.k8s.io"
  echo "github_url: http://$MIRROR/github.com"
  echo "get_helm_url: http://$MIRROR/get.helm.sh"
  echo "keelwright_github_raw_url: http://$MIRROR/raw.githubusercontent.com"
  if [[ -n $UPGRADE_TO ]]; then
    release_variables "${RELEASES[@]}" | grep -v _checksum:
    release_variables "${RELEASES[@]}" "${LATER_RELEASES[@]}" | as_digest_tables
  else
    release_variables "${RELEASES[@]}"
  fi
  echo containerd_registries_mirrors:
  for prefix in registry.k8s.io ghcr.io quay.io docker.io; do
    cat <<END
  - prefix: $prefix
    mirrors:
      - host: http://$REGISTRY
        capabilities: [pull, resolve]
END
  done
}

write_shared_kernel_variables() {
  cat <<END

# Hosts share one kernel: they may neither lower a process's OOM score nor resize its connection table.
containerd_extra_runtime_args:
  restrict_oom_score_adj: true
kube_proxy_conntrack_max_per_core: 0
# They share one disk too, and how full it is says nothing about them.
kubelet_config_extra_args:
  imageGCHighThresholdPercent: 100
  evictionHard:
    nodefs.available: 0%
    imagefs.available: 0%
END
}

# write_host_variables 'HOST...': of the settings for a shared kernel, only kubelet's can differ by host.
write_host_variables() {
  local host
  for host in $1; do
    if [[ ${HOST_KINDS[$host]:-} == vm* ]]; then
      install -D -m 644 /dev/stdin "$LAB/inventory/host_vars/$host.yml" <<<'kubelet_config_extra_args: {}'
    fi
  done
}

has_namespace_hosts() {
  local host
  for host in $(all_hosts); do [[ ${HOST_KINDS[$host]:-} == vm* ]] || return 0; done
  return 1
}

# write_inventory 'CONTROL_PLANE...' 'WORKER...' NETWORK_PLUGIN
write_inventory() {
  local variables=$LAB/inventory/group_vars
  mkdir -p "$variables"
  write_hosts "$1" "$2" >"$LAB/inventory/hosts.yaml"
  {
    write_access_variables
    echo
    write_cluster_variables "$(wc -w <<<"$1")" "$3"
    echo
    write_lab_variables
  } >"$variables/all.yml"
  if ((${#LATER_RELEASES[@]})); then write_upgrade_variables >"$LAB/inventory/upgrade.yml"; fi
  if has_namespace_hosts; then
    write_shared_kernel_variables >>"$variables/all.yml"
    write_host_variables "$1 $2"
  fi
}
