package belay

// A Result is what a tool call came to. Its facts are set by whoever measured
// them, and nothing is ever read out of the text of a result that has a code.
type Result struct {
	// Code classifies the result. A tool may leave it empty: that is
	// [CodeToolReportedFailure] if Text is a JSON object whose "ok" is false, and
	// otherwise [CodeOK].
	Code Code `json:"code"`
	// Text is what the model reads. A long one is cut to its head and tail, and
	// kept whole for the model to page through.
	Text      string     `json:"text"`
	Process   *Process   `json:"process,omitempty"`
	Artifacts []Artifact `json:"artifacts,omitempty"`
	// Attachments reach the model only if the status is ok.
	Attachments []Attachment `json:"attachments,omitempty"`
	// Notes are the host's remarks. They are never cut, and change no code.
	Notes []string `json:"notes,omitempty"`
	// Keep marks the text of an ok result as something to go by from now on, such
	// as a skill's instructions. It is not cut, and it survives compaction.
	Keep bool `json:"keep,omitempty"`
	// Full is set by the agent where it cut Text, and names the whole.
	Full *Artifact `json:"full,omitempty"`
}

// Process holds the facts of a command. One that is not known is absent.
type Process struct {
	// ExitCode is minus the signal's number after a signal.
	ExitCode *int `json:"exit_code,omitempty"`
	// Signal is a name such as "SIGKILL".
	Signal     string `json:"signal,omitempty"`
	DurationMS int64  `json:"duration_ms"`
	TimedOut   bool   `json:"timed_out,omitempty"`
	// KilledByHost reports that Belay ended the command, for whatever reason.
	KilledByHost bool `json:"killed_by_host,omitempty"`
	// PreExecFailure says why the command never started.
	PreExecFailure string `json:"pre_exec_failure,omitempty"`
	// ResourceLimit names the limit that was hit: "cpu_time", "memory",
	// "file_size", "open_files" or "processes".
	ResourceLimit string `json:"resource_limit,omitempty"`
	// Sandbox is the tier that was really applied, or "off".
	Sandbox string `json:"sandbox,omitempty"`
}

// Succeeded reports whether the command is known to have exited with 0. P may be nil.
func (p *Process) Succeeded() bool { return p != nil && p.ExitCode != nil && *p.ExitCode == 0 }

// An Artifact is a file that is kept with a session. Read it with [Session.Open].
type Artifact struct {
	Path   string `json:"path,omitempty"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}
