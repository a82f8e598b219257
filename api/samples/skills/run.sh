export BELAY_SANDBOX=off
belay skills install --json # from .belay/skills.lock
belay skills show greet --json
belay skills validate --json --strict source/greet source/empty || true

belay skills run greet --json --skill-request request.json
belay skills run greet --events --skill-request request.json 2>&1 | grep "^{"
belay run --json --model replay/turns.jsonl --skill-request request.json "Greet."
