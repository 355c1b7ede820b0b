# shellcheck shell=bash
# Runs as the login user, and prints how that user becomes root.
if ((EUID == 0)); then
    echo root
elif sudo -n -- bash -c true; then
    echo sudo
fi
