// Package remedy lets an error name a setting as its reader knows it: by a Go
// field in someone's program, and by a flag in the belay command.
package remedy

// ByFlags is set once, while the belay command is being initialised.
var ByFlags bool

// Say returns the words for this program's reader.
func Say(field, flag string) string {
	if ByFlags {
		return flag
	}
	return field
}
