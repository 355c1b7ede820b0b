# shellcheck shell=sh
# repeat.sh SECONDS COMMAND: in a test pod. Repeats the command until it succeeds, or the time is up.
end=$(($(date +%s) + $1))
until sh -c "$2"; do
    [ "$(date +%s)" -lt "$end" ] || exit 1
    sleep 1
done
