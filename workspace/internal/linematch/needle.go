package linematch

import (
	"bytes"
	"encoding/binary"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxNeedles is where one pass for each stops being faster than the DFA alone.
const maxNeedles = 12

// A needle is text to look for.
type needle struct {
	text []byte
	fold bool // text is in lower case, and is looked for in lowered input
	rare int  // the index of its least common byte
}

// commonBytes lists the bytes of source code and prose, roughly from the most
// common down. Any other is taken to be rare.
const commonBytes = " e\tt0rnasio,.lcd)(ufpm1x/g_h=\"v2b:yAS{}ETR6I34CN8OLPMDw5kFV-U97B*[]G"

func rarity(b byte) int {
	if i := strings.IndexByte(commonBytes, b); i >= 0 {
		return i
	}
	return len(commonBytes)
}

func newNeedle(text string, fold bool) needle {
	n := needle{text: []byte(text), fold: fold}
	for i, b := range n.text {
		if rarity(b) > rarity(n.text[n.rare]) {
			n.rare = i
		}
	}
	return n
}

// index returns the first offset of n in hay, or len(hay).
func (n needle) index(hay []byte) int {
	for at, misses := 0, 0; at+len(n.text) <= len(hay); at++ {
		misses++
		if misses > 16+at/64 { // the byte is not rare here
			if i := bytes.Index(hay[at:], n.text); i >= 0 {
				return at + i
			}
			break
		}
		i := bytes.IndexByte(hay[at+n.rare:], n.text[n.rare])
		if i < 0 {
			break
		}
		at += i
		if bytes.HasPrefix(hay[at:], n.text) {
			return at
		}
	}
	return len(hay)
}

// needlesOf returns needles of which every match of re holds at least one, or nil.
func needlesOf(re *syntax.Regexp) []needle {
	switch re.Op {
	case syntax.OpLiteral:
		return literalNeedles(re.Rune, re.Flags&syntax.FoldCase != 0)
	case syntax.OpCharClass:
		return classNeedles(re.Rune)
	case syntax.OpCapture, syntax.OpPlus:
		return needlesOf(re.Sub[0])
	case syntax.OpConcat:
		var best []needle
		for _, sub := range re.Sub {
			if needles := needlesOf(sub); needles != nil && (best == nil || selectivity(needles) > selectivity(best)) {
				best = needles
			}
		}
		return best
	case syntax.OpAlternate:
		var all []needle
		for _, sub := range re.Sub {
			needles := needlesOf(sub)
			all = append(all, needles...)
			if needles == nil || len(all) > maxNeedles {
				return nil
			}
		}
		return all
	}
	return nil
}

// selectivity is higher for needles that are likely to rule out more lines.
func selectivity(needles []needle) int {
	least := 1 << 30
	for _, n := range needles {
		sum := 0
		for _, b := range n.text {
			sum += 20 + rarity(b)
		}
		least = min(least, sum)
	}
	return least - 10*len(needles)
}

// classNeedles serves a class of a few uncommon characters, given as ranges.
func classNeedles(ranges []rune) (needles []needle) {
	for pair := range slices.Chunk(ranges, 2) {
		for r := pair[0]; r <= pair[1]; r++ {
			if r >= utf8.RuneSelf || rarity(byte(r)) < len(commonBytes)/2 || len(needles) == 4 {
				return nil
			}
			needles = append(needles, newNeedle(string(r), false))
		}
	}
	return needles
}

func literalNeedles(runes []rune, fold bool) []needle {
	// U+FFFD also matches any byte that is not UTF-8, and only ASCII is lowered.
	unusable := func(r rune) bool {
		return r == utf8.RuneError || !utf8.ValidRune(r) || fold && r >= utf8.RuneSelf && unicode.SimpleFold(r) != r
	}
	text := ""
	for len(runes) > 0 {
		n := slices.IndexFunc(runes, unusable)
		if n < 0 {
			n = len(runes)
		}
		if run := string(runes[:n]); len(run) > len(text) {
			text = run
		}
		runes = runes[min(n+1, len(runes)):]
	}
	if text == "" {
		return nil
	}
	if !fold {
		return []needle{newNeedle(text, false)}
	}
	text = string(appendLower(nil, []byte(text)))
	needles := []needle{newNeedle(text, true)}
	// Two letters of ASCII have a third case outside it.
	if strings.Contains(text, "k") {
		needles = append(needles, newNeedle("\u212a", false))
	}
	if strings.Contains(text, "s") {
		needles = append(needles, newNeedle("\u017f", false))
	}
	return needles
}

// appendLower appends text with its ASCII letters in lower case, eight at a time.
func appendLower(dst, text []byte) []byte {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	dst = append(dst, text...)
	rest := dst[len(dst)-len(text):]
	for ; len(rest) >= 8; rest = rest[8:] {
		word := binary.LittleEndian.Uint64(rest)
		low := word &^ highs
		// Each sum carries into a byte's high bit if the byte has reached the bound.
		upper := (low + (0x80-'A')*ones) &^ (low + (0x80-'Z'-1)*ones) &^ word & highs
		binary.LittleEndian.PutUint64(rest, word|upper>>2)
	}
	for i, b := range rest {
		if 'A' <= b && b <= 'Z' {
			rest[i] += 'a' - 'A'
		}
	}
	return dst
}
