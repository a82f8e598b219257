package skill

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
)

// A Match is a skill that fits some text.
type Match struct {
	Name string
	// Score is 100 if the text is the name, and 90, 80 or 65 if it holds the name,
	// an alias or a tag. Words in common with the description and the examples
	// give 20, and 10 more for each, up to 55.
	Score int
	// Reason is "exact_name", "name", "alias", "tag" or "metadata".
	Reason string
}

// Match returns the skills that a prompt calls for, best first. Only whole words
// count, and a single one in common with a description is not enough.
func (set Set) Match(prompt string) []Match { return set.rank(prompt, false) }

// rank is looser for a search than for a prompt, since a query has only keywords. One shared
// word is then enough, and it may be a prefix or a part of the name.
func (set Set) rank(text string, search bool) (matches []Match) {
	tokens := tokenize(text)
	phrase := " " + strings.Join(tokens, " ") + " "
	holds := func(name string) bool {
		tokens := tokenize(name)
		return tokens != nil && strings.Contains(phrase, " "+strings.Join(tokens, " ")+" ")
	}
	asked := terms(tokens)
	for _, s := range set.skills {
		m := Match{Name: s.Name}
		switch {
		case key(text) == key(s.Name):
			m.Score, m.Reason = 100, "exact_name"
		case holds(s.Name):
			m.Score, m.Reason = 90, "name"
		case slices.ContainsFunc(s.Aliases, holds):
			m.Score, m.Reason = 80, "alias"
		case slices.ContainsFunc(s.Tags, holds):
			m.Score, m.Reason = 65, "tag"
		default:
			n := s.shared(asked, search)
			if n == 0 || n == 1 && !search {
				continue
			}
			m.Score, m.Reason = min(55, 20+10*n), "metadata"
		}
		matches = append(matches, m)
	}
	slices.SortStableFunc(matches, func(a, b Match) int { return cmp.Compare(b.Score, a.Score) })
	return matches
}

// shared counts the sorted terms of a text that describe the skill too.
func (s *Skill) shared(asked []string, search bool) (n int) {
	about := append([]string{s.summary(2048)}, s.Examples...)
	if !search {
		for _, term := range terms(tokenize(strings.Join(about, "\n"))) {
			if _, ok := slices.BinarySearch(asked, term); ok {
				n++
			}
		}
		return n
	}
	named := terms(tokenize(strings.Join(slices.Concat([]string{s.Name}, s.Aliases, s.Tags), "\n")))
	for _, own := range [][]string{named, slices.Concat(named, terms(tokenize(strings.Join(about, "\n"))))} {
		for _, term := range asked {
			stem := strings.TrimSuffix(term, "s")
			if slices.ContainsFunc(own, func(t string) bool { return t == term || len(stem) >= 3 && strings.HasPrefix(t, stem) }) {
				n++
			}
		}
	}
	return n
}

// unspaced reports whether r is of a script that has no spaces between its words.
func unspaced(r rune) bool {
	return r > unicode.MaxLatin1 && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai)
}

// tokenize returns lower-case words, and single characters where a script has no spaces.
func tokenize(text string) (tokens []string) {
	for _, word := range strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !unicode.In(r, unicode.L, unicode.N, unicode.M) }) {
		start := 0
		for i, r := range word {
			if !unspaced(r) {
				continue
			}
			if start < i {
				tokens = append(tokens, word[start:i])
			}
			start = i + len(string(r))
			tokens = append(tokens, word[i:start])
		}
		if start < len(word) {
			tokens = append(tokens, word[start:])
		}
	}
	return tokens
}

const stopWords = " a about all also an and any are as asks at be but by can do does for from has have help how i if in into is it its" +
	" me my need needs not of on or our please should skill so some that the their them then these they this to up us use used user" +
	" using want wants was we what when which who will with you your "

// terms returns the sorted words that say something, with pairs of characters
// standing for words where there are no spaces.
func terms(tokens []string) (terms []string) {
	for i, token := range tokens {
		switch {
		case strings.ContainsFunc(token, unspaced):
			if i > 0 && strings.ContainsFunc(tokens[i-1], unspaced) {
				terms = append(terms, tokens[i-1]+token)
			}
		case len(token) > 1 && !strings.Contains(stopWords, " "+token+" "):
			terms = append(terms, token)
		}
	}
	slices.Sort(terms)
	return slices.Compact(terms)
}
