package chat

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/packmul/packmul/models/internal/tokenize"
)

// A part is where in its layout an answer has got to.
type part uint8

const (
	beforeReasoning part = iota
	startOfReasoning
	inReasoning
	beforeText
	inText
	inCalls
)

const whiteSpace = " \n\t\r"

// A splitter takes an answer apart as it comes. It holds back whatever may turn out to be a marker.
type splitter struct {
	Layout
	part          part
	held          string
	starts        []string // of calls
	mayFollowText bool
	trimsText     bool
}

// A Piece is what a token adds to an answer.
type Piece struct{ Reasoning, Text string }

func newSplitter(l Layout) splitter {
	s := splitter{Layout: l, trimsText: l.HasRule() && !l.KeepsSpace}
	s.starts, s.mayFollowText = l.callStarts()
	switch {
	case l.closeReasoning == "":
		s.part = beforeText
	case l.openReasoning == "":
		s.part = startOfReasoning
	}
	return s
}

// add returns what has become certain. With isBreak nothing is held back, since no marker can span what follows.
func (s *splitter) add(text string, isBreak bool) (p Piece) {
	s.held += text
	for before := inCalls + 1; before != s.part; {
		before = s.part
		s.advance(&p, isBreak)
	}
	return Piece{withoutMarks(p.Reasoning, &s.Layout), withoutMarks(p.Text, &s.Layout)}
}

// withoutMarks drops any special marker that has come out of its place, since a special token prints nothing.
func withoutMarks(text string, l *Layout) string {
	if !strings.Contains(text, tokenize.SpecialMark) {
		return text
	}
	for _, marker := range l.markers() {
		if strings.HasPrefix(marker, tokenize.SpecialMark) {
			text = strings.ReplaceAll(text, marker, "")
		}
	}
	return text
}

func (s *splitter) advance(p *Piece, isBreak bool) {
	trimmed := strings.TrimLeft(s.held, whiteSpace)
	mayBecome := func(marker string) bool { return !isBreak && strings.HasPrefix(marker, trimmed) }
	startsWith := func(marker string) bool { return strings.HasPrefix(trimmed, marker) }
	switch s.part {
	case beforeReasoning:
		if startsWith(s.openReasoning) {
			s.held = trimmed[len(s.openReasoning):]
			s.part = startOfReasoning
		} else if !mayBecome(s.openReasoning) {
			s.part = beforeText
		}
	case startOfReasoning:
		s.held = trimmed
		if trimmed != "" {
			s.part = inReasoning
		}
	case inReasoning:
		text, hasEnded := s.takeUntil(s.closeReasoning, isBreak)
		p.Reasoning += text
		if hasEnded {
			s.held = s.held[len(s.closeReasoning):]
			s.part = beforeText
			s.trimsText = !s.KeepsSpace
		}
	case beforeText:
		if s.trimsText {
			s.held = trimmed
		}
		if slices.ContainsFunc(s.starts, startsWith) {
			s.part = inCalls
		} else if !slices.ContainsFunc(s.starts, mayBecome) && (s.held != "" || isBreak) {
			s.part = inText
		}
	case inText:
		s.takeText(p, isBreak)
	case inCalls:
	}
}

func (s *splitter) takeText(p *Piece, isBreak bool) {
	if !s.mayFollowText {
		p.Text += s.held
		s.held = ""
		return
	}
	text, hasEnded := s.takeUntil(s.starts[0], isBreak)
	p.Text += text
	if hasEnded {
		s.part = inCalls
	}
}

// takeUntil takes the text before a marker, without the white space at its end, and leaves the marker.
func (s *splitter) takeUntil(marker string, isBreak bool) (text string, isFound bool) {
	end := strings.Index(s.held, marker)
	if end >= 0 {
		text = strings.TrimRight(s.held[:end], whiteSpace)
		s.held = s.held[end:]
		return text, true
	}
	text = s.held
	if !isBreak {
		if at := possibleStop(text, []string{marker}); at >= 0 {
			text = text[:at]
		}
		text = strings.TrimRight(text, whiteSpace)
	}
	s.held = s.held[len(text):]
	return text, false
}

// calls returns those that are whole.
func (s *splitter) calls() (all []Call) {
	if s.part != inCalls {
		return nil
	}
	if s.form == parameterCalls || s.form == bareKeyCalls {
		return s.readCallsWithoutJSON(s.held)
	}
	for rest := s.held; ; {
		start := strings.IndexByte(rest, '{')
		if start < 0 {
			return all
		}
		var object json.RawMessage
		if json.NewDecoder(strings.NewReader(rest[start:])).Decode(&object) != nil {
			return all
		}
		all = append(all, s.callOf(rest[:start], object))
		rest = rest[start+len(object):]
	}
}

func (s *splitter) callOf(before string, object json.RawMessage) Call {
	if s.form == namedCalls {
		name := strings.TrimPrefix(strings.TrimLeft(before, whiteSpace), s.starts[0])
		return Call{Name: strings.TrimSuffix(name, s.spell(argsTag)), Arguments: object}
	}
	var call struct {
		Name                  string
		Arguments, Parameters *json.RawMessage
	}
	_ = json.Unmarshal(object, &call) // the rule has held it to this form
	return Call{Name: call.Name, Arguments: *cmp.Or(call.Arguments, call.Parameters, new(json.RawMessage))}
}
