# shellcheck shell=bash disable=SC2154
# For ask.sh: `payload` holds curl's settings, one a line. They reach it on standard input, as they hold logins.

probe_curl() {
    local line file options=() authorities=() authority why status pem='' system=('')
    while IFS= read -r line; do
        case $line in
            'ca '*)
                [[ -r ${line#* } ]] || { say "untrusted its CA file ${line#* } is not on the host" && return; }
                authorities+=("${line#* }")
                ;;
            'ca-folder '*) for file in "${line#* }"/*.crt; do [[ ! -r $file ]] || authorities+=("$file"); done ;;
            'ca-line '*) pem+=${line#* }$'\n' ;;
            ca-only) system=() options+=('capath = "/nonexistent"') ;;
            *) options+=("$line") ;;
        esac
    done < <(printf '%s\n' "$payload" 2>/dev/null)

    if [[ -n $pem ]]; then
        # Some builds of curl cannot read this from a pipe. The file has no name, so nothing is left behind.
        file=$(mktemp) && printf %s "$pem" >"$file" && exec 6<"$file" && authorities+=(/proc/self/fd/6)
        rm -f "$file"
    fi

    # containerd trusts the given authorities and the system's; curl takes one file at a time.
    for authority in "${authorities[@]}" "${system[@]}"; do
        why=$(
            exec 5>&1
            printf '%s\n' "${options[@]}" |
                curl -q --config - --silent --show-error --globoff --proto =http,https --include --raw \
                    --suppress-connect-headers ${authority:+--cacert "$authority"} 2>&5 | say_data >&4
            exit "${PIPESTATUS[1]}"
        )
        status=$?
        ((status == 51 || status == 60)) || break
    done
    why=${why#*curl: (*) }
    why=${why%%$'\n'*}
    case $status in
        # 23: say_data had read enough.
        0 | 23) say_response ;;
        5 | 6) say no-such-name ;;
        51 | 60 | 77) say "untrusted ${why#SSL*: }" ;;
        *) say "curl-failed $why" ;;
    esac
}
