package workspace

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/belay/belay/internal/text/suggest"
)

// failedToFind is [failed], with the nearest name if there is no such path.
func (z *zones) failedToFind(verb, name, path string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w%s", failed(verb, name, err), z.nearest(path))
	}
	return failed(verb, name, err)
}

// nearest goes on from a sentence about a missing path with the one that was likely meant, if any.
func (z *zones) nearest(path string) string {
	found := existingParent(path)
	for name := range strings.SplitSeq(strings.TrimPrefix(path[len(found):], string(filepath.Separator)), string(filepath.Separator)) {
		if name = z.nearestIn(found, name); name == "" {
			return ""
		}
		found = filepath.Join(found, name)
	}
	if _, err := os.Lstat(found); err != nil || found == path {
		return ""
	}
	shown := oneLine(z.show(found))
	if norm.NFKC.String(shown) != shown { // a model cannot see how it differs, nor copy it
		shown = strconv.QuoteToASCII(z.show(found))
	}
	return ". Did you mean " + shown + "?"
}

func (z *zones) nearestIn(folder, name string) string {
	if ask, err := z.checkPath(folder, reading); ask || err != nil {
		return ""
	}
	dir, err := z.openDir(folder)
	if err != nil {
		return ""
	}
	defer dir.Close()
	entries, _ := dir.List()
	// NFKC joins accents to their letters, and makes plain spaces of those such as U+202F.
	fold := func(name string) string { return strings.ToLower(norm.NFKC.String(name)) }
	names := map[string]string{}
	for _, entry := range entries {
		if entry.Name() == name {
			return name
		}
		if !z.hides(filepath.Join(folder, entry.Name())) {
			names[fold(entry.Name())] = max(names[fold(entry.Name())], entry.Name())
		}
	}
	return names[suggest.Nearest(fold(name), slices.Sorted(maps.Keys(names)))]
}
