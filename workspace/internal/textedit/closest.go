package textedit

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/belay/belay/internal/text/clip"
)

const (
	maxQuoted   = 4 << 10
	maxCompared = 100 // lines of old_text
	// minLikeness is the share of letter pairs below which a line is no help.
	minLikeness = 0.35
)

// closest describes the part of text that is most like want, which is not in it.
func closest(text, want string) string {
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	wanted := strings.Split(strings.Trim(want, "\n"), "\n")
	start, ok := byEqualLines(lines, wanted[:min(len(wanted), maxCompared)])
	if !ok {
		start, ok = byLikeness(lines, wanted)
	}
	if !ok {
		return "Nothing in the file resembles it; read the file again."
	}
	found := lines[max(start, 0):min(start+len(wanted), len(lines))]
	start = max(start, 0)
	quote := strings.Join(found, "\n")

	about := fmt.Sprintf("The closest text is at line %d", start+1)
	if strings.Contains(squeeze(quote), squeeze(want)) {
		about += ", and differs only in whitespace"
	} else if len(found) > 1 {
		for i, line := range found {
			if !strings.Contains(line, wanted[i]) {
				about += fmt.Sprintf(", and first differs at line %d", start+i+1)
				break
			}
		}
	}
	if len(quote) > maxQuoted {
		quote = clip.Head(quote, maxQuoted) + "..."
	}
	return about + ":\n" + Clean(quote)
}

func squeeze(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) {
			return -1
		}
		return r
	}, s)
}

// byEqualLines lets each line that equals a wanted one, whitespace aside, vote
// for where the wanted text would then start. Longer lines weigh more, so that
// a closing brace does not decide.
func byEqualLines(lines, wanted []string) (start int, ok bool) {
	places, total := map[string][]int{}, 0
	for i, line := range wanted {
		if key := squeeze(line); key != "" {
			places[key] = append(places[key], i)
			total += len(key)
		}
	}
	votes := make([]int, len(wanted)+len(lines))
	for n, line := range lines {
		key := squeeze(line)
		for _, i := range places[key] {
			votes[len(wanted)+n-i] += len(key)
		}
	}
	most := slices.Max(votes)
	return slices.Index(votes, most) - len(wanted), most > 0 && 4*most >= total
}

// byLikeness finds the line that shares most pairs of letters with the longest
// wanted one.
func byLikeness(lines, wanted []string) (start int, ok bool) {
	longest := slices.MaxFunc(wanted, func(a, b string) int { return len(squeeze(a)) - len(squeeze(b)) })
	key := squeeze(longest)
	// For each pair of bytes: 0 if key lacks it, 1 if no line has had it yet, and else
	// the index of the last line that had it, plus two. So a line counts each pair once.
	var pairs [1 << 16]int32
	distinct := 0
	for i := 1; i < len(key); i++ {
		if p := &pairs[int(key[i-1])<<8|int(key[i])]; *p == 0 {
			*p = 1
			distinct++
		}
	}
	if distinct == 0 {
		return 0, false
	}
	best := minLikeness
	for n, line := range lines {
		line = squeeze(line)
		common := 0
		for i := 1; i < len(line); i++ {
			if p := &pairs[int(line[i-1])<<8|int(line[i])]; *p != 0 && *p != int32(n+2) {
				*p = int32(n + 2)
				common++
			}
		}
		// A longer line costs little, since old_text may be part of one.
		if score := float64(common) / (float64(distinct) + 0.2*float64(max(len(line)-len(key), 0))); score > best {
			best, start, ok = score, n-slices.Index(wanted, longest), true
		}
	}
	return start, ok
}
