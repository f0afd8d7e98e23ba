# Bash completion for box(1). Source it, or install it as bash-completion/completions/box.

# Prints the subcommands and options of the command $1.
_box_words() {
    case $1 in
    '') echo run init trust log approvals approve deny reload policy doctor --version ;;
    run) echo --config --quiet ;;
    init) echo --force --json ;;
    trust | doctor) echo --json ;;
    log) echo verify --config --follow --denied --json ;;
    approvals | approve | deny | reload | 'log verify' | 'policy suggest') echo --config --json ;;
    policy) echo validate replay suggest generate-schema ;;
    'policy validate') echo --config --policy-schema --event-schema --macros --json ;;
    'policy replay') echo --config --policy-schema --trace --event-schema --macros --json ;;
    'policy generate-schema') echo --config --output-dir ;;
    esac
}

# Prints the ids of the operations that are held in the box whose config is $1, as typed.
_box_held() {
    local line config=${1//[\\\"\']/}
    "${COMP_WORDS[0]/#\~\//$HOME/}" approvals --json ${config:+--config "${config/#\~\//$HOME/}"} 2>/dev/null |
        while IFS= read -r line; do
            [[ $line =~ ^\{\"id\":\"?([[:alnum:]-]+) ]] && echo "${BASH_REMATCH[1]}"
        done
}

_box() {
    local current=$2 command='' option='' config='' operands=0 given=' ' offers='' word i
    COMPREPLY=()

    # Bash makes three words of --config=FILE.
    for ((i = 1; i < COMP_CWORD; i++)); do
        word=${COMP_WORDS[i]}
        if [[ $option ]]; then
            [[ $word == = ]] && continue
            [[ $option == --config ]] && config=$word
            option=''
        elif [[ $word == -- || ($command == run && $word != -*) ]]; then
            compopt -o default # The rest is the agent's.
            return
        elif [[ $word == -* ]]; then
            given+="$word "
            [[ $word =~ ^--(config|policy-schema|event-schema|macros|trace|output-dir)$ ]] && option=$word
        elif [[ $given == ' ' && " $(_box_words "$command") " == *" $word "* ]]; then
            command+=${command:+ }$word
        else
            operands=$((operands + 1))
        fi
    done

    if [[ $option == --output-dir ]]; then
        compopt -o dirnames
        return
    elif [[ $option ]]; then
        compopt -o default
        return
    fi

    if [[ $current != -* ]] && ((operands == 0)); then
        case $command in
        init) offers='claude codex gemini opencode pi shell' ;;
        approve | deny) offers=$(_box_held "$config") ;;
        'policy validate' | 'policy replay')
            compopt -o default
            return
            ;;
        *) [[ $given == ' ' ]] && for word in $(_box_words "$command"); do
            [[ $word == -* ]] || offers+=" $word"
        done ;;
        esac
    fi
    if [[ $current == -* || (-z $offers && $command) ]]; then
        for word in $(_box_words "$command") --help; do
            [[ $word == -* && $given != *" $word "* ]] && offers+=" $word"
        done
    fi
    for word in $offers; do
        [[ $word == "$current"* ]] && COMPREPLY+=("$word")
    done
    return 0
}

complete -F _box box
