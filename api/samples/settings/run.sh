belay doctor --json || true # the servers and folders that the settings name do not exist
