package grammar

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/packmul/packmul/models/internal/budget"
)

// A checker holds a finished value to a whole schema. It looks at each pair once, where a library's validator would
// take time that multiplies with the depth of the value.
type checker struct {
	work     *budget.Budget
	verdicts map[trial]*mismatch
	isUnsure bool // about the keyword in hand
	unsure   *mismatch
}

type trial struct {
	schema *schema
	value  *element
}

// A mismatch is a value, and a keyword that it breaks.
type mismatch struct {
	value   *element
	keyword string
}

func newChecker(work *budget.Budget) *checker {
	return &checker{work: work, verdicts: map[trial]*mismatch{}}
}

// cannotTell is the test of a keyword that cannot be read.
func cannotTell(k *checker, _ *element) bool {
	k.isUnsure = true
	return true
}

// checkText returns why some JSON does not fit a schema, or nil.
func checkText(s *schema, text string) error {
	work := budget.New(context.Background())
	root, err := readDocument([]byte(text), work)
	if err != nil {
		return fmt.Errorf("the arguments cannot be checked: %w", err)
	}
	k := newChecker(work)
	wrong := k.check(s, root)
	switch {
	case work.Err() != nil:
		return fmt.Errorf("the arguments cannot be checked: %w", work.Err())
	case wrong != nil:
		return fmt.Errorf("the value at %.200q breaks the schema's %s", placeOf(wrong.value, root), wrong.keyword)
	case k.unsure != nil:
		return fmt.Errorf("the value at %.200q cannot be checked against the schema's %s",
			placeOf(k.unsure.value, root), k.unsure.keyword)
	}
	return nil
}

// placeOf returns a value's path from a root, such as /tags/0, or "" if it is not within that.
func placeOf(value, root *element) string {
	if value == root {
		return "/"
	}
	for i := range root.items {
		step := root.items[i].key
		if root.isArray() {
			step = strconv.Itoa(i)
		}
		if value == &root.items[i] {
			return "/" + step
		}
		if rest := placeOf(value, &root.items[i]); rest != "" {
			return "/" + step + rest
		}
	}
	return ""
}

func (k *checker) fits(s *schema, e *element) bool { return k.check(s, e) == nil }

func (k *checker) check(s *schema, e *element) *mismatch {
	const trialSteps, trialBytes = 8, 600 // with its frames on the stack
	verdict, isKnown := k.verdicts[trial{s, e}]
	if k.work.Spend(1) && isKnown {
		return verdict
	}
	verdict = &mismatch{e, "$ref"} // as a loop of references will find
	if k.work.Spend(trialSteps) && k.work.Allocate(1, trialBytes) {
		k.verdicts[trial{s, e}] = verdict
		verdict = k.checkKeywords(s, e)
		k.verdicts[trial{s, e}] = verdict
	}
	return verdict
}

func (k *checker) checkKeywords(s *schema, e *element) *mismatch {
	if keyword := s.brokenBy(e, k.work); keyword != "" {
		return &mismatch{e, keyword}
	}
	for i := range e.items {
		if e.isObject() && s.keys != nil && !k.fits(s.keys, &element{kind: '"', text: e.items[i].key}) {
			return &mismatch{&e.items[i], "propertyNames"}
		}
		for _, own := range s.schemasOfItem(e, i, k.work) {
			if wrong := k.check(own, &e.items[i]); wrong != nil {
				return wrong
			}
		}
	}
	for _, choice := range s.choices {
		if wrong := k.checkChoice(choice, e); wrong != nil {
			return wrong
		}
	}
	for _, t := range s.tests {
		if !t.passes(k, e) {
			return &mismatch{e, t.keyword}
		}
		if k.isUnsure {
			k.unsure = cmp.Or(k.unsure, &mismatch{e, t.keyword})
			k.isUnsure = false
		}
	}
	return nil
}

// schemasOfItem returns those that an item of an array or an object must fit.
func (s *schema) schemasOfItem(e *element, i int, work *budget.Budget) []*schema {
	work.Spend(1)
	if e.isObject() {
		return s.appendNamed(nil, e.items[i].key, work)
	}
	if own := s.item(i); own != nil {
		return []*schema{own}
	}
	return nil
}

func (k *checker) checkChoice(choice *options, e *element) *mismatch {
	fitting := 0
	var deepest *mismatch
	for _, option := range choice.schemas {
		wrong := k.check(option, e)
		switch {
		case wrong == nil && choice.keyword != "oneOf":
			return nil
		case wrong == nil:
			fitting++
		case deepest == nil || deepest.keyword == "type" || deepest.keyword == "enum": // which says least
			deepest = wrong
		}
	}
	switch {
	case fitting == 1:
		return nil
	case fitting == 0 && deepest != nil:
		return deepest
	}
	return &mismatch{e, choice.keyword}
}
