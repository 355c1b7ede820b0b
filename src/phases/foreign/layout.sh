# shellcheck shell=bash
# layout.sh CERTIFICATE_FOLDER
folder=$1
link=/etc/kubernetes/pki

mkdir -p "$folder" /etc/kubernetes
if [[ ! -L $link ]]; then
    if [[ -d $link ]]; then
        find "$link" -mindepth 1 -maxdepth 1 -exec mv -t "$folder" {} +
        rmdir "$link"
    fi
    ln -s "$folder" "$link"
fi
