# shellcheck shell=bash
# Completion for hangtrace. Verbs, options and their choices come from the program's own help.

_hangtrace() {
  local program=${COMP_WORDS[0]/#\~/$HOME} verb=${COMP_WORDS[1]}
  local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]} help index choices
  COMPREPLY=()
  # Bash makes three words of --option=value.
  [[ $word == = ]] && word=''
  [[ $before == = ]] && before=${COMP_WORDS[COMP_CWORD - 2]}

  for ((index = 2; index < COMP_CWORD; index++)); do
    [[ ${COMP_WORDS[index]} == -- ]] || continue
    if declare -F _command_offset >/dev/null; then
      _command_offset $((index + 1))
    elif ((COMP_CWORD == index + 1)); then
      mapfile -t COMPREPLY < <(compgen -c -- "$word")
    fi
    return 0
  done

  if ((COMP_CWORD == 1)); then
    choices="--help --version $("$program" --help | sed -n '/^Subcommands:/,$s/^  \([a-z][a-z]*\).*/\1/p')"
  else
    help=$("$program" "$verb" --help 2>/dev/null | grep '^ *-')
    choices=$(grep -E -- "^ *(-., *)?$before " <<<"$help" 2>/dev/null | grep -oE '\{[^}]*\}' | tr '{},' '   ')
    if [[ -z $choices && $word == -* ]]; then choices=$(grep -oE -- '^ *(-., *)?--[a-z-]+' <<<"$help" | grep -o -- '--.*'); fi
  fi
  # With no choices, bash goes on to file names.
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _hangtrace hangtrace
