package cli

import (
	"context"
	"os"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/internal/cli/term"
	"github.com/belay/belay/internal/text/clip"
)

// A Tab must be quick and have no effects, so completions contact no skill
// service or model, start no program, and make no store.

const maxCompletions = 200

// addCompletions completes each value by its placeholder, such as SESSION or DIR.
// It is called only when a shell asks, so that no run pays for it.
func (p process) addCompletions(cmd *cobra.Command) {
	for _, sub := range cmd.Commands() {
		p.addCompletions(sub)
	}
	if !cmd.HasSubCommands() {
		cmd.ValidArgsFunction = p.completeArgument
	}
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		_ = cmd.RegisterFlagCompletionFunc(f.Name, func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
			value, _ := pflag.UnquoteUsage(f)
			return p.complete(cmd, flagValue(f.Name, value), nil, typed)
		})
	})
}

// flagValue returns a flag's placeholder, refined where its usage says only NAME or ID.
func flagValue(flag, value string) string {
	switch {
	case flag == "session":
		return "SESSION"
	case flag == "only-skill" || flag == "activate-skill":
		return "SKILL"
	case strings.HasSuffix(flag, "-tool"):
		return "read|write|edit|grep|glob|shell|job|load_skill|run_skill"
	case flag == "effort":
		return "low|medium|high"
	}
	return value
}

func (p process) completeArgument(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	values := slices.DeleteFunc(strings.Fields(cmd.Use)[1:], func(word string) bool { return word == "[flags]" || word[0] == '-' })
	var value string
	if len(args) < len(values) {
		value = values[len(args)]
	} else if len(values) > 0 && strings.Contains(values[len(values)-1], "...") {
		value = values[len(values)-1]
	}
	value = strings.Trim(value, "[].")
	if value == "NAME" && cmd.Parent().Name() == "skills" {
		value = "SKILL"
	}
	return p.complete(cmd, value, args, typed)
}

func (p process) complete(cmd *cobra.Command, value string, args []string, typed string) (offers []string, directive cobra.ShellCompDirective) {
	directive = cobra.ShellCompDirectiveNoFileComp
	switch value {
	case "SESSION":
		offers = p.sessionOffers(cmd.Context(), cmd.Name() == "approve" || cmd.Name() == "deny", args, typed)
		directive |= cobra.ShellCompDirectiveKeepOrder
	case "CALL_ID":
		for _, a := range p.waitingCalls(cmd.Context()) {
			if a.Session == args[0] {
				offers = append(offers, offer(a.CallID, a.Tool+" "+term.Brief(a.Args, 60)))
			}
		}
	case "SKILL":
		offers = p.skillOffers(cmd)
	case "PROVIDER/NAME":
		offers, directive = p.modelPrefixes(), directive|cobra.ShellCompDirectiveNoSpace
	case "DIR":
		return nil, cobra.ShellCompDirectiveFilterDirs
	case "FILE.star":
		return []string{"star"}, cobra.ShellCompDirectiveFilterFileExt
	case "FILE", "PATH", "SOURCE", "CMD", "ARG", "PROGRAM":
		return nil, cobra.ShellCompDirectiveDefault
	default:
		if strings.Contains(value, "|") && value == strings.ToLower(value) {
			offers = strings.Split(value, "|")
		}
	}
	return slices.DeleteFunc(offers, func(o string) bool { return o == "" || !strings.HasPrefix(o, typed) }), directive
}

// offer formats one completion. It drops a word that needs quoting, since bash
// expands what it is offered.
func offer(word, about string) string {
	if term.Quote(word) != word {
		return ""
	}
	plain := func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(".,:/_-=+", r) {
			return r
		}
		return ' '
	}
	return word + "\t" + clip.Line(strings.Map(plain, about), 60)
}

// withExistingSessions does nothing where there is no store yet, or it cannot be read.
func (p process) withExistingSessions(f func(*belay.Agent)) {
	if home, err := config.FindHome(p.env); err == nil {
		if _, err := os.Stat(home.Store()); err == nil || home.Postgres != "" {
			_ = p.withSessions(func(a *belay.Agent) error { f(a); return nil })
		}
	}
}

func (p process) waitingCalls(ctx context.Context) (calls []belay.Approval) {
	p.withExistingSessions(func(a *belay.Agent) { calls, _ = a.Waiting(ctx, belay.Filter{}) })
	return calls
}

func (p process) sessionOffers(ctx context.Context, onlyWaiting bool, named []string, typed string) (offers []string) {
	if onlyWaiting {
		for _, a := range p.waitingCalls(ctx) {
			offers = append(offers, offer(a.Session, "waiting"))
		}
		return slices.Compact(offers)
	}
	p.withExistingSessions(func(a *belay.Agent) {
		list, _ := a.Sessions(ctx, belay.Filter{TopLevel: true})
		for _, s := range list {
			if strings.HasPrefix(s.ID, typed) && !slices.Contains(named, s.ID) && len(offers) < maxCompletions {
				offers = append(offers, offer(s.ID, string(s.Status)+": "+s.Title))
			}
		}
	})
	return offers
}

func (p process) skillOffers(cmd *cobra.Command) (offers []string) {
	o := &options{process: p}
	if f := cmd.Flags().Lookup("skills"); f != nil {
		o = f.Value.(settingFlag).o
	}
	s, err := o.settings()
	if err != nil {
		return nil
	}
	if sources, err := s.SkillSources(); err == nil {
		for _, skill := range localSkills(s, sources).All() {
			offers = append(offers, offer(skill.Name, skill.Description))
		}
	}
	return offers
}

// modelPrefixes returns the built-in providers and the user's own. A test keeps the
// first list equal to package provider's.
func (p process) modelPrefixes() (offers []string) {
	prefixes := strings.Fields("openai anthropic gemini azure bedrock vertex compat deepseek openrouter groq mistral xai ollama llamacpp replay")
	if s, err := config.Load(config.Request{Env: p.env}); err == nil {
		prefixes = append(prefixes, s.Providers()...)
	}
	slices.Sort(prefixes)
	for _, prefix := range slices.Compact(prefixes) {
		offers = append(offers, strings.TrimSuffix(offer(prefix+"/", ""), "\t"))
	}
	return offers
}
