# shellcheck shell=bash disable=SC2154
# install.sh program|unpack|complete DESTINATION COPY [staged]: installs the download that has been delivered.
# An archive is kept as the file COPY, unless that is empty.
# A staged one waits there for an upgrade, and has its digest beside it once it is whole.
kind=$1 destination=$2 copy=$3 is_staged=${4:-}
if [[ $kind == program ]]; then folder=${destination%/*}; else folder=$destination; fi

# Beside the destination, so that the last move is a rename, and a noexec /var does not matter.
mkdir -p "$folder"
work=$folder/.keelwright-${digest:0:12}
rm -rf "$work"
mkdir "$work"
trap 'rm -rf "$work" "$file"' EXIT

if [[ $kind == program ]]; then
    programs=("$work/${destination##*/}")
    mv "$file" "${programs[0]}"
else
    mkdir "$work/files"
    tar -xzf "$file" --no-same-owner -C "$work/files"
    if [[ $copy ]]; then mkdir -p "${copy%/*}" && ln -f "$file" "$copy"; fi
    rm "$file"
    programs=()
    shopt -s globstar
    for program in "$work"/files/**; do
        # Not `-x`, which is false for every file on a noexec mount.
        [[ -f $program && $(stat -c %A "$program") == -??x* ]] || continue
        if [[ $kind == unpack || ! -s $folder/${program##*/} ]]; then programs+=("$program"); fi
    done
    ((${#programs[@]})) || exit 0
fi

placed=()
for program in "${programs[@]}"; do placed+=("$folder/${program##*/}"); done
chmod 755 "${programs[@]}"
# After a power cut, a program must be whole or absent.
flush "${programs[@]}"
if [[ ! $is_staged ]]; then for program in "${placed[@]}"; do own "$program"; done; fi
mv -f "${programs[@]}" "$folder/"
if [[ $is_staged ]]; then echo "$digest" >"$folder/.sha256"; fi
if have restorecon; then restorecon "${placed[@]}" || true; fi
