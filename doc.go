// Package belay runs a language model's tool-calling work, and records every step
// of it as a typed fact.
//
// An [Agent] joins a [Model] to some [Tool] values. A [Session] is one conversation
// with it:
//
//	agent, err := belay.New(belay.Config{Model: model, Tools: tools, Store: store})
//	outcome, err := agent.Session("fix-tests").Run(ctx, belay.Text("Find out why the tests fail."))
//
// Models come from package provider, file and shell tools from package workspace,
// rules from package policy, and a durable store from package store/sqlite.
//
// The design has four parts: a log, a fold, a step and a gate.
//
// # The log
//
// A session is an append-only list of [Event] values in a [Store]. The prompt, each
// reply, each call and each result is stored before anything depends on it. There is
// no other record: what a caller sees stream by is what an auditor reads later.
//
// One [Input] starts a [Turn], which lasts until the model has answered. A run is one
// stretch of work on a turn, from a [Session.Send] or a [Session.Resume] to an
// [Outcome]. A round is one reply's tool calls, with their results.
//
// # The fold
//
// The state of a session is computed from its events, one at a time, and nothing
// else changes it. So a process that reads the log after a crash is exactly where
// the dead one was. To resume is to fold the log and go on.
//
// # The step
//
// A pure function of that state decides what comes next: call the model, run the
// open calls, summarise the history, check the answer, or finish. One loop performs
// the step, appends what came of it, and asks again:
//
//	for {
//		step := state.next()
//		events := perform(step)
//		log.append(events) // which folds them into the state
//	}
//
// Nothing waits inside the loop for a person. A call that needs an [Approval] ends
// the run, and any process can settle it and resume the turn, days later.
//
// # The gate
//
// Every tool call, whoever asks for it, takes one path. Its arguments are validated,
// each [Hook] and the [Policy] judge it, and it waits for approval if one of them
// asks. The intent to run it is stored, it runs under a deadline, and its [Result] is
// classified and stored. An intent without a result marks a call that a crash cut
// short, which runs again only if its tool is Repeatable.
//
// # Reading the source
//
// Three files take a prompt to its answer: run.go is the loop, run_state.go is the
// fold and the decision, and run_tools.go is the gate. The other run_*.go files hold
// what those call on. Every remaining file is named for something that users name.
package belay
