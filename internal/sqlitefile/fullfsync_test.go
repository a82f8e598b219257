package sqlitefile

import (
	"path/filepath"
	"testing"
)

func TestSyncsPastTheDrivesCache(t *testing.T) {
	db, err := Open(filepath.Join(t.TempDir(), "db"))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	var on bool
	if err := db.QueryRow("PRAGMA fullfsync").Scan(&on); err != nil || !on {
		t.Errorf("got %v, %v", on, err)
	}
}
