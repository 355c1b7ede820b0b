# shellcheck shell=bash
# kubectl.sh ARGUMENT...
has_api || pass_on
kc "$@" && exit
api_ready || pass_on
exit 1
