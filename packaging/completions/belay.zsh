#compdef belay
# The program writes its own completions, so that they always fit it. They replace this function.
local script
script=$(belay completion zsh) && eval "$script" && _belay "$@"
