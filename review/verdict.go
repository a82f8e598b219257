package review

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay"
)

// The records of a review. Only they say whether it is closed.
const (
	eventOpened  belay.EventType = "review.opened"
	eventVerdict belay.EventType = "review.verdict"
)

type outcome string

const (
	green          outcome = "GREEN"
	reviewRequired outcome = "REVIEW_REQUIRED"
	revisePlan     outcome = "REVISE_PLAN"
	degraded       outcome = "DEGRADED"
)

type class string

const (
	blocking     class = "blocking"
	needEvidence class = "need_evidence"
	note         class = "note"
)

// A finding is a reviewer's, but for ID and Demoted.
type finding struct {
	ID             string `json:"id"`
	Class          class  `json:"class"`
	Breaks         string `json:"breaks,omitempty"`
	Locator        string `json:"locator,omitempty"`
	Summary        string `json:"summary"`
	Recommendation string `json:"recommendation,omitempty"`
	// Demoted says why it counts only as a note.
	Demoted string `json:"demoted,omitempty"`
}

// A report is what came of one reviewer.
type report struct {
	Child    string    `json:"child"`
	Findings []finding `json:"findings,omitempty"`
	// Failure, if set, is why it gave nothing that could be used.
	Failure string `json:"failure,omitempty"`
	// Omitted counts the findings that were over the limit.
	Omitted int `json:"omitted,omitempty"`
}

type disposition struct {
	Finding   string `json:"finding" jsonschema:"Its id, such as 2:1."`
	Decision  string `json:"decision" jsonschema:"accept, reject or defer."`
	Rationale string `json:"rationale"`
}

type opening struct {
	// Review is the id of the call that asked for it, and Plan the hash of its plan.
	Review string `json:"review"`
	Plan   string `json:"plan"`
}

type verdict struct {
	opening
	// Outcome is empty until the reviewers have ended.
	Outcome      outcome       `json:"outcome"`
	Closed       bool          `json:"closed"`
	Quorum       int           `json:"quorum"`
	Reports      []report      `json:"reports"`
	Dispositions []disposition `json:"dispositions,omitempty"`
}

// decide computes the rest of a verdict from its reports and dispositions.
func (v *verdict) decide() {
	var usable, objecting int
	for _, r := range v.Reports {
		if r.Failure == "" {
			usable++
		}
		if slices.ContainsFunc(r.Findings, func(f finding) bool { return f.Class == blocking }) {
			objecting++
		}
	}
	v.Quorum = len(v.Reports)/2 + 1
	switch {
	case usable < v.Quorum:
		v.Outcome, v.Closed = degraded, false
	case objecting >= v.Quorum:
		v.Outcome, v.Closed = revisePlan, false
	case len(v.findings()) > 0:
		v.Outcome, v.Closed = reviewRequired, objecting == 0 && len(v.unanswered()) == 0
	default:
		v.Outcome, v.Closed = green, true
	}
}

func (v *verdict) findings() (all []finding) {
	for _, r := range v.Reports {
		all = append(all, r.Findings...)
	}
	return all
}

// unanswered returns the findings that need evidence, and lack exactly one valid disposition.
func (v *verdict) unanswered() (ids []string) {
	for _, f := range v.findings() {
		own := slices.DeleteFunc(slices.Clone(v.Dispositions), func(d disposition) bool { return d.Finding != f.ID })
		if f.Class == needEvidence && (len(own) != 1 || !own[0].valid()) {
			ids = append(ids, f.ID)
		}
	}
	return ids
}

func (d disposition) valid() bool {
	return slices.Contains([]string{"accept", "reject", "defer"}, d.Decision) && d.Rationale != ""
}

// needsNewPlan reports whether nothing but another plan can close the review.
func (v *verdict) needsNewPlan() bool {
	return slices.ContainsFunc(v.findings(), func(f finding) bool { return f.Class == blocking }) && v.Outcome != degraded
}

func (v *verdict) state() string {
	if v.Outcome == "" {
		return "the latest plan review never finished."
	}
	return fmt.Sprintf("the latest plan review is open, as %s.", v.Outcome)
}

func (v *verdict) advice() string {
	switch {
	case v.Closed:
		return "The review is closed. Go ahead."
	case v.needsNewPlan():
		return "Change the plan to meet the blocking findings, and call review_plan again."
	case v.Outcome == reviewRequired:
		return "Call answer_review with exactly one decision (accept, reject or defer) and a rationale for each finding that needs evidence. " +
			"These lack that: " + strings.Join(v.unanswered(), ", ") + "."
	}
	return "Too few reviewers gave a usable answer. Call review_plan again."
}

// latest returns the state of the review that was opened last, if there is one. To
// open one ends the standing of those before it, whatever becomes of it.
func latest(ctx context.Context) (v verdict, reviewed bool) {
	opened := belay.CallFrom(ctx).Emitted(eventOpened)
	if len(opened) == 0 {
		return v, false
	}
	_ = json.Unmarshal(opened[len(opened)-1].Data, &v.opening) // a damaged record closes nothing
	if decided, ok := find(ctx, func(other *verdict) bool { return other.Review == v.Review }); ok {
		return decided, true
	}
	return v, true
}

// find returns the last stored verdict that matches.
func find(ctx context.Context, match func(*verdict) bool) (verdict, bool) {
	for _, e := range slices.Backward(belay.CallFrom(ctx).Emitted(eventVerdict)) {
		var v verdict
		if json.Unmarshal(e.Data, &v) == nil && match(&v) {
			return v, true
		}
	}
	return verdict{}, false
}
