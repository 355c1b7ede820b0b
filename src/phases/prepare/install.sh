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

if [[ $kind == program ]]; then
    programs=("$work/${destination##*/}")
    mv "$work/download" "${programs[0]}"
else
    mkdir "$work/files"
    tar -xzf "$work/download" --no-same-owner -C "$work/files"
    programs=()
    while IFS= read -r -d '' program; do
        if [[ $kind == unpack || ! -s $folder/${program##*/} ]]; then programs+=("$program"); fi
    done < <(find "$work/files" -type f -perm -u=x -print0)
    ((${#programs[@]})) || exit 0
fi

placed=()
for program in "${programs[@]}"; do placed+=("$folder/${program##*/}"); done
chmod 755 "${programs[@]}"
# After a power cut, a program must be whole or absent.
sync "${programs[@]}"
for program in "${placed[@]}"; do own "$program"; done
mv -f "${programs[@]}" "$folder/"
if have restorecon; then restorecon "${placed[@]}" || true; fi
