package term

import (
	"os"

	"golang.org/x/sys/windows"
)

func discardTyped(f *os.File) { _ = windows.FlushConsoleInputBuffer(windows.Handle(f.Fd())) }
