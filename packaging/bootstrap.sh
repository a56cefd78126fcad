#!/bin/sh
# The entry point of an OpenSandbox sandbox, which starts execd and the workload:
#   bootstrap.sh [COMMAND [ARGUMENT...] | -c TEXT]
# It runs in any image and as any user. Its names begin with boot_, since it shares them with the
# environment and with the user's script.
# shellcheck disable=SC2317 # boot_try and the traps call functions by name

boot_ca=/opt/opensandbox/mitmproxy-ca-cert.pem
boot_ca_name=opensandbox-mitmproxy
boot_ca_seconds=300

boot_warn() {
    printf 'bootstrap.sh: %s\n' "$*" >&2
}

boot_has() {
    command -v "$1" >/dev/null 2>&1
}

boot_is_true() {
    case $1 in
    1 | [Tt][Rr][Uu][Ee] | [Yy][Ee][Ss] | [Oo][Nn]) return 0 ;;
    *) return 1 ;;
    esac
}

boot_make_env_file() {
    case $EXECD_ENVS in
    ?*/*) mkdir -p "${EXECD_ENVS%/*}" 2>/dev/null ;;
    esac
    # Not `:`, whose failed redirection would end the shell.
    [ -e "$EXECD_ENVS" ] || true 2>/dev/null >>"$EXECD_ENVS" ||
        boot_warn "cannot create $EXECD_ENVS; set EXECD_ENVS to a path that this user can write"
}

# Another container writes the file, so it may be there and not yet whole.
boot_wait_for_ca() {
    boot_waited=0
    until grep -q 'END CERTIFICATE' "$boot_ca" 2>/dev/null; do
        [ "$boot_waited" -lt "$boot_ca_seconds" ] || return 1
        [ "$boot_waited" -gt 0 ] || boot_warn "waiting for $boot_ca"
        sleep 1
        boot_waited=$((boot_waited + 1))
    done
}

boot_find_system_bundle() {
    for boot_system_bundle in /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt \
        /etc/ssl/ca-bundle.pem /etc/ssl/cert.pem; do
        [ ! -r "$boot_system_bundle" ] || return 0
    done
    boot_system_bundle=
}

# boot_add_anchor FOLDER COMMAND...
boot_add_anchor() {
    mkdir -p "$1" && cat "$boot_ca" >"$1/$boot_ca_name.crt" && shift && "$@"
}

boot_trust_in_system() {
    if boot_has update-ca-trust; then
        boot_anchors=/etc/pki/ca-trust/source/anchors
        [ ! -d /etc/ca-certificates/trust-source ] ||
            boot_anchors=/etc/ca-certificates/trust-source/anchors
        boot_add_anchor "$boot_anchors" update-ca-trust extract
    elif boot_has update-ca-certificates; then
        boot_anchors=/usr/local/share/ca-certificates
        [ ! -d /etc/pki/trust/anchors ] || boot_anchors=/etc/pki/trust/anchors
        boot_add_anchor "$boot_anchors" update-ca-certificates
    else
        # Alpine has a bundle and no tool to update it.
        [ -n "$boot_system_bundle" ] && { echo && cat "$boot_ca"; } >>"$boot_system_bundle"
    fi
}

# Chromium reads this database, and not the system's bundle.
boot_trust_in_nss() {
    boot_has certutil || return 0
    boot_nss=${HOME:-}/.pki/nssdb
    mkdir -p "$boot_nss" || return
    [ -f "$boot_nss/cert9.db" ] || certutil -d "sql:$boot_nss" -N --empty-password || return
    # A restarted sandbox has the certificate of its last run.
    certutil -d "sql:$boot_nss" -D -n "$boot_ca_name"
    certutil -d "sql:$boot_nss" -A -n "$boot_ca_name" -t C,, -i "$boot_ca"
}

boot_trust_in_jdks() {
    boot_keytool=$(readlink -f "$(command -v keytool)")
    boot_seen=: boot_failed=0
    for boot_jdk in "${JAVA_HOME:-}" "${boot_keytool%/bin/keytool}" /usr/lib/jvm/* /opt/java/*; do
        [ -x "$boot_jdk/bin/keytool" ] || continue
        for boot_store in "$boot_jdk/lib/security/cacerts" "$boot_jdk/jre/lib/security/cacerts"; do
            [ -f "$boot_store" ] || continue
            # Several JDKs often link to one store, and each run of keytool starts a JVM.
            boot_store=$(readlink -f "$boot_store")
            case $boot_seen in *":$boot_store:"*) continue ;; esac
            boot_seen=$boot_seen$boot_store:
            set -- -alias "$boot_ca_name" -keystore "$boot_store" -storepass changeit -noprompt
            "$boot_jdk/bin/keytool" -delete "$@"
            "$boot_jdk/bin/keytool" -importcert -file "$boot_ca" "$@" || boot_failed=1
        done
    done
    return "$boot_failed"
}

# These variables replace the trusted roots, so the bundle must hold the earlier ones too.
boot_merge_bundle() {
    boot_bundle=${boot_ca%/*}/merged-ca-certificates.pem
    true >>"$boot_bundle" || boot_bundle=$(mktemp) || return
    boot_roots=$(
        for boot_file in "$boot_system_bundle" "${SSL_CERT_FILE:-}" "${REQUESTS_CA_BUNDLE:-}"; do
            [ ! -r "$boot_file" ] || { cat "$boot_file" && echo; }
        done
        cat "$boot_ca"
    )
    printf '%s\n' "$boot_roots" >"$boot_bundle" || return
    # Commands may run as other users.
    chmod a+r "$boot_bundle"
    export SSL_CERT_FILE="$boot_bundle" REQUESTS_CA_BUNDLE="$boot_bundle"
}

# boot_try FUNCTION WHAT: a store that this user cannot write must not stop the sandbox.
boot_try() {
    "$1" </dev/null >/dev/null 2>&1 || boot_warn "cannot add the proxy's certificate to $2"
}

boot_trust_proxy() {
    if ! boot_wait_for_ca; then
        boot_warn "no certificate in $boot_ca after $boot_ca_seconds s; going on without it"
        return
    fi
    boot_find_system_bundle
    boot_try boot_trust_in_system "the system's trust store"
    boot_try boot_trust_in_nss "the NSS database"
    boot_try boot_trust_in_jdks "a JDK's trust store"
    boot_try boot_merge_bundle "a bundle for SSL_CERT_FILE"
    export NODE_EXTRA_CA_CERTS="$boot_ca"
}

# In a function, so that the script cannot change our arguments.
boot_source() {
    # shellcheck source=/dev/null
    case $1 in
    */*) . "$1" ;;
    *) . "./$1" ;;
    esac
    set +eu
}

boot_choose_shell() {
    boot_shell=${BOOTSTRAP_SHELL:-$(command -v bash || command -v sh || echo /bin/sh)}
}

# Becomes the daemon. The platform reaches it over the network, by default with no token; given a
# token, it listens on every address by itself.
boot_exec_daemon() {
    if [ -z "${EXECD_ACCESS_TOKEN:-}${EXECD_ACCESS_TOKEN_FILE:-}" ]; then
        if [ -z "${EXECD_LISTEN:-}" ]; then
            # The file lists this sandbox's IPv6 addresses, if the kernel has IPv6 at all.
            if read -r _ 2>/dev/null </proc/net/if_inet6; then
                set -- --listen "[::]:${EXECD_PORT:-44772}" "$@"
            fi
            set -- --listen "0.0.0.0:${EXECD_PORT:-44772}" "$@"
        fi
        [ -n "${EXECD_ALLOW_UNAUTHENTICATED:-}" ] || set -- --allow-unauthenticated "$@"
    fi
    exec "$EXECD" "$@"
}

# A shell starts background commands with INT and QUIT ignored. Bash can undo that, and so can
# GNU env. With neither, the workload could not hear INT, so it gets TERM for it.
boot_choose_interrupt() {
    boot_env='' boot_interrupt=INT
    if [ -n "${BASH_VERSION:-}" ]; then
        return
    elif [ "$1" = "${1#*=}" ] && env --default-signal=INT true 2>/dev/null; then
        boot_env=yes
    else
        boot_interrupt=TERM
    fi
}

boot_exec_workload() {
    trap - INT QUIT
    unset EXECD_ACCESS_TOKEN EXECD_ACCESS_TOKEN_FILE
    [ -z "$boot_env" ] || set -- env --default-signal=INT,QUIT -- "$@"
    exec "$@"
}

# Only once, since a second signal would end the grace that the daemon gives its commands. It takes
# TERM and INT alike, but an INT that came before it had set its handlers would be lost.
boot_stop_daemon() {
    [ -n "$boot_stopping" ] || kill -TERM "$boot_daemon" 2>/dev/null
    boot_stopping=yes
}

boot_forward() {
    boot_signalled=yes
    if [ -n "$boot_workload" ]; then
        kill "-$1" "$boot_workload" 2>/dev/null
    else
        boot_early=$1
    fi
    boot_stop_daemon
}

# A trapped signal ends `wait` early, with a status above 128.
boot_wait() {
    while boot_signalled=''; do
        wait "$1"
        boot_status=$?
        [ "$boot_status" -gt 128 ] && [ -n "$boot_signalled" ] || return "$boot_status"
    done
}

boot_supervise() {
    boot_workload='' boot_stopping='' boot_early=''
    boot_choose_interrupt "$1"
    # A child that still has our traps would swallow the signal that is meant to stop it.
    trap - TERM INT
    boot_exec_daemon &
    boot_daemon=$!
    trap 'boot_forward TERM' TERM
    trap 'boot_forward "$boot_interrupt"' INT
    # A background command reads /dev/null unless it is told otherwise.
    { boot_exec_workload "$@" <&9 9<&- & } 9<&0
    boot_workload=$!
    [ -z "$boot_early" ] || boot_forward "$boot_early"

    boot_wait "$boot_workload"
    boot_result=$?
    boot_workload=''
    boot_stop_daemon
    boot_wait "$boot_daemon"
    exit "$boot_result"
}

# PID 1 never gets a signal that it has no handler for.
trap 'exit 143' TERM
trap 'exit 130' INT

EXECD=${EXECD:-/opt/opensandbox/execd}
export EXECD_ENVS="${EXECD_ENVS:-/opt/opensandbox/.env}"
boot_make_env_file

if boot_is_true "${OPENSANDBOX_EGRESS_MITMPROXY_TRANSPARENT:-}"; then
    boot_trust_proxy
fi

if [ -f "${EXECD_BOOTSTRAP_PRE_SCRIPT:-}" ] && [ -r "$EXECD_BOOTSTRAP_PRE_SCRIPT" ]; then
    boot_source "$EXECD_BOOTSTRAP_PRE_SCRIPT"
elif [ -n "${EXECD_BOOTSTRAP_PRE_SCRIPT:-}" ]; then
    boot_warn "cannot read $EXECD_BOOTSTRAP_PRE_SCRIPT; going on without it"
fi

boot_choose_shell
if [ -n "${BOOTSTRAP_CMD:-}" ]; then
    set -- "$boot_shell" -c "$BOOTSTRAP_CMD"
elif [ "${1:-}" = -c ]; then
    if [ $# -lt 2 ]; then
        boot_warn "-c needs a command"
        exit 2
    fi
    set -- "$boot_shell" "$@"
elif [ $# -eq 0 ]; then
    set -- "$boot_shell"
fi

if [ ! -f "$(command -v "$EXECD")" ] || [ ! -x "$(command -v "$EXECD")" ]; then
    boot_warn "cannot run $EXECD; set EXECD to the daemon's path"
    exit 127
fi
if boot_is_true "${EXECD_INIT:-}"; then
    boot_exec_daemon --init -- "$@"
fi
boot_supervise "$@"
