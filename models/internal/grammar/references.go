package grammar

import (
	"errors"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/packmul/packmul/models/internal/budget"
)

// references finds what a $ref names within a document.
type references struct {
	work    *budget.Budget
	named   map[string]*element    // by $id, or by that and an anchor
	bases   map[*element]*url.URL  // of the values of $ref
	members map[*element]memberMap // of the objects that a pointer has passed
}

type memberMap map[string]*element

// These keywords hold values, and those hold schemas by their names. Neither kind has keywords inside.
var (
	valueKeywords = []string{"enum", "const", "default", "examples"}
	mapKeywords   = []string{"properties", "patternProperties", "$defs", "definitions", "dependentSchemas"}
	refKeywords   = []string{"$ref", "$dynamicRef", "$recursiveRef"}
)

func newReferences(root *element, work *budget.Budget) *references {
	base := &url.URL{Scheme: "schema", Path: "/"}
	r := &references{work: work, named: map[string]*element{base.String(): root}}
	r.bases = map[*element]*url.URL{}
	r.members = map[*element]memberMap{}
	r.index(root, base)
	return r
}

// resolve returns nil for a reference that is no URI.
func (r *references) resolve(base *url.URL, reference string) *url.URL {
	const resolveSteps, urlBytes = 30, 300
	size := len(base.Host) + len(base.Path) + len(base.Opaque) + len(base.RawQuery) + len(reference)
	if !r.work.Spend(resolveSteps+size) || !r.work.Allocate(1, urlBytes+size) {
		return nil
	}
	resolved, _ := base.Parse(reference)
	return resolved
}

func (r *references) index(e *element, base *url.URL) {
	if id := e.member("$id"); id != nil && id.kind == '"' {
		if own := r.resolve(base, id.text); own != nil {
			r.named[own.String()] = e
			base = own
		}
	}
	for i := range e.items {
		item := &e.items[i]
		switch {
		case slices.Contains(refKeywords, item.key) && item.isScalar():
			r.bases[item] = base
		case (item.key == "$anchor" || item.key == "$dynamicAnchor") && item.isScalar():
			if own := r.resolve(base, "#"+item.text); own != nil {
				r.named[own.String()] = e
			}
		case slices.Contains(mapKeywords, item.key):
			for j := range item.items {
				r.index(&item.items[j], base)
			}
		case !slices.Contains(valueKeywords, item.key):
			r.index(item, base)
		}
	}
}

var errElsewhere = errors.New(`only a place in the same schema can be named, such as "#/$defs/name"`)

// find takes the value of a $ref.
func (r *references) find(reference *element) (*element, error) {
	if r.bases[reference] == nil || reference.kind != '"' {
		return nil, errElsewhere
	}
	place := r.resolve(r.bases[reference], reference.text)
	if place == nil {
		return nil, errElsewhere
	}
	pointer := ""
	if strings.HasPrefix(place.Fragment, "/") || reference.text == "#" {
		pointer, place.Fragment = place.Fragment, ""
	}
	e := r.named[place.String()]
	if e == nil {
		return nil, errElsewhere
	}
	for _, step := range strings.Split(pointer, "/")[1:] {
		e = r.child(e, strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~"))
		if e == nil {
			return nil, errors.New("there is nothing at that place")
		}
	}
	return e, nil
}

func (r *references) child(e *element, step string) *element {
	if index, err := strconv.Atoi(step); e.isArray() && err == nil && index >= 0 && index < len(e.items) {
		return &e.items[index]
	}
	if r.members[e] == nil && e.isObject() {
		r.members[e] = memberMap{}
		for i := range e.items {
			r.members[e][e.items[i].key] = &e.items[i]
		}
	}
	return r.members[e][step]
}
