package sandbox

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"
)

// xcodePaths returns the bundle of each selected developer folder, whatever its name, and the
// record of the accepted licence. Without them /usr/bin/git, cc and make refuse to start.
func xcodePaths(selected ...string) []string {
	paths := []string{"/Library/Preferences/com.apple.dt.Xcode.plist"}
	for _, dir := range selected {
		if !filepath.IsAbs(dir) {
			continue
		}
		paths = append(paths, dir) // for the links on the way
		// The tools load frameworks from beside the developer folder.
		if bundle, ok := strings.CutSuffix(locate(dir).path, ".app/Contents/Developer"); ok {
			paths = append(paths, bundle+".app")
		}
	}
	return paths
}

// mktempWrapper gives mktemp a template in TMPDIR. Without one, that of macOS uses the user's
// shared temporary folder, which commands must not read.
const mktempWrapper = `#!/bin/sh
flags= prefix=
while getopts :dqut: option; do
	case $option in
	[dqu]) flags="$flags -$option" ;;
	t) prefix=$OPTARG ;;
	*) exec /usr/bin/mktemp "$@" ;;
	esac
done
shift $((OPTIND - 1))
if [ -n "$prefix" ] || [ $# -eq 0 ]; then
	set -- "${TMPDIR%/}/${prefix:-tmp}.XXXXXXXXXX" "$@"
fi
exec /usr/bin/mktemp $flags "$@"
`

// macOSEnv leads the programs that ignore TMPDIR on macOS to the scratch folder.
func macOSEnv(s *scratch) ([]string, error) {
	bin := filepath.Join(s.own(), "bin")
	err := errors.Join(os.Mkdir(bin, 0o700), os.WriteFile(filepath.Join(bin, "mktemp"), []byte(mktempWrapper), 0o700))
	return []string{
		"PATH=" + bin + ":" + cmp.Or(os.Getenv("PATH"), "/usr/local/bin:/usr/bin:/bin"),
		"xcrun_db=" + filepath.Join(s.temp(), "xcrun_db"), // the user's own says which programs their git and cc run
		"CLANG_MODULE_CACHE_PATH=" + filepath.Join(s.temp(), "clang-modules"),
	}, err
}
