# shellcheck shell=bash disable=SC2154
# Collects a benchmark's figures in the folder $work, a file each and a line a run.

note() { echo "$2" >>"$work/figure $1"; }
last() { tail -n 1 "$work/figure $1"; }

# since START [END], in seconds.
since() { awk -v start="$1" -v end="${2:-$EPOCHREALTIME}" 'BEGIN { printf "%.3f\n", end - start }'; }

# show NAME: the median of the numbers on standard input, and then all of them in their order.
show() {
  local runs
  runs=$(cat)
  sort -g <<<"$runs" | awk -v name="$1" -v runs="$(xargs printf ' %.3g' <<<"$runs")" '
    { value[NR] = $1 }
    END { printf "%-32s %8.3f   runs:%s\n", name, (value[int((NR + 1) / 2)] + value[int(NR / 2) + 1]) / 2, runs }'
}

medians() {
  local figure
  for figure; do show "$figure" <"$work/figure $figure"; done
}

# Pair by pair, so that a machine whose speed drifts treats both sides alike.
ratio() { paste "$work/figure $1" "$work/figure $2" | awk '{ print $1 / $2 }' | show "$1 / $2"; }
