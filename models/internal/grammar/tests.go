package grammar

import (
	"errors"
	"math/big"
	"slices"
)

// A test is a keyword that no rule can follow, since a text cannot be held to it byte by byte without getting stuck.
type test struct {
	keyword string
	passes  func(*checker, *element) bool
	// applied returns the schemas that it applies to the same value. It is nil for most.
	applied func(*checker, *element) []*schema
}

func (s *schema) addTest(keyword string, passes func(*checker, *element) bool) {
	s.tests = append(s.tests, test{keyword: keyword, passes: passes})
}

// readTest takes any keyword that it does not know for an annotation, as JSON Schema 2020-12 does.
func (r *reader) readTest(s *schema, e, parent *element) (err error) {
	t := test{keyword: e.key}
	switch e.key {
	case "not":
		t.passes = r.readNot(s, e)
	case "if":
		t.applied = r.readIf(e, parent)
	case "dependencies", "dependentRequired", "dependentSchemas":
		t.applied, err = r.readDependents(e)
	case "multipleOf":
		t.passes, err = readMultiple(s, e)
	case "uniqueItems":
		if e.kind == 't' {
			t.passes = hasUniqueItems
		}
	case "contains":
		t.passes, err = r.readContains(e, parent)
	case "minProperties", "maxProperties":
		t.passes, err = readMemberCount(e)
	case "unevaluatedItems", "unevaluatedProperties":
		if e.kind != 't' {
			t.passes = r.readUnevaluated(s, e)
		}
	}
	if t.applied != nil {
		t.passes = func(k *checker, e *element) bool {
			return !slices.ContainsFunc(t.applied(k, e), func(own *schema) bool { return !k.fits(own, e) })
		}
	}
	if t.passes != nil && err == nil {
		s.tests = append(s.tests, t)
		r.unfollowed[e.key] = true
	}
	return err
}

// readNot follows a schema that fits everything, which is how zod says that nothing may come.
func (r *reader) readNot(s *schema, e *element) func(*checker, *element) bool {
	if e.kind == 't' || e.isObject() && len(e.items) == 0 {
		s.types, s.narrows = 0, true
		return nil
	}
	opposite := r.schemaOf(e)
	return func(k *checker, e *element) bool { return !k.fits(opposite, e) }
}

func (r *reader) readIf(e, parent *element) func(*checker, *element) []*schema {
	branch := func(keyword string) []*schema {
		if own := parent.member(keyword); own != nil {
			return []*schema{r.schemaOf(own)}
		}
		return nil
	}
	condition, otherwise := r.schemaOf(e), branch("else")
	then := append(branch("then"), condition)
	return func(k *checker, e *element) []*schema {
		if k.fits(condition, e) {
			return then
		}
		return otherwise
	}
}

func (r *reader) readDependents(e *element) (func(*checker, *element) []*schema, error) {
	if !e.isObject() {
		return nil, errors.New("it must be an object")
	}
	byName := map[string]*schema{}
	for i := 0; i < len(e.items) && r.work.Err() == nil; i++ {
		item := &e.items[i]
		if names, err := readNames(item); err == nil {
			byName[item.key] = r.newSchema(allTypes)
			byName[item.key].required = names
		} else {
			byName[item.key] = r.schemaOf(item)
		}
	}
	return func(_ *checker, e *element) (all []*schema) {
		for _, member := range e.items {
			if e.isObject() && byName[member.key] != nil {
				all = append(all, byName[member.key])
			}
		}
		return all
	}, nil
}

// readMultiple follows a multiple of 1, which is an integer.
func readMultiple(s *schema, e *element) (func(*checker, *element) bool, error) {
	unit, err := readNumber(e)
	switch {
	case err != nil || unit.sign() <= 0:
		return nil, errors.New("it must be a number above 0")
	case unit == parseDecimal("1"):
		s.types &^= fractionType
		s.narrows = true
		return nil, nil
	}
	return func(k *checker, e *element) bool {
		if e.kind != '0' {
			return true
		}
		const divisionSteps = 300
		value := parseDecimal(e.text)
		return k.work.Spend(divisionSteps) && value.isSane() &&
			new(big.Rat).Quo(value.rational(), unit.rational()).IsInt()
	}, nil
}

func hasUniqueItems(k *checker, e *element) bool {
	isSeen := map[string]bool{}
	for i := 0; i < len(e.items) && e.isArray(); i++ {
		identity := e.items[i].identity()
		if isSeen[identity] || !k.work.Spend(4+len(identity)) {
			return false
		}
		isSeen[identity] = true
	}
	return true
}

func (r *reader) readContains(e, parent *element) (func(*checker, *element) bool, error) {
	wanted, counts := r.schemaOf(e), limits{1, never}
	for keyword, count := range map[string]*int{"minContains": &counts.least, "maxContains": &counts.most} {
		if own := parent.member(keyword); own != nil && readCount(count, own) != nil {
			return nil, errors.New("its counts must be whole numbers, 0 or more")
		}
	}
	return func(k *checker, e *element) bool {
		found := 0
		for i := 0; i < len(e.items) && e.isArray(); i++ {
			if k.fits(wanted, &e.items[i]) {
				found++
			}
		}
		return !e.isArray() || counts.admits(found)
	}, nil
}

func readMemberCount(e *element) (func(*checker, *element) bool, error) {
	counts := noLimits
	count := &counts.least
	if e.key == "maxProperties" {
		count = &counts.most
	}
	if err := readCount(count, e); err != nil || counts == noLimits {
		return nil, err
	}
	return func(_ *checker, e *element) bool { return !e.isObject() || counts.admits(len(e.items)) }, nil
}

func (r *reader) readUnevaluated(s *schema, keyword *element) func(*checker, *element) bool {
	others, isForItems := r.schemaOf(keyword), keyword.key == "unevaluatedItems"
	return func(k *checker, e *element) bool {
		if e.isScalar() || e.isArray() != isForItems {
			return true
		}
		for i := range e.items {
			if !k.evaluates(s, e, i, keyword.key, map[*schema]bool{}) && !k.fits(others, &e.items[i]) {
				return false
			}
		}
		return true
	}
}

// evaluates reports whether a schema, or one that it applies to the same value, says something of one of its items.
func (k *checker) evaluates(s *schema, e *element, item int, keyword string, isSeen map[*schema]bool) bool {
	if isSeen[s] || !k.work.Spend(10) {
		return false
	}
	isNested := len(isSeen) > 0
	isSeen[s] = true
	var applied []*schema
	for _, choice := range s.choices {
		applied = append(applied, choice.schemas...)
	}
	for _, t := range s.tests {
		if isNested && t.keyword == keyword {
			return true
		}
		if t.applied != nil {
			applied = append(applied, t.applied(k, e)...)
		}
	}
	return len(s.schemasOfItem(e, item, k.work)) > 0 || slices.ContainsFunc(applied, func(own *schema) bool {
		return k.fits(own, e) && k.evaluates(own, e, item, keyword, isSeen)
	})
}
