package sqlitefile

import "golang.org/x/sys/unix"

func isInMemory(folder string) bool {
	var stat unix.Statfs_t
	err := unix.Statfs(folder, &stat)
	return err != nil || uint32(stat.Type) == unix.TMPFS_MAGIC || uint32(stat.Type) == unix.RAMFS_MAGIC
}
