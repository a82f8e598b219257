package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const smallHeap = 6 << 20

// collectLessWhileSmall spares a small heap most of its collections. The linked
// packages keep half of the 4 MB at which Go begins, so every one of those would
// mark the same tables and free little, the first within a run's start.
func collectLessWhileSmall() {
	if os.Getenv("GOGC") == "" {
		usual := debug.SetGCPercent(400)
		afterNextCollection(func() bool {
			live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
			if metrics.Read(live); live[0].Value.Uint64() < smallHeap {
				return true
			}
			debug.SetGCPercent(usual)
			return false
		})
	}
}

// afterNextCollection calls f then, and after each later one while it returns true.
func afterNextCollection(f func() (again bool)) {
	runtime.AddCleanup(new(*byte), func(f func() bool) {
		if f() {
			afterNextCollection(f)
		}
	}, f)
}
