package engine

import (
	"reflect"
	"runtime"
	"strings"
)

// Calling reports whether the engine has called the caller: whether this goroutine is in a handler
// or a failure hook. Only the stack can tell, as a handler need not pass its context on.
func Calling() bool {
	prefix := reflect.TypeFor[Partition]().PkgPath() + "."
	pcs := make([]uintptr, 64)
	for skip := 2; ; skip += len(pcs) {
		n := runtime.Callers(skip, pcs)
		if n == 0 {
			return false
		}
		for frames, more := runtime.CallersFrames(pcs[:n]), true; more; {
			var frame runtime.Frame
			if frame, more = frames.Next(); strings.HasPrefix(frame.Function, prefix) {
				return true
			}
		}
	}
}
