package wire

import (
	"cmp"
	"fmt"
	"iter"

	"github.com/belay/belay"
)

// A FileKind is the way in which an attachment is sent.
type FileKind int

// The kinds of attachment.
const (
	TextFile FileKind = iota
	Image
	PDF
)

// KindOf returns the kind of a.
func KindOf(a belay.Attachment) FileKind {
	switch a.MediaType {
	case "image/png", "image/jpeg", "image/gif", "image/webp":
		return Image
	case "application/pdf":
		return PDF
	}
	return TextFile
}

// FileName returns a name for a PDF, which some wires require.
func FileName(a belay.Attachment) string { return cmp.Or(a.Name, "attachment.pdf") }

// DataURL returns the start of a's data URL, which its base64 completes.
func DataURL(a belay.Attachment) string { return "data:" + a.MediaType + ";base64," }

// FileText returns a text file as plain text, which every server takes.
func FileText(a belay.Attachment) string {
	return fmt.Sprintf("<file name=%q>\n%s\n</file>", a.Name, a.Data)
}

// Results yields each result of a tool message with its images and PDFs. Its text files join its text.
func Results(m *belay.Message) iter.Seq2[belay.ToolOutput, []belay.Attachment] {
	return func(yield func(belay.ToolOutput, []belay.Attachment) bool) {
		rest := m.Attachments
		for _, out := range m.ToolOutputs {
			var media []belay.Attachment
			n := min(max(0, out.Files), len(rest))
			for _, a := range rest[:n] {
				if KindOf(a) == TextFile {
					out.Text += "\n\n" + FileText(a)
				} else {
					media = append(media, a)
				}
			}
			rest = rest[n:]
			if !yield(out, media) {
				return
			}
		}
	}
}
