//go:build !unix

package chat

func canSuspend() bool { return false }
