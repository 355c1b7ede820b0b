# shellcheck shell=bash disable=SC2154
# import.sh PLATFORM IMAGE...: gives containerd the archive that has been delivered, which holds these images.
platform=$1
shift
# Unless it is told, containerd also wants the blobs of every platform that this one can run, such as 32-bit ARM.
if ! said=$(ctr -n k8s.io images import --local --platform "$platform" "$file" 2>&1 >/dev/null); then
    # An image that is listed must be whole.
    ctr -n k8s.io images remove "$@" >/dev/null 2>&1 || true
    die "cannot import the images: $(tail -n 1 <<<"$said")"
fi

# kubelet deletes unused images when the disk fills, and here no registry would bring them back.
for image; do
    ctr -n k8s.io images label "$image" io.cri-containerd.pinned=pinned >/dev/null
done
