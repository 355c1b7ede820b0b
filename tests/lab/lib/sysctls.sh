# shellcheck shell=bash
# Settings of the shared kernel that a host may write, because it sees a plain file in place of each.

# The values are a stock kernel's, so that the product has to set what it needs.
declare -A STAND_IN_SYSCTLS=(
  [vm/overcommit_memory]=0
  [vm/panic_on_oom]=0
  [kernel/panic]=0
  [kernel/panic_on_oops]=0
  [kernel/keys/root_maxkeys]=1000000
  [kernel/keys/root_maxbytes]=25000000
  [fs/inotify/max_user_instances]=128
  # Since Linux 5.11 this grows with the memory; this is the least that it can be.
  [fs/inotify/max_user_watches]=8192
)

# Prints a drop-in for systemd-sysctl.service.
sysctl_drop_in() {
  printf '%s\n' "# Any other setting is the real machine's." '[Service]' ExecStart=
  echo "ExecStart=/usr/lib/systemd/systemd-sysctl$(printf ' --prefix=/%s' net "${!STAND_IN_SYSCTLS[@]}")"
}
