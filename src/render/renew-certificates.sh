#!/bin/bash
# Written by Keelwright. Renews this control plane's certificates and restarts what holds them in memory.
set -euo pipefail
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

kubeadm certs renew all

# etcd rereads its certificates by itself. kubelet starts the others again.
for component in kube-controller-manager kube-scheduler kube-vip kube-apiserver; do
    containers=$(ctr -n k8s.io containers ls -q "labels.\"io.kubernetes.container.name\"==$component")
    for container in $containers; do
        ctr -n k8s.io tasks kill "$container" 2>/dev/null || true
    done
done

# The API server stops listening at once, then waits a minute for its watches, which do not end. Its
# successor cannot start until it has gone, so it gets only the time for the requests in flight.
sleep 10
for container in $containers; do
    ctr -n k8s.io tasks kill --signal KILL "$container" 2>/dev/null || true
done
