# shellcheck shell=bash
# packages.sh COMMAND=PACKAGE...
packages=("${@#*=}")

if [[ -s /run/keelwright/proxy ]]; then
    while IFS= read -r variable; do export "${variable?}"; done </run/keelwright/proxy
    rm /run/keelwright/proxy
fi

# `apt-get update` does not wait for its lock by itself, and unattended upgrades often hold it after boot.
apt_when_free() {
    local said until=$((SECONDS + 600))
    until said=$(apt-get -q -o Acquire::Retries=2 -o Dpkg::Use-Pty=0 "$@" 2>&1); do
        if [[ $said == *'dpkg was interrupted'* ]] && dpkg --configure -a; then continue; fi
        if [[ $said != *'Could not get lock'* ]] || ((SECONDS > until)); then
            echo "$said"
            return 1
        fi
        echo "waiting for another package manager: $(grep -m 1 'Could not get lock' <<<"$said")"
        sleep 3
    done
    echo "$said"
}

if have apt-get; then
    export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1
    # One dead source among several must not stop the install; if it matters, the install says so.
    apt_when_free update || true
    apt_when_free install -y --no-install-recommends -o Dpkg::Options::=--force-confold "${packages[@]}"
elif have dnf; then
    dnf install -y --setopt=install_weak_deps=False "${packages[@]}"
elif have yum; then
    yum install -y "${packages[@]}"
else
    die "this host has neither apt-get nor dnf: install ${packages[*]} by hand"
fi

for pair in "$@"; do
    have "${pair%%=*}" || die "the package ${pair#*=} did not bring the command ${pair%%=*}"
    # We run these two under units of our own.
    if [[ $pair == haproxy=* || $pair == keepalived=* ]]; then
        systemctl disable --now --quiet "${pair#*=}" 2>/dev/null || true
    fi
done
