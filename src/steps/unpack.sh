# shellcheck shell=bash disable=SC2154
# Puts in place the files of the base64 archive on standard input.
make_state_dir
work=$state_dir/unpacked
rm -rf "$work"
mkdir "$work"
trap 'rm -rf "$work"' EXIT
base64 -d >"$work/archive"
[[ -s $work/archive ]] || exit 0
mkdir "$work/files"
tar -xzpf "$work/archive" -C "$work/files"
while IFS= read -r -d '' file; do
    path=${file#"$work/files"}
    # shellcheck disable=SC2094  # stat only reads the mode.
    place "$path" "$(stat -c %a "$file")" <"$file"
    echo "copied $path"
done < <(find "$work/files" -type f -print0)
