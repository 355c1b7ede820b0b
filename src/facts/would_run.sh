# shellcheck shell=bash
# would_run.sh CONTAINERD_CONFIG KUBEADM_CONFIG [PATCH_NAME PATCH]...: prints what this host's own containerd and
# kubeadm make of our files, which go no further than a tmpfs.
[[ -d /run/keelwright ]] || install -d -m 700 /run/keelwright
work=$(mktemp -d -p /run/keelwright) || exit
trap 'rm -rf "$work"' EXIT
printf %s "$1" >"$work/config.toml"
containerd --config "$work/config.toml" config dump >"$work/dump" || exit
say containerd - <"$work/dump"
if [[ $2 ]]; then
    config=${2//\/etc\/keelwright\/patches/$work/patches}
    shift 2
    mkdir "$work/patches"
    while (($#)); do
        printf %s "$2" >"$work/patches/$1"
        shift 2
    done
    render_static_pods "$work/pods" <<<"$config" 2>"$work/said" || die "$(grep -v -e --v=5 "$work/said")"
    files manifest "$work"/pods/*.yaml
fi
echo complete
