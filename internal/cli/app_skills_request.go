package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/belay/belay/internal/jsonx"
	"github.com/belay/belay/internal/text/textfile"
	"github.com/belay/belay/skill"
)

// A skillRequest is ksadk's request file, by which a host pins and plans a run.
type skillRequest struct {
	WorkflowPrompt string   `json:"workflow_prompt"`
	Prompt         string   `json:"prompt"`
	Names          nameList `json:"skill_names"`
	Selected       nameList `json:"selected_skills"`

	// Pins and Plan are nil only if they are absent: an empty list admits nothing.
	Pins []struct {
		ID        string `json:"skill_id"`
		VersionID string `json:"version_id"`
		Name      string `json:"name"`
		Hash      string `json:"content_hash"`
		Archive   string `json:"archive_name"`
	} `json:"pinned_packages"`
	PinVersion *int `json:"pinned_protocol_version"`
	Plan       []struct {
		SkillID   string `json:"skill_id"`
		ID        string `json:"skill_invocation_id"`
		VersionID string `json:"version_id"`
		Hash      string `json:"content_hash"`
	} `json:"invocation_plan"`
	CollectArtifacts bool `json:"collect_artifacts"` // accepted and ignored: artifacts are always collected

	RunID              string `json:"run_id"`
	TraceID            string `json:"trace_id"`
	DecisionID         string `json:"decision_id"`
	BindingSnapshotID  string `json:"binding_snapshot_id"`
	AgentStepID        string `json:"agent_step_id"`
	SelectionReceiptID string `json:"selection_receipt_id"`

	dir string
}

// A nameList is a list, or one string with commas.
type nameList []string

func (n *nameList) UnmarshalJSON(data []byte) error {
	var one string
	if json.Unmarshal(data, &one) != nil {
		return json.Unmarshal(data, (*[]string)(n))
	}
	if one != "" {
		*n = nameList{one}
	}
	return nil
}

func readSkillRequest(path string) (r skillRequest, _ error) {
	if path == "" {
		return r, nil
	}
	data, err := textfile.Read(path, 1<<20)
	if err != nil {
		return r, fmt.Errorf("--skill-request: %w", err)
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields() // a misspelt key must not leave a run unpinned
	if err := decoder.Decode(&r); err != nil || !json.Valid(data) {
		return r, fmt.Errorf("%s: %w", path, jsonx.Explain(data, err))
	}
	pinned, versioned := r.Pins != nil, r.PinVersion != nil
	if pinned != versioned || versioned && *r.PinVersion != 1 {
		return r, fmt.Errorf(`%s: pinned_packages goes with "pinned_protocol_version": 1, and neither without the other`, path)
	}
	r.dir = filepath.Dir(path)
	return r, nil
}

func (r skillRequest) prompt() string { return cmp.Or(r.WorkflowPrompt, r.Prompt) }

// apply narrows a set to what the request admits. Pins take the place of the set.
func (r skillRequest) apply(ctx context.Context, proc process, set skill.Set, cache skill.Cache) (_ skill.Set, err error) {
	var pins []skill.Pin
	for _, p := range r.Pins {
		if p.Archive != filepath.Base(p.Archive) {
			return set, fmt.Errorf("pinned package %q: archive_name must name a file beside the request", p.Name)
		}
		pins = append(pins, skill.Pin{ID: p.ID, VersionID: p.VersionID, Name: p.Name, Hash: p.Hash, Path: filepath.Join(r.dir, p.Archive)})
	}
	if r.Pins != nil {
		if set, err = skill.Pinned(ctx, cache, pins...); err != nil {
			return set, err
		}
	}
	if names := slices.Concat(r.Names, r.Selected); len(names) > 0 {
		set = set.Only(names...)
		if r.Pins != nil && len(set.Problems()) > 0 {
			return set, set.Problems()[0]
		}
	}
	if r.Plan == nil {
		return set, nil
	}
	plan := skill.Plan{
		RunID: r.RunID, TraceID: r.TraceID, DecisionID: r.DecisionID, BindingSnapshotID: r.BindingSnapshotID,
		AgentStepID: r.AgentStepID, SelectionReceiptID: r.SelectionReceiptID,
	}
	for _, entry := range r.Plan {
		if i := slices.IndexFunc(pins, func(p skill.Pin) bool { return p.ID == entry.SkillID }); i >= 0 {
			entry.VersionID, entry.Hash = cmp.Or(entry.VersionID, pins[i].VersionID), cmp.Or(entry.Hash, pins[i].Hash)
		} else if entry.Hash == "" {
			return set, fmt.Errorf("planned skill %q is not pinned, so it needs a version_id and a content_hash", entry.SkillID)
		}
		plan.Invocations = append(plan.Invocations, skill.Invocation{SkillID: entry.SkillID, VersionID: entry.VersionID, Hash: entry.Hash, ID: entry.ID})
	}
	planned, err := set.Planned(plan)
	if err != nil {
		proc.showProblems(set.Problems()) // a service that is down is the likely cause
	}
	return planned, err
}
