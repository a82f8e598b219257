# The tools' arguments are stored with each call, and typed in scripts.
# A catalogue too long to show brings search_skills.
for i in $(seq 40); do
	mkdir .belay/skills/s"$i"
	printf -- '---\nname: s%d\ndescription: %0900d\n---\nCount.\n' "$i" "$i" >.belay/skills/s"$i"/SKILL.md
done
belay run --model compat/mock --base-url "$MODEL_URL/v1" --sandbox off --memory --review advisory --browser --browser-program true "Hello" >&2
cat "$REQUESTS"
