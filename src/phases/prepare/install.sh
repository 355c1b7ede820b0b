# shellcheck shell=bash
# install.sh program|unpack|complete DESTINATION SHA256: installs the download on standard input.
kind=$1 destination=$2 wanted=$3
if [[ $kind == program ]]; then folder=${destination%/*}; else folder=$destination; fi

# Beside the destination, so that the last move is a rename, and a noexec /tmp does not matter.
mkdir -p "$folder"
work=$folder/.keelwright-${wanted:0:12}
rm -rf "$work"
mkdir "$work"
trap 'rm -rf "$work"' EXIT

got=$(tee "$work/download" | sha256sum)
[[ $got == "$wanted "* ]] || die "the upload for $destination arrived damaged or cut short"

put() {
    chmod 755 "$1"
    # After a power cut, a program must be whole or absent.
    sync "$1"
    own "$2"
    mv -f "$1" "$2"
    if have restorecon; then restorecon "$2" || true; fi
}

if [[ $kind == program ]]; then
    put "$work/download" "$destination"
    exit
fi
mkdir "$work/files"
tar -xzf "$work/download" --no-same-owner -C "$work/files"
while IFS= read -r -d '' program; do
    if [[ $kind == unpack || ! -s $folder/${program##*/} ]]; then put "$program" "$folder/${program##*/}"; fi
done < <(find "$work/files" -type f -perm -u=x -print0)
