# Bash completion for tfmon. Flags and their words are read from --help, so none can be missing.
# shellcheck shell=bash

_tfmon_offer() {
  mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen "$@")
}

_tfmon() {
  local tfmon=$1 word=$2 previous=$3 command=${COMP_WORDS[1]} help entry index
  COMPREPLY=()
  if ((COMP_CWORD == 1)); then
    _tfmon_offer -W "run report top pause resume inspect diff advise try check export library" -- "$word"
    _tfmon_offer -W "--help --version" -- "$word"
    return
  fi
  for ((index = 2; index < COMP_CWORD; index++)); do
    if [[ $command =~ ^(run|try)$ && ${COMP_WORDS[index]} == -- ]]; then
      ((index + 1 < COMP_CWORD)) || _tfmon_offer -c -- "$word"
      return
    fi
  done

  # One line for each flag.
  help=$("$tfmon" "$command" --help 2>/dev/null | sed -z 's/\n \{3,\}/ /g' | grep '^  -')
  entry=$(grep -E -- "^  (-.,)?${previous//[^a-z-]/}[ ,]" <<<"$help")
  if [[ $entry == *" WORD"* ]]; then
    entry=${entry##*: }
    _tfmon_offer -W "${entry//,/}" -- "$word"
  elif [[ $word == -* ]]; then
    _tfmon_offer -W "$(grep -oE '^  (-.,)?--[a-z-]+' <<<"$help" | sed 's/.*--/--/')" -- "$word"
  elif [[ -z $entry && $command == inspect && $word == [0-9]* ]]; then
    _tfmon_offer -W "$(cd /proc && echo [0-9]*)" -- "$word"
  elif [[ -z $entry && $command =~ ^(top|pause|resume)$ ]]; then
    _tfmon_offer -W "$(grep -ls '\.tfmon$' /proc/[0-9]*/maps | cut -d/ -f3)" -- "$word"
  fi
}

complete -o default -F _tfmon tfmon
