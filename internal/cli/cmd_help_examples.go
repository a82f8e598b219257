package cli

import (
	"strings"

	"github.com/spf13/cobra"
)

// examples are for the commands that set no Example. A line belongs to the
// command whose path it starts with.
const examples = `belay approve release call_k2x7
belay approve --always release call_k2x7
belay deny --reason "Use the staging database" release call_k2x7
belay sessions list --limit 10
belay sessions list --older-than 30d --json
belay sessions waiting
belay sessions show k3xq7w2mfa
belay sessions show --follow --json k3xq7w2mfa
belay sessions export k3xq7w2mfa --blobs blobs >session.jsonl
belay sessions artifact k3xq7w2mfa
belay sessions artifact k3xq7w2mfa report.pdf >report.pdf
belay sessions fork release release-retry
belay sessions reset release
belay sessions interrupt release
belay skills list
belay skills list --skills ./my-skills --json
belay skills show csv-profile
belay skills validate ./csv-profile
belay skills remove csv-profile
belay skills pack ./csv-profile
belay mcp trust
belay mcp trust --revoke
belay memory path
belay memory search "deploy steps"
belay memory erase --user guest
belay tokens list
belay tokens revoke "$TOKEN"
belay demo
belay doctor
belay doctor --model ollama/qwen3 --json
belay trust
belay trust --revoke
belay version
belay help sessions undo
belay completion bash >~/.local/share/bash-completion/completions/belay
belay completion zsh >"${fpath[1]}/_belay"
belay completion fish >~/.config/fish/completions/belay.fish
belay completion powershell | Out-String | Invoke-Expression
`

func shortExamples(cmd *cobra.Command) string {
	var own []string
	for line := range strings.SplitSeq(examples, "\n") {
		if !cmd.HasSubCommands() && strings.HasPrefix(line+" ", cmd.CommandPath()+" ") {
			own = append(own, "  "+line)
		}
	}
	return strings.Join(own, "\n")
}
