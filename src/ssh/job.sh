# shellcheck shell=bash disable=SC2154
# job.sh NAME ID SECONDS [COMMAND...]: starts the command detached unless it has been, then follows it.
# The command is ended once it has printed nothing for that many seconds; with 0, never.
name=$1 id=$2 seconds=$3
shift 3
unit=keelwright-job-$name
dir=$state_dir/jobs/$name
make_state_dir
mkdir -p "$dir"

# The unit's whole program. When it ends, systemd ends whatever it has started.
# shellcheck disable=SC2317,SC2329
supervise() {
    local dir=$1 limit=$2 quiet=0 size last=0
    "${@:3}" >"$dir/log" 2>&1 &
    local command=$!
    # Pauses are counted, as the clock of a new machine may jump.
    while ((limit)) && sleep 5; do
        size=$(stat -c %s "$dir/log")
        ((quiet = size == last ? quiet + 5 : 0, last = size, quiet < limit)) && continue
        echo 124 >"$dir/status"
        kill $$
        break
    done &
    wait "$command"
    echo $? >"$dir/status"
}

exec 9>"$dir/start.lock"
flock 9
if (($#)) && ! systemctl is-active --quiet "$unit" && ! grep -qsxF -- "$id" "$dir/id"; then
    # The first attempt's error is usually the cause, and later ones its consequences.
    if [[ -s $dir/log && ! -e $dir/first-failure.log ]] && ! grep -qsx 0 "$dir/status"; then
        cp "$dir/log" "$dir/first-failure.log"
    fi
    # After a power cut, the last job's status must not pass for this one's.
    : >"$dir/status"
    flush "$dir/status"
    : >"$dir/log"
    # systemd would expand dollar signs and percent signs on a unit's command line.
    {
        declare -f supervise
        printf '%q ' supervise "$dir" "$seconds" "$@"
    } >"$dir/run"
    systemctl reset-failed "$unit" 2>/dev/null || true
    systemd-run --quiet --collect --unit "$unit" --setenv "PATH=$PATH" --setenv HOME=/root \
        --setenv "timeout_scale=$timeout_scale" /bin/bash "$dir/run"
fi
printf '%s\n' "$id" >"$dir/id"
touch "$dir/log"
exec 9>&-

# Nothing ever comes on 8, so reading it is a pause that starts no program.
exec 8<> <(:)
# Not `tail --pid`, which in uutils can lose the last lines.
pid=$(systemctl show --property MainPID --value "$unit")
{
    while ((${pid:-0})) && kill -0 "$pid" 2>/dev/null; do
        if IFS= read -r -N 1 first; then printf %s "$first" && cat; fi
        read -r -t 0.1 -u 8 || true
    done
    cat
} <"$dir/log"
if [[ ! -s $dir/status ]]; then
    # On a full disk this fails as the job's own write did, and says why.
    echo >"$dir/write-test" || die "the $name job could not record its result in $dir"
    rm "$dir/write-test"
    die "the $name job was cut short: the host restarted, or somebody stopped it"
fi
status=$(<"$dir/status")
if ((status == 0)); then rm -f "$dir/first-failure.log"; fi
exit "$status"
