package folder

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
)

// Members are those of a JSON object.
type Members = map[string]json.RawMessage

// Settings are one reader's view of a JSON object. They note which members it has read, and keep its first error.
type Settings struct {
	Exists bool

	name    string // for messages
	members Members
	read    map[string]bool
	err     *error // which nested settings share
}

// Settings returns those of a JSON file. A missing file has none, and any other failure is their error.
func (f *Folder) Settings(name string) *Settings {
	parse := sync.OnceValues(func() (members Members, err error) {
		err = Read(f, name, &members)
		return members, err
	})
	shared, _ := f.parsed.LoadOrStore(path.Join(f.within, name), parse)
	members, err := shared.(func() (Members, error))()
	s := &Settings{Exists: !errors.Is(err, fs.ErrNotExist), name: path.Join(f.within, name), members: members}
	s.read, s.err = map[string]bool{}, new(error)
	if s.Exists {
		s.Fail(err)
	}
	return s
}

// Nested returns the settings in a member that is an object. Their errors are those of s.
func (s *Settings) Nested(key string) *Settings {
	members := Get[Members](s, key, nil)
	return &Settings{
		Exists:  members != nil,
		name:    s.name + " (" + key + ")",
		members: members,
		read:    map[string]bool{},
		err:     s.err,
	}
}

// Overlay makes another's members take the place of these.
func (s *Settings) Overlay(other *Settings) {
	merged := Members{}
	maps.Copy(merged, s.members)
	maps.Copy(merged, other.members)
	s.members = merged
	s.Fail(other.Err())
}

// Err returns the first error.
func (s *Settings) Err() error { return *s.err }

// Fail records an error, which may be nil.
func (s *Settings) Fail(err error) { *s.err = cmp.Or(*s.err, err) }

// Keys returns the members' names, sorted.
func (s *Settings) Keys() []string { return slices.Sorted(maps.Keys(s.members)) }

// Raw returns a member as it is written, or nil.
func (s *Settings) Raw(key string) json.RawMessage {
	s.read[key] = true
	return s.members[key]
}

// IsSet reports whether a member is there, and is not null.
func (s *Settings) IsSet(key string) bool {
	return s.members[key] != nil && string(s.members[key]) != "null"
}

// Allow says that some members are known to leave results alone.
func (s *Settings) Allow(keys ...string) {
	for _, key := range keys {
		s.read[key] = true
	}
}

// Get returns a setting, or the default if it is missing or null.
func Get[T any](s *Settings, key string, byDefault T) T {
	s.Allow(key)
	if !s.IsSet(key) {
		return byDefault
	}
	var value T
	if json.Unmarshal(s.members[key], &value) != nil {
		s.Refuse(key, "that is the wrong kind of value")
		return byDefault
	}
	return value
}

// Require refuses a setting that has any value but those that can be run. The first is its default.
func Require[T comparable](s *Settings, key string, allowed ...T) T {
	value := Get(s, key, allowed[0])
	if slices.Contains(allowed, value) {
		return value
	}
	var names []string
	for _, one := range allowed {
		names = append(names, fmt.Sprint(one))
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name == "" })
	s.Refuse(key, "only "+strings.Join(names, " or ")+" can be run")
	return allowed[0]
}

// Refuse records that a setting cannot be followed, and why.
func (s *Settings) Refuse(key, reason string) {
	value := cmp.Or(s.compact(key), "missing")
	s.Fail(fmt.Errorf("in %s, the model's %.80s is %.200s, and %s", s.name, key, value, reason))
}

func (s *Settings) compact(key string) string {
	var text bytes.Buffer
	_ = json.Compact(&text, s.members[key]) // a missing member stays empty
	return text.String()
}

// Neutral lists settings that change results, each with the values besides null that change nothing.
type Neutral map[string][]string

// RefuseUnread refuses those of some settings that have not been read, unless they are neutral.
func (s *Settings) RefuseUnread(known Neutral, reason string) {
	for _, key := range s.Keys() {
		neutral, isKnown := known[key]
		if isKnown && !s.read[key] && s.IsSet(key) && !slices.Contains(neutral, s.compact(key)) {
			s.Refuse(key, reason)
		}
	}
}

// RefuseTheRest refuses every setting that has not been read, unless it is empty or one of some further values.
func (s *Settings) RefuseTheRest(neutral ...string) {
	all := Neutral{}
	for key := range s.members {
		all[key] = append([]string{"{}", "[]"}, neutral...)
	}
	s.RefuseUnread(all, "that cannot be followed")
}
