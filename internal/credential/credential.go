// Package credential recognises secrets and the files that hold them, and masks them in text.
package credential

import (
	"bytes"
	"path"
	"path/filepath"
	"strings"
)

// Named reports whether a file is named as those that hold secrets are.
func Named(file string) bool {
	file = strings.ToLower(filepath.ToSlash(file))
	for _, folder := range []string{"/.ssh/", "/.aws/", "/.gnupg/", "/.kube/", "/.docker/", "/.git/"} {
		if strings.Contains("/"+file, folder) {
			return true
		}
	}
	name := path.Base(file)
	ext := path.Ext(name)
	switch ext {
	case ".example", ".sample", ".template", ".pub":
		return false
	case ".env", ".key", ".p12", ".pfx", ".jks", ".keystore", ".kdbx", ".netrc", ".npmrc", ".pypirc", ".pgpass", ".htpasswd", ".git-credentials":
		return true
	case "", ".json", ".yaml", ".yml", ".toml", ".ini", ".txt":
		switch strings.TrimSuffix(name, ext) {
		case "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "secret", "secrets", "credentials", ".credentials", "service-account", "service_account",
			"application_default_credentials":
			return true
		}
	}
	return strings.HasPrefix(name, ".env.")
}

// PrivateKey reports whether a file starts with a private key in PEM, whatever its name.
func PrivateKey(head []byte) bool {
	for line := range bytes.Lines(head) {
		if bytes.HasPrefix(line, []byte("-----BEGIN ")) && bytes.Contains(line, []byte("PRIVATE KEY")) {
			return true
		}
	}
	return false
}
