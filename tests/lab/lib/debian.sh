# shellcheck shell=bash
# Everything that comes from Debian: the hosts' root file system, their apt repository, and programs.

HOST_SUITE=trixie
BARE_PACKAGES=systemd,systemd-sysv,dbus,openssh-server,sudo,iproute2,iputils-ping,procps,kmod,curl,ca-certificates
REPOSITORY_PACKAGES=(
  haproxy keepalived conntrack iptables nftables ipset ipvsadm socat ethtool
  firewalld ufw iputils-arping tinyproxy
)

# The mirror that this machine's apt uses, if it uses one of Debian's.
debian_mirror() {
  local mirror
  # shellcheck disable=SC2016  # apt expands this.
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
  echo "${mirror:-http://deb.debian.org/debian}"
}

build_root() {
  local root=$1
  unshare --mount mmdebstrap --mode=root --variant=apt --include="$BARE_PACKAGES" \
    --keyring="$DEBIAN_KEYRING" --aptopt='Acquire::Check-Valid-Until "false"' \
    --dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/man/*' \
    --dpkgopt='path-exclude=/usr/share/locale/*' \
    "$HOST_SUITE" "$root" "deb $(debian_mirror) $HOST_SUITE main"
  # A password of `*` matches nothing, but unlike `!` does not lock the account against keys.
  chroot "$root" useradd --create-home --shell /bin/bash --uid 1000 --password '*' "$LOGIN"
  rm -f "$root"/etc/ssh/ssh_host_* "$root"/var/lib/dbus/machine-id "$root"/etc/apt/apt.conf.d/99mmdebstrap
}

# An apt of its own for SUITE, so that this machine's sources and lists stay as they are.
build_package_lists() {
  local lists=$1 suite=$2
  mkdir -p "$lists/lists/partial" "$lists/empty"
  echo "deb [signed-by=$DEBIAN_KEYRING] $(debian_mirror) $suite main" >"$lists/sources.list"
  suite_apt "$lists" update --error-on=any
}

suite_apt() {
  local lists=$1
  shift
  mkdir -p "$WORK/apt/archives/partial"
  apt-get -q -o Dir::Etc::SourceList="$lists/sources.list" -o Dir::Etc::SourceParts="$lists/empty" \
    -o Dir::Etc::PreferencesParts="$lists/empty" -o Dir::State::Lists="$lists/lists" \
    -o Dir::State::status=/dev/null -o Dir::State::extended_states="$WORK/apt/states" \
    -o Dir::Cache="$WORK/apt" -o Debug::NoLocking=true -o APT::Sandbox::User=root \
    -o Acquire::Check-Valid-Until=false -o Acquire::Languages=none -o Acquire::Retries=3 \
    -o APT::Install-Recommends=false "$@"
}

# fetch_packages FOLDER SUITE APT_ARGUMENT...
# The lists are fetched once a day at most: a suite under development soon drops what older ones name.
fetch_packages() {
  local folder=$1 suite=$2 lists
  shift 2
  lists=$(cached "lists-$suite" build_package_lists "$suite" "$(date -u +%F)")
  mkdir -p "$folder/partial"
  (cd "$folder" && suite_apt "$lists" -o Dir::Cache::Archives="$folder" "$@")
  rmdir "$folder/partial"
}

build_apt_repository() {
  local repository=$1/debian root=$2
  fetch_packages "$repository" "$HOST_SUITE" -o Dir::State::status="$root/var/lib/dpkg/status" \
    install --download-only -y "${REPOSITORY_PACKAGES[@]}"
  cd "$repository" || return
  # apt stores an epoch's colon as %3a, which a web server would decode.
  local package
  for package in *%3a*; do mv "$package" "${package//%3a/_}"; done
  apt-ftparchive packages . >Packages
  apt-ftparchive release . >"$WORK/Release"
  mv "$WORK/Release" Release
}

# unpack_packages FOLDER PACKAGE_FILE...; each package's upstream version goes in FOLDER/versions.
unpack_packages() {
  local folder=$1 package
  shift
  mkdir -p "$folder/versions"
  for package; do
    dpkg-deb --extract "$package" "$folder"
    dpkg-deb --field "$package" Version | sed -E 's/^[0-9]+://; s/[^0-9.].*//' \
      >"$folder/versions/$(dpkg-deb --field "$package" Package)"
  done
  rm -rf "$folder"/usr/share/{doc,man,locale,lintian} "$folder"/usr/lib/*/gconv
}

# build_programs FOLDER SUITE PACKAGE...: the files of just these packages.
build_programs() {
  local folder=$1 suite=$2
  shift 2
  fetch_packages "$WORK/packages" "$suite" download "$@"
  unpack_packages "$folder" "$WORK"/packages/*.deb
}

# build_programs_with_libraries FOLDER PACKAGE...: the same with all that they depend on.
build_programs_with_libraries() {
  local folder=$1
  shift
  fetch_packages "$WORK/packages" "$HOST_SUITE" install --download-only -y "$@"
  unpack_packages "$folder" "$WORK"/packages/*.deb
}
