# shellcheck shell=bash
# time.sh UNIT: starts chrony with its present configuration. Its unit stops any other time service.
systemctl enable --quiet "$1"
lift_start_limit "$1"
systemctl restart "$1" || die "$1 does not start: $(journalctl -u "$1" -n 5 -o cat --no-pager)"
# In a container its unit is skipped without an error, as the clock is not the host's to set.
systemctl is-active --quiet "$1" || die "$1 does not run: $(journalctl -u "$1" -n 1 -o cat --no-pager)"
