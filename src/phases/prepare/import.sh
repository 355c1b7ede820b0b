# shellcheck shell=bash
# import.sh IMAGE...: gives containerd the archive on standard input, which holds these images.
if ! said=$(ctr -n k8s.io images import --local - 2>&1 >/dev/null); then
    # An image that is listed must be whole.
    ctr -n k8s.io images remove "$@" >/dev/null 2>&1 || true
    die "cannot import the images: $(tail -n 1 <<<"$said")"
fi

# kubelet deletes unused images when the disk fills, and here no registry would bring them back.
for image; do
    ctr -n k8s.io images label "$image" io.cri-containerd.pinned=pinned >/dev/null
    echo "imported $image"
done
