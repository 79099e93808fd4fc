package dnnl

import (
	"runtime"
	"slices"
	"strings"
	"unicode"
)

// A library is code behind oneDNN that is worth more than packmul's own kernels, on one architecture.
type library struct {
	architecture string
	word         string // in the names of its implementations, as "acl" is in "gemm:acl"
}

// preferred is the one rule of what linear.Auto accepts, and of what the bridge looks for first.
// A further library, such as KleidiAI, needs a row here once it has passed make test-acl.
var preferred = []library{
	{"arm64", "acl"},
}

// HasPreferred reports whether any implementation can be preferred on this architecture.
func HasPreferred() bool {
	return slices.ContainsFunc(preferred, func(l library) bool { return l.architecture == runtime.GOARCH })
}

// IsPreferred reports whether Auto accepts an implementation, by oneDNN's name for it.
func IsPreferred(implementation string) bool {
	return isAmong(implementation, preferred, runtime.GOARCH)
}

func isAmong(implementation string, libraries []library, architecture string) bool {
	return !IsReference(implementation) && slices.ContainsFunc(libraries, func(l library) bool {
		return l.architecture == architecture && slices.Contains(wordsOf(implementation), l.word)
	})
}

// IsReference reports whether an implementation is one of oneDNN's plain loops, which are slow.
func IsReference(implementation string) bool {
	return slices.ContainsFunc(wordsOf(implementation), func(word string) bool {
		return strings.HasPrefix(word, "ref")
	})
}

func wordsOf(name string) []string {
	return strings.FieldsFunc(name, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}
