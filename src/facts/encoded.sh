# shellcheck shell=bash
# For scripts that print `KIND NAME BASE64` lines, and change nothing.
set +e +o pipefail
shopt -s nullglob

say() { printf '%s %s %s\n' "$1" "$2" "$(base64 -w 0)"; }

# files KIND PATH...: each file, or all below a directory.
files() {
    local kind=$1 path
    shift
    (($#)) || return 0
    while IFS= read -r path; do
        # shellcheck disable=SC2094  # The path is only printed, not written to.
        say "$kind" "$path" <"$path"
    done < <(find -L "$@" -type f -size -256k ! -path '* *' 2>/dev/null)
}

process() { echo "/proc/$(systemctl show --property MainPID --value "$1")"; }
