# shellcheck shell=bash
cri_ready() {
    local plugins
    plugins=$(timeout 5 ctr plugins ls 2>/dev/null) && grep -qE '^io.containerd.grpc.v1 +cri .* ok' <<<"$plugins"
}
