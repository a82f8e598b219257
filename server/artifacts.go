package server

import (
	"encoding/hex"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/belay/belay"
)

type artifact struct {
	belay.Artifact
	CallID string    `json:"call_id"`
	Tool   string    `json:"tool"`
	Seq    int64     `json:"seq"`
	Time   time.Time `json:"time"`
}

func (x *exchange) listArtifacts() error {
	s, err := x.session(x.id())
	if err != nil {
		return err
	}
	var all []artifact
	for e, err := range s.Events(x.ctx, 0) {
		if err != nil {
			return err
		}
		if e.Type == belay.EventToolResult {
			for _, a := range e.Result.Artifacts {
				all = append(all, artifact{a, e.Call.ID, e.Call.Name, e.Seq, e.Time})
			}
		}
	}
	return replyPage(x, all)
}

// download serves bytes that a model may have written, from the console's origin.
// Its type, its disposition and its policy each keep a browser from running them.
func (x *exchange) download() error {
	sum := strings.ToLower(x.r.PathValue("sha256"))
	if raw, err := hex.DecodeString(sum); err != nil || len(raw) != 32 {
		return invalid("an artifact is named by its SHA-256, as 64 hexadecimal digits")
	}
	s, err := x.session(x.id())
	if err != nil {
		return err
	}
	blob, err := s.Open(x.ctx, sum)
	if err != nil {
		return err
	}
	defer blob.Close()
	head, err := io.ReadAll(io.LimitReader(blob, 512))
	if err != nil {
		return err
	}
	header := x.w.Header()
	header.Set("Content-Type", inertType(head))
	header.Set("Content-Disposition", "attachment")
	header.Set("Content-Security-Policy", "sandbox; default-src 'none'")
	header.Set("ETag", `"`+sum+`"`)
	http.ServeContent(x.w, x.r, "", time.Time{}, blob)
	return nil
}

// inertType names only the types that cannot hold a script, which SVG and PDF can.
func inertType(head []byte) string {
	switch kind := http.DetectContentType(head); kind {
	case "image/png", "image/jpeg", "image/gif", "image/webp":
		return kind
	}
	return "application/octet-stream"
}
