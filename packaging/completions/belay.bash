# The program writes its own completions, so that they always fit it.
eval "$(belay completion bash)"
