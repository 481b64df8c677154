# shellcheck shell=bash
# Completion of tacho for bash. It needs the bash-completion package.

# Sets commands, and the options and operands of the command $1.
_tacho_describe() {
    : # @COMMANDS@
}

_tacho_offer() {
    mapfile -t COMPREPLY < <(compgen -W "$*" -- "$cur")
}

# Completes a value of the kind $1.
_tacho_value() {
    case $1 in
    PID*) _tacho_offer "$("${words[0]}" ps 2>/dev/null | awk '$1 ~ /^[0-9]+$/ { print $1 }')" ;;
    DIR*) _filedir -d ;;
    *FILE* | OUT | PATH | 'A B' | BEFORE*) _filedir ;;
    *[a-z]'|'*) _tacho_offer "${1//|/ }" ;;
    esac
}

# Offers the word that follows $1 in the commands' names.
_tacho_commands() {
    local name next=()
    for name in "${commands[@]}"; do
        [[ $name == "$1"* ]] && name=${name#"$1"} && next+=("${name%% *}")
    done
    _tacho_offer "${next[@]}"
}

# Hands the words after tacho's own options to the completion of the command that they name.
_tacho_inner_command() {
    local i
    for ((i = 2; i < COMP_CWORD; i++)); do
        if [[ ${COMP_WORDS[i]} == -- ]]; then
            _command_offset $((i + 1))
            return 0
        fi
    done
    return 1
}

_tacho() {
    # shellcheck disable=SC2034 # _init_completion sets split
    local cur prev words cword split commands operands=''
    local -A options=()
    _init_completion -s || return
    _tacho_describe "${words[1]}"
    if ((cword == 1)) || [[ ${words[1]} == help ]]; then
        commands+=(help)
        _tacho_commands ''
        return
    fi
    if [[ " ${commands[*]@Q}" == *" '${words[1]} "* ]]; then
        ((cword == 2)) && _tacho_commands "${words[1]} " && return
        _tacho_describe "${words[1]} ${words[2]}"
    fi
    [[ $operands == *COMMAND* ]] && _tacho_inner_command && return
    if [[ $prev && ${options[$prev]-} ]]; then
        _tacho_value "${options[$prev]}"
    elif [[ $cur == -* ]]; then
        _tacho_offer "${!options[*]}" --help
    elif [[ $operands == *COMMAND* ]]; then
        _tacho_offer --
    else
        _tacho_value "$operands"
    fi
}

complete -F _tacho tacho
