// Package suggest finds what a misspelt name was meant to be.
package suggest

import "strings"

// Nearest returns the known name that is fewest edits from name, or "" if none is close.
func Nearest(name string, known []string) string {
	name = strings.ToLower(name)
	best, fewest := "", min(3, len(name)/3+1)+1
	for _, candidate := range known {
		if len(name) > len(candidate)+fewest {
			continue
		}
		if n := distance(name, candidate); n < fewest {
			best, fewest = candidate, n
		}
	}
	return best
}

// distance is Levenshtein's, over bytes.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
