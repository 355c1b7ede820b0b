# shellcheck shell=bash
# packages.sh apt|dnf PACKAGES [VARIABLE=VALUE]...: has the package manager fetch and verify each source's index.
# With PACKAGES, it also fetches the lists, and simulates installing them.
# It works on a tmpfs in a mount namespace of its own, so the host's lists, cache and locks are untouched.
manager=$1 packages=$2
shift 2
for variable; do export "${variable?}"; done

# refresh_apt SECONDS PACKAGES
refresh_apt() {
    local target names unwanted=(deb::{Translations,DEP-11,DEP-11-icons,DEP-11-icons-small,CNF,Contents-deb,Contents-udeb} deb-src::Sources)
    local options=(-q -c "$TMPDIR/config" -o "Dir::State::lists=$TMPDIR/lists" -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache=
        -o Dir::Log::Planner= -o Debug::NoLocking=1 -o Acquire::Retries=0
        -o "Acquire::http::Timeout=$1" -o "Acquire::https::Timeout=$1")
    mkdir "$TMPDIR/lists"
    read -ra names <<<"$2"
    printf '#clear APT::Update::%s;\n' Pre-Invoke Post-Invoke Post-Invoke-Success >"$TMPDIR/config"
    # Without its list of packages, a source is one small file.
    [[ $2 ]] || unwanted+=(deb::Packages)
    for target in "${unwanted[@]}"; do options+=(-o "Acquire::IndexTargets::$target::DefaultEnabled=false"); done
    # No list has a default release yet, which apt would take for an error.
    [[ $2 ]] || apt-get "${options[@]}" -o APT::Default-Release= check 2>&1 | sed 's/^/check /'
    timeout $(($1 * 3)) apt-get "${options[@]}" update
    local status=$?
    grep -Hsm1 '^Origin: ' "$TMPDIR"/lists/*InRelease | sed 's/^/index /'
    [[ -z $2 ]] || apt-get "${options[@]}" install --simulate --no-install-recommends "${names[@]}" 2>&1 | sed 's/^/install /'
    return "$status"
}

# refresh_dnf SECONDS PACKAGES
refresh_dnf() {
    # These plugins write to /etc.
    local names options=("--disableplugin=subscription-manager,product-id"
        "--setopt="{cachedir,system_cachedir,logdir,persistdir}"=$TMPDIR" "--setopt=timeout=$(($1 / 3))" "--setopt=retries=1")
    read -ra names <<<"$2"
    timeout "$1" dnf "${options[@]}" -y makecache || return
    timeout "$1" dnf "${options[@]}" --cacheonly --assumeno install "${names[@]}" 2>&1 | sed 's/^/install /'
}

# shellcheck disable=SC2016
unshare --mount bash -c "$(declare -f refresh_apt refresh_dnf)"'
    export TMPDIR=/dev/shm
    mount -n -t tmpfs -o size=512m,mode=1777 tmpfs "$TMPDIR" || exit
    "refresh_$0" "$@" 2>&1
    echo "status $? $SECONDS"' "$manager" "$(scaled 15)" "$packages"
