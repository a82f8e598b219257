// Package natural runs prose as a step of a Go program. Control flow stays in code;
// a model does the one step that needs judgement, against the program's variables,
// and the program goes on with typed values.
//
//	scope := natural.New(agent, natural.Config{})
//	var priority int
//	_, err := scope.Do(ctx, natural.Step{
//		Text: "Read <ticket> and set <:priority>, from 1 to 5.",
//		Vars: natural.Vars{"ticket": ticket, "priority": &priority},
//	})
//
// A step is bounded: the model writes only Starlark expressions over what it is
// given, within [Limits]. It is atomic: after an error, the variables are as they
// were. With a session it is durable: it goes on after a crash or an approval, and once
// finished is replayed.
//
// Each step is a turn of the agent, so the agent's hooks, policy, retries,
// fallbacks and budget apply. docs/guide/natural.md has the syntax of a step's text.
package natural
