# shellcheck shell=bash
# What the lab needs from this machine, and the cache of what it builds.

# Each entry is COMMAND:PACKAGE.
PREREQUISITES=(
  age:age apt-ftparchive:apt-utils busybox:busybox curl:curl dnsmasq:dnsmasq-base
  docker-registry:docker-registry ip:iproute2 jq:jq mmdebstrap:mmdebstrap
  setpriv:util-linux skopeo:skopeo ssh:openssh-client
)
DEBIAN_KEYRING=/usr/share/keyrings/debian-archive-keyring.gpg

# install_prerequisites [FURTHER_ENTRY...]
install_prerequisites() {
  local entry missing=()
  for entry in "${PREREQUISITES[@]}" "$@"; do
    command -v "${entry%:*}" >/dev/null || missing+=("${entry#*:}")
  done
  [[ -e $DEBIAN_KEYRING ]] || missing+=(debian-archive-keyring)
  ((${#missing[@]})) || return 0
  command -v apt-get >/dev/null || die "the lab needs Debian or Ubuntu; missing here: ${missing[*]}"

  say "installing ${missing[*]}"
  mkdir -p "$CACHE"
  (
    flock 9
    # The registry's package would otherwise listen on this machine's own network from now on.
    if [[ ${missing[*]} == *docker-registry* && -d /run/systemd/system ]]; then
      systemctl mask docker-registry.service
    fi
    # One broken third-party source must not stop us: the install says if a list is really missing.
    apt-get update -qq || true
    DEBIAN_FRONTEND=noninteractive apt-get install -qq -y -o DPkg::Lock::Timeout=300 \
      --no-install-recommends "${missing[@]}" >/dev/null
  ) 9>"$CACHE/prerequisites.lock" >&2 </dev/null
}

# cached NAME BUILDER ARGUMENT...
# Prints the folder that `BUILDER FOLDER ARGUMENT...` filled, and builds it first if need be. The
# folder is named after the arguments and the builder's source file, so a changed recipe is rebuilt
# along with everything made from it, and checkouts of different ages can share one cache.
cached() {
  local name=$1 builder=$2 recipe folder
  shift 2
  recipe=$(shopt -s extdebug && declare -F "$builder" | cut -d' ' -f3-)
  folder=$CACHE/$name-$({ cat "$recipe" && echo "$*"; } | sha256 | cut -c1-12)
  if [[ ! -d $folder ]]; then
    mkdir -p "$CACHE"
    (
      flock 9
      [[ -d $folder ]] || build_into "$folder" "$builder" "$@"
    ) 9>"$CACHE/$name.lock"
  fi
  echo "$folder"
}

# The builder gets an empty scratch folder in $WORK. Its result appears whole or not at all.
build_into() {
  local folder=$1 builder=$2 status
  shift 2
  local WORK=$folder.work
  say "building ${folder##*/}"
  rm -rf --one-file-system "$WORK"
  mkdir -p "$WORK/result"
  # Not `builder || ...`: that would switch off `set -e` inside the builder.
  set +e
  (
    set -e
    umask 022
    "$builder" "$WORK/result" "$@"
  ) </dev/null >"$WORK/log" 2>&1
  status=$?
  set -e
  if ((status)); then
    tail -n 20 "$WORK/log" >&2
    die "could not build ${folder##*/}; the whole log is $WORK/log"
  fi
  mv "$WORK/result" "$folder"
  rm -rf --one-file-system "$WORK"
}
