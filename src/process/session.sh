# shellcheck shell=dash disable=SC2154,SC2064 # shell_state.c sets the __execd_ values; trap passes text on
# As session.bash, for dash and busybox. Neither can print a function, and dash cannot name a
# descriptor above 9.
exec 3<&-

__execd_dump() {
    printf 'sh\0'
    case ${PWD-} in /*) pwd ;; *) pwd -P ;; esac
    printf '\0'
    if [ "$__execd_keep" = exports ]; then
        unset PS1 PS2 PS4
        export -p
        printf '\0\0\0\0end'
        return
    fi
    unset __execd_command
    set
    export -p
    readonly -p
    printf '\0\0umask '
    umask
    printf '\0'
    unalias trap
    alias
    printf '\0end'
}

__execd_save() {
    local __execd_status=$? __execd_pid -
    set +aeux
    IFS=' ' read -r __execd_pid __execd_rest </proc/self/stat
    if [ "$__execd_pid" = $$ ]; then
        trap '' XFSZ
        unset -f printf pwd umask alias unalias
        __execd_dump 1<>/proc/self/fd/217
    fi
    return "$__execd_status"
}

__execd_trap() {
    { local - __execd_action=- __execd_name __execd_status=0 && set +eux; } 2>&-
    local __execd_first='{ \__execd_save && :; } 2>&-
'
    [ "$1" != -- ] || shift
    case $1 in -?*) trap "$@"; return ;; esac
    [ $# != 0 ] || trap
    case $#:$1 in
    [01]:*) ;;
    *: | *:*[!0-9]*) __execd_action=$1 && shift ;;
    esac
    for __execd_name; do
        case $__execd_name:$__execd_action in
        [Ee][Xx][Ii][Tt]:- | 0:-) trap -- "$__execd_first" EXIT ;;
        [Ee][Xx][Ii][Tt]:* | 0:*) trap -- "$__execd_first${__execd_action#"$__execd_first"}" EXIT ;;
        *) trap -- "$__execd_action" "$__execd_name" || __execd_status=1 ;;
        esac
    done
    return "$__execd_status"
}

# Through `command`, an error in the state does not end the shell.
{
    command eval "$__execd_variables"
    if [ "$__execd_keep" != nothing ]; then
        __execd_trap - EXIT
        # A special builtin comes before any function of its name, but not before an alias.
        alias trap=__execd_trap
    fi
    command eval "$__execd_settings"
    unset __execd_functions __execd_variables __execd_settings
}
