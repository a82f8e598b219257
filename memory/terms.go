package memory

import (
	"iter"
	"strings"
	"unicode"
)

// terms yields the words of a text as search compares them: in lower case, and less
// the commonest English words and endings. Scripts that have no spaces give each
// character and each pair of neighbours.
func terms(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		text := strings.ToLower(text) + " "
		word, previous := -1, -1 // where each starts, if there is one
		for i, r := range text {
			unspaced := r > unicode.MaxLatin1 && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai)
			if !unspaced && (unicode.IsLetter(r) || unicode.IsDigit(r) || r > unicode.MaxLatin1 && unicode.IsMark(r)) {
				previous = -1
				if word < 0 {
					word = i
				}
				continue
			}
			if word >= 0 && !isStopWord(text[word:i]) && !yield(stem(text[word:i])) {
				return
			}
			word = -1
			if !unspaced {
				previous = -1
				continue
			}
			end := i + len(string(r))
			if !yield(text[i:end]) || previous >= 0 && !yield(text[previous:end]) {
				return
			}
			previous = i
		}
	}
}

// stem makes "deploys", "deployed" and "deploying" one term, which need not be a word.
func stem(word string) string {
	cut := func(endings ...string) {
		for _, ending := range endings {
			if rest, ok := strings.CutSuffix(word, ending); ok && len(rest) >= 3 {
				word = rest
				return
			}
		}
	}
	if !strings.HasSuffix(word, "ss") && !strings.HasSuffix(word, "us") {
		cut("s")
	}
	cut("ing", "ed", "e")
	cut("y", "i")
	if n := len(word); n > 3 && word[n-1] == word[n-2] && word[n-1] >= 'a' && word[n-1] <= 'z' {
		word = word[:n-1]
	}
	return word
}

func isStopWord(word string) bool {
	switch word {
	case "a", "about", "an", "and", "are", "as", "at", "be", "but", "by", "can", "did", "do", "does", "for", "from", "had", "has", "have",
		"how", "i", "if", "in", "is", "it", "its", "me", "my", "of", "on", "or", "our", "please", "s", "should", "so", "t", "that", "the", "their",
		"there", "they", "this", "to", "was", "we", "were", "what", "when", "where", "which", "who", "why", "will", "with", "would", "you", "your":
		return true
	}
	return false
}
