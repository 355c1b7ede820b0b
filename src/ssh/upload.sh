# shellcheck shell=bash disable=SC2154
# For scripts that take an upload. Takes KEY OFFSET off the end of their arguments.
# What has arrived is kept in the file $upload until the script has succeeded.
upload=$state_dir/uploads/${*: -2:1} offset=${*: -1}
set -- "${@:1:$#-2}"
make_state_dir
mkdir -p "${upload%/*}"
: >>"$upload"
exec 6<"$upload"
# An attempt whose connection went silent may still have the file open for writing, so it is left with the old one.
if ! flock --nonblock 6; then
    cp "$upload" "$upload.part"
    mv -f "$upload.part" "$upload"
    exec 6<"$upload"
    flock 6
fi
arrived=$(stat -c %s "$upload")
if ((arrived != offset)); then
    echo "$arrived"
    exit 76
fi

# Prints the whole upload: what had arrived, and the rest as it comes.
receive() {
    cat "$upload"
    tee -a "$upload"
}
