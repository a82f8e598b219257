# The program writes its own completions, so that they always fit it.
belay completion fish | source
