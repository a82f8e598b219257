package workspace

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/schema"
)

// failed says that verb could not be done to the path that the model named.
func failed(verb, name string, err error) error {
	if _, ok := errors.AsType[belay.Code](err); ok {
		return err
	}
	// These repeat a system call's name, and a path that the model never gave.
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	} else if inner, ok := errors.AsType[*os.LinkError](err); ok {
		err = inner.Err
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return belay.CodeToolTimeout.Errorf("Cannot %s %s in the time allowed.", verb, name)
	}
	if errors.Is(err, context.Canceled) {
		return belay.CodeInterrupted.Errorf("Interrupted before it could %s %s.", verb, name)
	}
	return belay.CodeToolError.Errorf("Cannot %s %s: %v", verb, name, err)
}

// newTool makes a tool whose every result has a code, so that the contents of a
// file are never taken for a report.
func newTool[In any](name, description string, run func(context.Context, In) (belay.Result, error)) *belay.Tool {
	return belay.NewTool(name, description, func(ctx context.Context, in In) (belay.Result, error) {
		result, err := run(ctx, in)
		if result.Code == "" {
			result.Code = belay.CodeOK
		}
		return result, err
	})
}

// withArgs adapts a function of typed arguments to a tool's Access or Preview.
func withArgs[In, Out any](fn func(context.Context, In) Out) func(context.Context, json.RawMessage) Out {
	return func(ctx context.Context, args json.RawMessage) (out Out) {
		var in In
		if schema.Decode(args, &in) != nil {
			return out // the handler refuses them too
		}
		return fn(ctx, in)
	}
}

// count returns, for example, "1 file" or "2 files".
func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
