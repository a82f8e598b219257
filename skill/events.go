package skill

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"slices"
	"time"

	"github.com/belay/belay"

	"github.com/belay/belay/internal/text/clip"
)

// An event is the body of a skill.* or sandbox.* event. Only this package writes
// them, so a script cannot forge one.
type event struct {
	SchemaVersion int             `json:"schema_version"`
	ID            string          `json:"event_id"`
	Type          belay.EventType `json:"event_type"`
	// Status defaults to "completed".
	Status    string   `json:"status"`
	StartedAt float64  `json:"started_at"`
	EndedAt   *float64 `json:"ended_at"`

	Skill             string `json:"skill,omitempty"`
	Ref               *ref   `json:"skill_ref"`
	InvocationID      string `json:"skill_invocation_id,omitempty"`
	RuntimeID         string `json:"runtime_id,omitempty"`
	RunID             string `json:"run_id,omitempty"`
	TraceID           string `json:"trace_id,omitempty"`
	DecisionID        string `json:"decision_id,omitempty"`
	BindingSnapshotID string `json:"binding_snapshot_id,omitempty"`

	Attributes attributes `json:"attributes"`
	Code       belay.Code `json:"error_code,omitempty"`
	Category   Category   `json:"error_category,omitempty"`

	// began is set in an event that ends a stretch of work.
	began time.Time
}

type ref struct {
	ID          string   `json:"skill_id"`
	VersionID   string   `json:"version_id"`
	Version     string   `json:"version"`
	Name        string   `json:"name"`
	Description string   `json:"description"`
	Status      string   `json:"status"`
	Hash        string   `json:"content_hash"`
	Aliases     []string `json:"aliases,omitempty"`
	Tags        []string `json:"tags,omitempty"`
}

type attributes struct {
	CandidateCount     int      `json:"candidate_count,omitempty"`
	CandidateIDs       []string `json:"candidate_skill_ids,omitempty"`
	SelectedIDs        []string `json:"selected_skill_ids,omitempty"`
	CacheHit           bool     `json:"cache_hit,omitempty"`
	HasDescription     *bool    `json:"has_description,omitempty"`
	Backend            string   `json:"backend,omitempty"`
	ArtifactRef        string   `json:"artifact_ref,omitempty"`
	ArtifactName       string   `json:"artifact_name,omitempty"`
	SizeBytes          *int64   `json:"size_bytes,omitempty"`
	AgentStepID        string   `json:"agent_step_id,omitempty"`
	SelectionReceiptID string   `json:"selection_receipt_id,omitempty"`
	Reason             string   `json:"reason,omitempty"`
}

// A trace stores the events of one invocation. A nil trace stores none.
type trace struct {
	ctx    context.Context
	common event
}

func newID(prefix string) string {
	var id [16]byte
	_, _ = rand.Read(id[:]) // it never fails
	return prefix + hex.EncodeToString(id[:])
}

func newTrace(ctx context.Context, s *Skill) *trace {
	t := &trace{ctx: ctx}
	invocation := newID("skill_inv_")
	if p := s.plan; p != nil {
		t.common = event{RunID: p.RunID, TraceID: p.TraceID, DecisionID: p.DecisionID, BindingSnapshotID: p.BindingSnapshotID}
		var selected []string
		for _, inv := range p.Invocations {
			selected = append(selected, inv.SkillID)
			if inv.SkillID == s.ID {
				invocation = inv.ID
			}
		}
		if !slices.ContainsFunc(emitted[event](ctx, "skill.selection.completed"), func(e event) bool {
			return e.DecisionID == p.DecisionID && slices.Equal(e.Attributes.SelectedIDs, selected)
		}) {
			t.emit("skill.candidates.resolved", event{Attributes: attributes{CandidateCount: len(p.candidates), CandidateIDs: p.candidates}})
			t.emit("skill.selection.completed", event{Attributes: attributes{SelectedIDs: selected}})
		}
	}
	t.common.Skill, t.common.InvocationID = s.Name, invocation
	if s.ID != "" {
		t.common.Ref = &ref{s.ID, s.VersionID, s.Version, s.Name, s.summary(240), "active", s.Hash, s.Aliases, s.Tags}
	}
	return t
}

// reportBlocked stores a failure for a call that policy, a hook or an approver refused.
func (set Set) reportBlocked(kind belay.EventType) func(context.Context, json.RawMessage, belay.Result) {
	return func(ctx context.Context, args json.RawMessage, result belay.Result) {
		var in loadArgs
		if json.Unmarshal(args, &in) == nil && set.find(in.Name) != nil {
			newTrace(ctx, set.find(in.Name)).emit(kind, event{
				Status: "failed", Code: result.Code, Category: CategorySafetyPolicy, Attributes: attributes{Reason: clip.Line(result.Text, 500)},
			})
		}
	}
}

func (t *trace) emit(kind belay.EventType, e event) {
	if t == nil {
		return
	}
	seconds := func(t time.Time) float64 { return float64(t.UnixMicro()) / 1e6 }
	out, now := t.common, time.Now()
	out.SchemaVersion, out.ID, out.Type, out.Status = 1, newID("skill_evt_"), kind, cmp.Or(e.Status, "completed")
	out.Attributes, out.Code, out.Category = e.Attributes, e.Code, e.Category
	out.StartedAt = seconds(now)
	if !e.began.IsZero() {
		out.StartedAt, out.EndedAt = seconds(e.began), new(seconds(now))
	}
	_ = belay.CallFrom(t.ctx).Emit(kind, out) // trouble with events changes no outcome
}
