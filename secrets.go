package belay

import (
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"sync"

	"github.com/belay/belay/internal/credential"
	"github.com/belay/belay/internal/text/textfile"
)

// A SecretSource knows values that must reach neither a model nor the log.
//
// An agent that has a tool with one replaces those values, and well-known forms of
// token, with masks such as [masked:API_KEY]: in instructions, input, text attachments,
// previews, emitted events, artifacts and the results of all its tools. So do the agents derived from it.
type SecretSource interface {
	// Secrets returns the values by their names, in a map that it does not change
	// afterwards. It is called concurrently, before each text is masked.
	Secrets(ctx context.Context) map[string]string
}

// secrets joins the sources of an agent's tools.
type secrets struct {
	sources []SecretSource

	mu     sync.Mutex
	known  []map[string]string
	latest *credential.Masker
}

// with returns secrets that also have the sources of c's tools. The receiver may be nil, as may the result.
func (s *secrets) with(c *Config) *secrets {
	tools := slices.Concat(c.Tools, c.Checks)
	for _, role := range slices.Sorted(maps.Keys(c.Roles)) {
		tools = append(tools, c.Roles[role].Tools...)
	}
	for _, t := range tools {
		if t == nil || t.Secrets == nil {
			continue
		}
		var sources []SecretSource
		if s != nil {
			sources = s.sources
		}
		if !slices.ContainsFunc(sources, func(known SecretSource) bool { return sameSource(known, t.Secrets) }) {
			s = &secrets{sources: append(slices.Clip(sources), t.Secrets)}
		}
	}
	return s
}

func sameSource(a, b SecretSource) bool {
	if reflect.ValueOf(a).Comparable() {
		return a == b
	}
	return reflect.DeepEqual(a, b)
}

// masker returns the masker of the secrets as they are now, or nil if there is no source.
func (s *secrets) masker(ctx context.Context) *credential.Masker {
	if s == nil {
		return nil
	}
	known := make([]map[string]string, len(s.sources))
	for i, source := range s.sources {
		known[i] = source.Secrets(ctx)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.EqualFunc(known, s.known, maps.Equal) {
		all := credential.Values{}
		for _, values := range known {
			for _, name := range slices.Sorted(maps.Keys(values)) {
				all.Add(name, values[name])
			}
		}
		s.known, s.latest = known, credential.NewMasker(all)
	}
	return s.latest
}

// Masker returns a function that masks the secrets that the agent's tools know now. It is
// for what the agent stores as given, such as the arguments of [Session.CallTool].
func (a *Agent) Masker(ctx context.Context) func(text string) string {
	return a.revision.Load().secrets.masker(ctx).Mask
}

func (s *Session) masker(ctx context.Context) *credential.Masker {
	return s.agent.revision.Load().secrets.masker(ctx)
}

// lastMasker spares the sources a search for each event that a call emits.
func (s *Session) lastMasker() *credential.Masker {
	all := s.agent.revision.Load().secrets
	if all == nil {
		return nil
	}
	all.mu.Lock()
	latest := all.latest
	all.mu.Unlock()
	if latest == nil {
		return all.masker(context.Background())
	}
	return latest
}

func maskInput(m *credential.Masker, in *Input) {
	in.Text, in.Attachments = m.Mask(in.Text), maskAttachments(m, in.Attachments)
	if in.Stored != nil {
		in.Stored = new(m.Mask(*in.Stored))
	}
}

// maskNotices is for those that quote the program's own call, such as its check.
func maskNotices(s *Session, events []Event) []Event {
	for i, e := range events {
		var n notice
		if e.Type == EventNotice && json.Unmarshal(e.Data, &n) == nil {
			events[i] = noticeEvent(n.Kind, s.lastMasker().Mask(n.Text))
		}
	}
	return events
}

func maskResult(m *credential.Masker, result *Result) {
	result.Text, result.Attachments = m.Mask(result.Text), maskAttachments(m, result.Attachments)
	result.Notes, result.Changes = slices.Clone(result.Notes), result.Changes.masked(m)
	for i, note := range result.Notes {
		result.Notes[i] = m.Mask(note)
	}
	// Or a model would take the mask for the fault that it is looking for.
	if m != nil && result.Code != CodeArgumentError && credential.FirstMask(result.Text) != "" {
		result.Notes = append(result.Notes, "Each [masked:…] stands for a secret. Files and commands have the real value.")
	}
}

// maskAttachments masks those that are text. One that is a credential file brings secrets of its own.
func maskAttachments(m *credential.Masker, all []Attachment) []Attachment {
	if m == nil {
		return all
	}
	all = slices.Clone(all)
	for i, a := range all {
		data, err := textfile.Decode(a.Data, a.Name)
		if err != nil || slices.Contains(data, 0) || string(data[:min(len(data), 5)]) == "%PDF-" {
			continue
		}
		text := m.Mask(string(data))
		if credential.Source(a.Name) {
			own := credential.Values{}
			own.AddFile(a.Name, string(data))
			text = credential.NewMasker(own).Mask(text)
		}
		if text != string(data) {
			all[i].Data = []byte(text)
		}
	}
	return all
}
