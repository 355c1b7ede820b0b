# shellcheck shell=bash
# pull.sh [IMAGE | kubeadm | PROXY_VARIABLE=VALUE]...: one attempt at each image, all at once.
# `kubeadm` stands for all of kubeadm's own, pulled by it. Prints `unpacking IMAGE`, `pulled IMAGE`,
# `failed IMAGE WHY`, and every two seconds `alive`, `connection ...` and `layer ...`.
# Ends the pulls when nobody reads that.
images=()
for word; do
    if [[ $word == *=* ]]; then export "${word?}"; else images+=("$word"); fi
done
exec 4>&1

fetch() {
    if [[ $1 == kubeadm ]]; then
        kubeadm_images pull >/dev/null
    else
        ctr -n k8s.io images pull --local --hosts-dir /etc/containerd/certs.d "$1" |
            { grep -aq 'unpacking ' && echo "unpacking $1" >&4; cat >/dev/null; }
    fi
}

pull() {
    local said
    if said=$(fetch "$1" 2>&1); then
        echo "pulled $1"
    else
        echo "failed $1 $(grep -v -e '^$' -e --v=5 <<<"$said" | tail -n 1)"
    fi
}

report() {
    trap '' PIPE
    while sleep 2; do
        connections | sed 's/^/connection /' || true
        ctr -n k8s.io content active | sed '1d; s/^/layer /' || true
        echo alive || break
    done
    kill $$
}

# Job control gives each a process group, so that it ends with all its children.
set -m
pulls=()
for image in "${images[@]}"; do
    pull "$image" &
    pulls+=($!)
done
report 2>/dev/null &
reporter=$!
trap 'kill -- "${pulls[@]/#/-}" "-$reporter" 2>/dev/null || true' EXIT
wait "${pulls[@]}" 2>/dev/null
