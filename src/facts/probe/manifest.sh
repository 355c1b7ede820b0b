# shellcheck shell=bash disable=SC2154
# For ask.sh: `host` is a manifest's URL, and `payload` holds its settings, one a line.

# request URL [OPTION...]: sets `code` and `headers`, or says why it could not.
# Options reach curl on its standard input, as they hold logins.
request() {
    local authority status tunnel
    # containerd trusts the given authorities and the system's; curl takes one file at a time.
    for authority in "${authorities[@]}"; do
        headers=$(printf '%s\n' "${options[@]}" "${@:2}" |
            curl -q --config - --silent --show-error --globoff --proto =http,https --output /dev/null \
                --dump-header - --write-out '\n%{http_code} %{http_connect}' \
                ${authority:+--cacert "$authority"} --url "$1" 2>&1)
        status=$?
        ((status == 51 || status == 60)) || break
    done
    read -r code tunnel <<<"${headers##*$'\n'}"
    local why=${headers#*curl: (*) }
    why=${why%%$'\n'*}
    case $status in
        0) return ;;
        5 | 6) say no-such-name ;;
        51 | 60 | 77) say "untrusted ${why#SSL*: }" ;;
        *) if [[ $tunnel == [345]?? ]]; then say "failed the proxy answers with status $tunnel"; else say "failed $why"; fi ;;
    esac
    return 1
}

probe_manifest() {
    local line file options=() authorities=() login='' code headers
    local basic='www-authenticate: *basic' realm='www-authenticate: *bearer [^[:cntrl:]]*realm="([^"]+)"'
    local service='service="([^"]+)"'
    while IFS= read -r line; do
        case $line in
            'ca '*)
                [[ -r ${line#* } ]] || { say "untrusted its CA file ${line#* } is not on the host" && return; }
                authorities+=("${line#* }")
                ;;
            'ca-folder '*) for file in "${line#* }"/*.crt; do [[ ! -r $file ]] || authorities+=("$file"); done ;;
            'user '*) login=$line ;;
            *) options+=("$line") ;;
        esac
    done < <(printf '%s\n' "$payload")
    authorities+=('')

    request "$host" head || return
    # This stands if there is no login to try, or no time left to try it.
    say "status $code"
    [[ $code == 401 ]] || return
    shopt -s nocasematch
    if [[ $headers =~ $basic ]]; then
        if [[ -n $login ]]; then request "$host" head "$login" || return; fi
        if [[ $code == 40[13] ]]; then say login-refused; else say "status $code"; fi
    elif [[ -n $login && $headers =~ $realm ]]; then
        local issuer=${BASH_REMATCH[1]}
        if [[ $headers =~ $service ]]; then issuer+="?service=${BASH_REMATCH[1]// /%20}"; fi
        request "$issuer" "$login" || return
        if [[ $code == 401 ]]; then say login-refused; fi
    fi
}
