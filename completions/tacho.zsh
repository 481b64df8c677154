#compdef tacho

# Sets subcommands, and the specs and operands of the command $1.
_tacho_describe() {
    # @COMMANDS@
}

# Completes a value of the kind $1.
_tacho_value() {
    case $1 in
    PID*) compadd -- $(_call_program processes ${(q)program} ps 2>/dev/null |
        awk '$1 ~ /^[0-9]+$/ { print $1 }') ;;
    DIR*) _files -/ ;;
    *FILE* | OUT | PATH | 'A B' | BEFORE*) _files ;;
    *[a-z]'|'*) compadd -- ${(s:|:)1} ;;
    *) _message -r $1 ;;
    esac
}

_tacho() {
    local program=$words[1] operands
    local -a subcommands specs group
    _tacho_describe $words[2]
    if ((CURRENT == 2)) || [[ $words[2] == help ]]; then
        # A group of commands is offered by its first word.
        group=(${(u)${(M)${subcommands%%:*}:#* *}%% *})
        subcommands=(${subcommands:#[a-z]## *} $group help)
        _describe command subcommands
        return
    fi
    group=(${${(M)subcommands:#$words[2] *}#* })
    if (($#group)); then
        ((CURRENT == 3)) && { _describe command group; return }
        _tacho_describe "$words[2] $words[3]"
        shift words
        ((CURRENT--))
    fi
    shift words
    ((CURRENT--))
    if [[ $operands == *COMMAND* ]]; then
        specs+=('*::command:_normal')
    else
        specs+=('*:argument:{_tacho_value $operands}')
    fi
    _arguments -S $specs '--help[Show the help]'
}

_tacho "$@"
