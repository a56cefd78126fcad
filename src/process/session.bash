# shellcheck shell=bash disable=SC2154,SC2064 # shell_state.c sets the __execd_ values; trap passes text on
# Restores a session's state, and has the shell write the new one to descriptor 217 as it exits.
# The command may have redefined anything, so nearly every command here is named as a builtin.

__execd_dump() {
    builtin unset -f trap __execd_save __execd_dump
    builtin printf 'bash\0'
    # After `cd ..` from a removed directory, only the kernel knows where it is.
    [[ ${PWD-} == /* ]] || builtin cd -P /proc/self/cwd || :
    [[ ${PWD-} == /proc/self/cwd ]] || builtin pwd
    builtin printf '\0'
    if [[ $__execd_keep == exports ]]; then
        builtin unset -v PS1 PS2 PS3 PS4 PROMPT_COMMAND
        builtin declare -px
        builtin printf '\0\0\0\0end'
        builtin return
    fi
    builtin unset -v __execd_command
    builtin declare -p
    builtin printf '\0'
    builtin printf '__execd_names=\47'
    builtin declare -F
    builtin printf '\47\n'
    builtin declare -f
    builtin printf '\0'
    builtin umask -p
    for ((__execd_at = ${#DIRSTACK[@]} - 1; __execd_at > 0; __execd_at--)); do
        builtin printf 'builtin pushd -n -- %q >&- 2>&-\n' "${DIRSTACK[__execd_at]}"
    done
    builtin printf 'IFS=: builtin eval %s\nbuiltin shopt -s %s\n\0' \
        "'builtin shopt -u \$BASHOPTS'" "${BASHOPTS//:/ }"
    builtin alias -p
    builtin printf '\0end'
}

# Leaves $? and the options as they were, for the command's own EXIT trap.
__execd_save() {
    builtin local __execd_status=$? -
    builtin set +aeux
    [[ ${BASHPID-$$} == "$$" ]] || builtin return "$__execd_status"
    builtin trap '' DEBUG RETURN ERR XFSZ
    if ((${#FUNCNAME[@]} > 1)); then
        # After `exit` in a function its locals hide the globals. An exit by -e drops them.
        (
            builtin trap '\__execd_dump >&217' EXIT
            builtin set -e
            builtin eval '((0))'
        )
    else
        __execd_dump >&217
    fi
    builtin return "$__execd_status"
}

# In POSIX mode no function can have this name.
[[ -o posix || $__execd_keep == nothing ]] || trap() {
    { builtin local - __execd_action=- __execd_name __execd_status=0 && builtin set +eux; } 2>&-
    builtin local __execd_first='{ \__execd_save && \builtin :; } 2>&-'$'\n'
    if [[ $# == 0 || ($1 == -?* && $1 != --) ]]; then
        builtin trap "$@"
        builtin return
    fi
    [[ $1 != -- ]] || builtin shift
    if [[ $# -gt 1 && ($1 == '' || $1 == *[!0-9]*) ]]; then
        __execd_action=$1
        builtin shift
    fi
    for __execd_name; do
        case ${__execd_name^^}:$__execd_action in
        EXIT:- | 0:-) builtin trap -- "$__execd_first" EXIT ;;
        EXIT:* | 0:*) builtin trap -- "$__execd_first${__execd_action#"$__execd_first"}" EXIT ;;
        # As this function returns, bash would put back one that is reset, and run the other.
        ERR:-) builtin trap '' ERR ;;
        RETURN:- | RETURN:) builtin trap - RETURN ;;
        RETURN:*) builtin trap -- "[[ \${FUNCNAME-} == trap ]] || { $__execd_action"$'\n}' RETURN ;;
        *) builtin trap -- "$__execd_action" "$__execd_name" || __execd_status=1 ;;
        esac
    done
    builtin return "$__execd_status"
}
if [[ $__execd_keep == nothing ]]; then
    unset -f __execd_save __execd_dump
else
    # With this attribute it sees the caller's DEBUG and RETURN traps.
    declare -ft trap
    builtin trap '{ \__execd_save && \builtin :; } 2>&-'$'\n' EXIT
fi

# Functions come first: their text has its aliases expanded already, and may need extglob.
shopt -s extglob
# bash misprints a few functions, and one of those must not take the rest with it.
# shellcheck disable=SC2016 # it is parsed only when it is needed
eval "$__execd_functions" 2>&- || builtin eval '
    while [[ $__execd_names == *" "* ]]; do
        __execd_name=${__execd_names##* } __execd_names=${__execd_names%declare -f*}
        __execd_head=$'\''\n'\''${__execd_name%?}" () "
        builtin eval "$__execd_head${__execd_functions##*"$__execd_head"}" 2>&- ||
            builtin echo "execd: bash cannot read back the function ${__execd_name%?}" >&2
        __execd_functions=${__execd_functions%"$__execd_head"*}
    done'
builtin shopt -u extglob
builtin eval "$__execd_variables"
{
    builtin eval "$__execd_settings"
    builtin shopt -s expand_aliases
    builtin unset -v __execd_script __execd_names __execd_functions __execd_variables __execd_settings
}
