coproc belay mcp serve --sandbox off --model compat/mock --base-url "$MODEL_URL/v1"
send() { printf '{"jsonrpc":"2.0",%s}\n' "$1" >&"${COPROC[1]}"; }
ask() {
	send "$1"
	read -r reply <&"${COPROC[0]}"
	printf '%s\n' "$reply"
}
ask '"id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"sample","version":"1"}}' >&2
send '"method":"notifications/initialized"'
ask '"id":2,"method":"tools/call","params":{"name":"shell","arguments":{"command":"echo hi >out.txt","outputs":["out.txt"]}}'
ask '"id":3,"method":"tools/call","params":{"name":"run_agent","arguments":{"prompt":"Hello"}}'
kill "$COPROC_PID"
wait
