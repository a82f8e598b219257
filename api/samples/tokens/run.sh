belay tokens list --json
belay tokens revoke belay_sample >&2 # which finds the file by the secret
