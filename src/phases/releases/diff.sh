# shellcheck shell=bash
# diff.sh ARGUMENT...: what applying the objects on standard input would change. It prints nothing if that is nothing.
has_api || pass_on
status=0
# kubectl compares files, which may hold Secrets.
difference=$(TMPDIR=/dev/shm kc diff "$@") || status=$?
if ((status > 1)); then
    api_ready || pass_on
    exit 1
fi
sed -E '/^(diff|---) /d; s|^\+\+\+ .*/([^/[:space:]]+)[[:space:]].*|+++ \1|' <<<"$difference"
