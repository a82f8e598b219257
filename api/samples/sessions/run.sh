# home/belay.db was stored by the release. Each of its sessions waits for an approval:
#
#   belay run --session checked --model replay/checked.jsonl --ask-tool write --deny-tool glob \
#     --check 'echo {} >>checks; false' --max-checks 2 "Write."
#   belay run --session delegated --model replay/delegated.jsonl --ask-tool write "Delegate."
#   belay run --session reviewed --model replay/reviewed.jsonl --ask-tool answer_review \
#     --review blocking --reviewer replay/reviewer.jsonl "Migrate."
#   belay script steps.star --session steps --model replay/steps.jsonl --ask-tool write 21
resume() { belay resume "$@" --json --workspace . --approve all; }

resume checked --model replay/checked.jsonl || true
echo "{\"checks\": $(wc -l <checks)}"
resume delegated --model replay/delegated.jsonl
resume reviewed --model replay/reviewed.jsonl --reviewer replay/reviewer.jsonl
belay script steps.star --json --session steps --model compat/mock --base-url "$MODEL_URL/v1" --approve all 21
echo "{\"requests\": $(wc -l <"$REQUESTS")}"
