belay script count.star --json --sandbox off --model replay/turns.jsonl 21
