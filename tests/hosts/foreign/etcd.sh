#!/usr/bin/env bash
# etcd.sh VERSION ADDRESS: one etcd member as a service, with Kubespray's names for its files.
set -euo pipefail
name=etcd-v$1-linux-$(dpkg --print-architecture)
curl -fsS "http://10.77.0.1:8080/github.com/etcd-io/etcd/releases/download/v$1/$name.tar.gz" |
  tar -xz -C /usr/local/bin --strip-components 1

ssl=/etc/ssl/etcd/ssl
mkdir -p $ssl
cd $ssl
issue() { openssl req -x509 -newkey rsa:2048 -nodes -days 365 -keyout "$1-key.pem" -out "$1.pem" -subj "/CN=etcd-$1" "${@:2}" 2>/dev/null; }
issue ca
for role in member admin node; do
  issue $role-cp1 -CA ca.pem -CAkey ca-key.pem -addext basicConstraints=CA:FALSE \
    -addext "subjectAltName=IP:$2,IP:127.0.0.1" -addext extendedKeyUsage=serverAuth,clientAuth
done

cat >/etc/etcd.env <<END
ETCD_NAME=etcd1
ETCD_DATA_DIR=/var/lib/etcd
ETCD_LISTEN_CLIENT_URLS=https://$2:2379,https://127.0.0.1:2379
ETCD_ADVERTISE_CLIENT_URLS=https://$2:2379
ETCD_LISTEN_PEER_URLS=https://$2:2380
ETCD_INITIAL_ADVERTISE_PEER_URLS=https://$2:2380
ETCD_INITIAL_CLUSTER=etcd1=https://$2:2380
ETCD_PROXY=off
ETCD_ENABLE_V2=true
ETCD_EXPERIMENTAL_INITIAL_CORRUPT_CHECK=True
ETCD_ELECTION_TIMEOUT=2000
ETCD_CLIENT_CERT_AUTH=true
ETCD_TRUSTED_CA_FILE=$ssl/ca.pem
ETCD_CERT_FILE=$ssl/member-cp1.pem
ETCD_KEY_FILE=$ssl/member-cp1-key.pem
ETCD_PEER_TRUSTED_CA_FILE=$ssl/ca.pem
ETCD_PEER_CERT_FILE=$ssl/member-cp1.pem
ETCD_PEER_KEY_FILE=$ssl/member-cp1-key.pem
ETCDCTL_ENDPOINTS=https://127.0.0.1:2379
ETCDCTL_CACERT=$ssl/ca.pem
ETCDCTL_CERT=$ssl/admin-cp1.pem
ETCDCTL_KEY=$ssl/admin-cp1-key.pem
END
printf '%s\n' '[Service]' Type=notify EnvironmentFile=/etc/etcd.env ExecStart=/usr/local/bin/etcd \
  '[Install]' WantedBy=multi-user.target >/etc/systemd/system/etcd.service
systemctl daemon-reload
systemctl enable --quiet --now etcd
