# shellcheck shell=bash
# Prints two lines of JSON: the members, and their health.
etcd_ctl member list -w json
etcd_ctl endpoint health --cluster --command-timeout "$(scaled 3)s" -w json 2>/dev/null || true
