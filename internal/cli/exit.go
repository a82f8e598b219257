package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/belay/belay"
)

const (
	exitFailed      = 1
	exitUsage       = 2
	exitWaiting     = 3
	exitInterrupted = 130
)

// An exitError ends the program with a code. Any other error is one of usage or
// configuration. With no cause, nothing more is printed.
type exitError struct {
	code  int
	cause error
}

func (e *exitError) Error() string { return fmt.Sprint(e.cause) }

// sessionError gives an error of the library its exit code and its remedy.
func sessionError(err error) error {
	failure, typed := errors.AsType[*belay.Error](err)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, belay.ErrNotFound):
		return fmt.Errorf("%w: see belay sessions list", err)
	case errors.Is(err, belay.ErrSettled):
		return err
	case errors.Is(err, belay.ErrWaiting):
		return &exitError{exitWaiting, err}
	case errors.Is(err, belay.ErrBusy):
		err = fmt.Errorf("%w: wait for it, or stop it with belay sessions interrupt SESSION", err)
	case errors.Is(err, context.Canceled):
		return &exitError{code: exitInterrupted}
	case typed && failure.Code == belay.InputInvalid:
		return errors.New(failure.Reason)
	}
	return &exitError{exitFailed, err}
}
