// Package jinja runs a chat template as transformers does: Jinja's immutable sandbox, with trim_blocks,
// lstrip_blocks, break and continue.
//
// It counts its steps and the bytes that it makes, so any template ends soon. Each piece of a string remembers
// whether it came from the caller. What the interpreter does not know is an error that names it, never a guess.
package jinja

import (
	"fmt"
	"strings"

	"github.com/packmul/packmul/models/internal/budget"
)

// MaxSourceBytes bounds a template. The longest published ones have about 20 KB.
const MaxSourceBytes = 1 << 20

// A Template is safe for concurrent use.
type Template struct{ body block }

// An Error is why a template cannot be read or run.
type Error struct {
	Line   int
	Reason string
	cause  error
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Reason) }

// Unwrap returns the context's error, if that ended the run.
func (e *Error) Unwrap() error { return e.cause }

// fail ends a parse or a run. As in text/template, errors travel as panics within the package.
func fail(line int, format string, args ...any) {
	panic(&Error{Line: line, Reason: fmt.Sprintf(format, args...)})
}

func catch(err *error) {
	switch value := recover().(type) {
	case nil:
	case *Error:
		*err = value
	default:
		panic(value)
	}
}

// Parse reads a template.
func Parse(source string) (t *Template, err error) {
	if len(source) > MaxSourceBytes {
		return nil, fmt.Errorf("it is past the limit of %d bytes", MaxSourceBytes)
	}
	defer catch(&err)
	source = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(source)
	return &Template{parse(lex(strings.TrimSuffix(source, "\n")))}, nil
}

// Render runs the template. It does not change the variables, so several runs may share them.
func (t *Template) Render(work *budget.Budget, variables map[string]Value) (text Text, err error) {
	defer catch(&err)
	r := &run{meter: meter{work: work, line: 1}, variables: variables}
	return r.capture(func() { r.runScope(t.body, nil) }), nil
}
