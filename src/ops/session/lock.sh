# shellcheck shell=bash disable=SC2154
# lock.sh take|renew|release ID DESCRIPTION SECONDS
# `take` and `renew` print `ours TERM`, or when the lease ends and who holds it. TERM changes whenever the holder has.
verb=$1 id=$2 description=$3 seconds=$4
lease=/run/keelwright/lock

[[ -d /run/keelwright ]] || install -d -m 700 /run/keelwright
exec 9>>"$lease"
flock 9
# Uptime, unlike the clock, never jumps.
IFS=. read -r now _ </proc/uptime
# `reboot` puts its lease on the disk, and it runs again from the first time that anyone asks.
carried=$state_dir/lock-before-reboot
if [[ ! -s $lease && -s $carried ]]; then
    read -r holder _ who <"$carried"
    printf '%s %s %s\n' "$holder" "$((now + seconds))" "$who" >"$lease"
    rm -f "$carried"
fi
read -r holder until who <"$lease" || true

if [[ $verb == release ]]; then
    # A renewal of ours may still be on its way, and must not bring the lease back.
    if [[ ${holder:-} == "$id" ]]; then
        echo "$id 0 released" >"$lease"
        # The copies that were kept for other hosts, by this run or by one that died.
        rm -rf "$carried" "$state_dir/shared"
    fi
elif [[ -n ${holder:-} && $holder != "$id" ]] && ((until > now)); then
    printf '%s %s\n' "$until" "$who"
elif [[ $verb == renew && ${holder:-} == "$id" && $until == 0 ]]; then
    echo ours released
else
    [[ ${holder:-} == "$id" && -s $lease.term ]] || echo "$now-$$" >"$lease.term"
    printf '%s %s %s\n' "$id" "$((now + seconds))" "$description" >"$lease"
    read -r term <"$lease.term"
    echo "ours $term"
fi
