package chat

import (
	"slices"
	"strings"

	"github.com/packmul/packmul/models/internal/grammar"
	"github.com/packmul/packmul/models/internal/tokenize"
)

// A part is where in its layout an answer has got to.
type part uint8

const (
	beforeReasoning part = iota
	startOfReasoning
	inReasoning
	inPossibleCall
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

	trial *grammar.Recognizer // of a possible call
	tried int                 // the held bytes that it has read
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
		s.takeReasoning(p, isBreak)
	case inPossibleCall:
		s.tryCall(p, isBreak)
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
	text, found := s.takeUntil(s.starts[:1], isBreak)
	p.Text += text
	if found != "" {
		s.part = inCalls
	}
}

// takeUntil takes the text before the first of some markers. It leaves the white space before that, and the marker.
func (s *splitter) takeUntil(markers []string, isBreak bool) (text, found string) {
	text = s.held
	for _, marker := range markers {
		if before, _, isFound := strings.Cut(text, marker); isFound {
			text, found = before, marker
		}
	}
	if at := possibleStop(text, markers); at >= 0 && found == "" && !isBreak {
		text = text[:at]
	}
	if found != "" || !isBreak {
		text = strings.TrimRight(text, whiteSpace)
	}
	s.held = s.held[len(text):]
	return text, found
}

// tryCall reads on in what may be a call within the reasoning. One that fails is reasoning after all.
func (s *splitter) tryCall(p *Piece, isBreak bool) {
	isAlive := true
	for ; isAlive && s.tried < len(s.held); s.tried++ {
		isAlive = s.trial.Add(s.held[s.tried])
		if isAlive && s.trial.IsWhole() {
			s.part = inCalls
			return
		}
	}
	if !isAlive || isBreak {
		marker := s.starts[0]
		end := strings.Index(s.held, marker) + len(marker)
		p.Reasoning += s.held[:end]
		s.held = s.held[end:]
		s.part = inReasoning
	}
}

func (s *splitter) takeReasoning(p *Piece, isBreak bool) {
	markers := append([]string{s.closeReasoning}, s.starts[:min(len(s.starts), 1)]...)
	text, found := s.takeUntil(markers, isBreak)
	p.Reasoning += text
	_, after, _ := strings.Cut(s.held, found)
	switch found {
	case "":
	case s.closeReasoning:
		s.held = after
		s.part = beforeText
		s.trimsText = !s.KeepsSpace
	default:
		s.part = inPossibleCall
		s.trial = grammar.NewRecognizer(s.calls.first)
		s.tried = len(s.held) - len(after)
	}
}
