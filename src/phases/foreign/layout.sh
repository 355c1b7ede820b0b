# shellcheck shell=bash
# layout.sh SYSCTL_FILE CERTIFICATE_FOLDER: the file may be absent, and the folder empty.
sysctls=$1 folder=$2
link=/etc/kubernetes/pki

if [[ -e $sysctls ]]; then
    while read -r key _ value; do
        path=/proc/sys/${key//.//}
        if [[ $key != \#* && -e $path && $(<"$path") != "$value" ]]; then echo "$value" >"$path"; fi
    done <"$sysctls"
fi
if [[ -n $folder && ! -L $link ]]; then
    mkdir -p "$folder" /etc/kubernetes
    if [[ -d $link ]]; then
        find "$link" -mindepth 1 -maxdepth 1 -exec mv -t "$folder" {} +
        rmdir "$link"
    fi
    ln -s "$folder" "$link"
fi
