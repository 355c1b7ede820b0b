# shellcheck shell=bash
# Stores the token on standard input, if this API server is healthy, and prints the cluster's CA.
api_ready || pass_on
kc apply --server-side --validate=false -f - >/dev/null
cat /etc/kubernetes/pki/ca.crt
