belay run --json --sandbox off --model replay/turns.jsonl --review blocking \
	--reviewer replay/reviewer.jsonl --reviewer replay/reviewer.jsonl --reviewer replay/failing.jsonl "Migrate."

# A reviewer's findings past the twelfth are only counted.
notes=$(seq -s, -f '{\"class\":\"note\",\"summary\":\"Point %g.\"}' 13)
printf '{"text":"{\\"findings\\":[%s]}"}\n' "$notes" >talkative.jsonl
belay run --json --sandbox off --model replay/turns.jsonl --review advisory --reviewer replay/talkative.jsonl "Migrate."
