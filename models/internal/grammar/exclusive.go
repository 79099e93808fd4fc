package grammar

import (
	"errors"
	"slices"
)

// A oneOf is followed as an anyOf, which is the same if no value fits two of its branches.
type oneOf struct {
	owner    *schema
	branches []*schema
}

var errOverlap = errors.New("its oneOf cannot be followed, since a value may fit two of its branches; use anyOf")

// checkExclusive builds the value of each two branches together, unless their listed values tell them apart.
func (c *Compiler) checkExclusive(all []oneOf) error {
	b := c.newBuilder(notation{}, true)
	var overlaps []*value
	for _, o := range all {
		if c.areTagged(o.branches, o.owner) {
			continue
		}
		around := *o.owner
		around.id = c.newSchema(allTypes).id
		around.choices = nil
		for i, branch := range o.branches {
			for j := 0; j < i && c.work.Err() == nil; j++ {
				overlaps = append(overlaps, b.valueOf(&around, branch, o.branches[j]))
			}
		}
	}
	if err := b.finish(); err != nil {
		return err
	}
	if slices.ContainsFunc(overlaps, func(v *value) bool { return v.exists }) {
		return errOverlap
	}
	return nil
}

// areTagged reports whether the branches, or one member that all require, are listed scalars that differ.
func (c *Compiler) areTagged(branches []*schema, owner *schema) bool {
	if c.areDisjoint(branches, func(s *schema) *schema { return s }) {
		return true
	}
	return slices.ContainsFunc(slices.Concat(owner.required, branches[0].target().required), func(name string) bool {
		return c.areDisjoint(branches, func(s *schema) *schema {
			c.work.Spend((len(owner.required) + len(s.required)) / 4)
			isRequired := slices.Contains(owner.required, name) || slices.Contains(s.required, name)
			if !isRequired || owner.types&s.types != objectType {
				return nil
			}
			return s.properties[name]
		})
	})
}

// areDisjoint reports whether some part of each branch lists scalars that no other's does.
func (c *Compiler) areDisjoint(branches []*schema, part func(*schema) *schema) bool {
	isTaken := map[string]bool{}
	for _, branch := range branches {
		listed := listedBy(part(branch.target()))
		if listed == nil || !c.work.Spend(4+4*len(listed.has)) {
			return false
		}
		for identity := range listed.has {
			if isTaken[identity] {
				return false
			}
			isTaken[identity] = true
		}
	}
	return true
}

// listedBy returns some scalars among which all of a schema's values are, or nil.
func listedBy(s *schema) *scalars {
	if s == nil {
		return nil
	}
	s = s.target()
	for _, choice := range s.choices {
		if len(choice.schemas) == 1 && choice.schemas[0].listed != nil {
			return choice.schemas[0].listed
		}
	}
	return s.listed
}
