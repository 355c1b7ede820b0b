# shellcheck shell=bash disable=SC2154
# job.sh NAME ID SECONDS [COMMAND...]: starts the command detached unless it has been, then follows it.
name=$1 id=$2 seconds=$3
shift 3
unit=keelwright-job-$name
dir=$state_dir/jobs/$name
make_state_dir
mkdir -p "$dir"

exec 9>"$dir/start.lock"
flock 9
if (($#)) && ! systemctl is-active --quiet "$unit" && ! grep -qsxF -- "$id" "$dir/id"; then
    # The first attempt's error is usually the cause, and later ones its consequences.
    if [[ -s $dir/log && ! -e $dir/first-failure.log ]] && ! grep -qsx 0 "$dir/status"; then
        cp "$dir/log" "$dir/first-failure.log"
    fi
    rm -f "$dir/status"
    : >"$dir/log"
    # systemd would expand dollar signs and percent signs on a unit's command line.
    {
        printf '%q ' timeout "$seconds" "$@"
        printf '>%q 2>&1\necho $? >%q\n' "$dir/log" "$dir/status"
    } >"$dir/run"
    systemctl reset-failed "$unit" 2>/dev/null || true
    systemd-run --quiet --collect --unit "$unit" --setenv "PATH=$PATH" --setenv HOME=/root /bin/bash "$dir/run"
fi
printf '%s\n' "$id" >"$dir/id"
exec 9>&-

pid=$(systemctl show --property MainPID --value "$unit")
if [[ ${pid:-0} != 0 ]]; then
    tail -n +1 -f -s 0.1 --pid "$pid" "$dir/log"
else
    cat "$dir/log"
fi
[[ -s $dir/status ]] || die "$name was cut short: the host restarted, or somebody stopped it"
status=$(<"$dir/status")
if ((status == 124)); then echo "$name did not finish within $seconds s"; fi
if ((status == 0)); then rm -f "$dir/first-failure.log"; fi
exit "$status"
