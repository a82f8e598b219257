# These are the records that "belay trust" and "belay mcp trust" store.
mkdir -p "$BELAY_HOME/trusted"
for file in "$PWD/belay.toml" "$PWD/.mcp.json"; do
	sha256sum "$file" >"$BELAY_HOME/trusted/$(printf %s "$file" | sha256sum | cut -c-64)"
done
belay doctor --json --sandbox off || true
belay run --json --sandbox off --model replay/turns.jsonl --allow-tool own__shell "Say hi."
