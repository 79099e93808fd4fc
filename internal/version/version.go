// Package version says which packmul a program was built with.
package version

import (
	"reflect"
	"runtime/debug"
)

type here struct{}

// String returns the module's version, whether it is the program's own or one that it imports.
func String() string {
	build, isKnown := debug.ReadBuildInfo()
	if !isKnown {
		return "(unknown)"
	}
	for _, module := range append(build.Deps, &build.Main) {
		if module.Path+"/internal/version" == reflect.TypeFor[here]().PkgPath() && module.Version != "" {
			return module.Version
		}
	}
	return "(unknown)"
}
