sed -i "s|MODEL_URL|$MODEL_URL|" "$BELAY_HOME/config.toml"
export WORK_KEY=from-a-variable
belay run --json "Hello"
belay run --model vault/mock "Hello" >&2
cat "$REQUESTS"

belay run --json --session s --model replay/turns.jsonl --approve none "Try the rules."
belay sessions list --json --parent s | grep -o '"session": *"[^"]*"' | cut -d'"' -f4 | xargs belay sessions show --json
