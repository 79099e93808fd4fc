package tokenize

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// An aligned text knows where in the caller's text each of its bytes came from.
type aligned struct {
	text    string
	origins []origin
}

type origin struct{ start, end int32 }

// align starts from a part of the caller's text.
func align(text string, offset int) aligned {
	a := aligned{text, make([]origin, 0, len(text))}
	for at := 0; at < len(text); {
		size := characterAt(text[at:])
		for range size {
			a.origins = append(a.origins, origin{int32(offset + at), int32(offset + at + size)})
		}
		at += size
	}
	return a
}

func (a aligned) slice(first, end int) aligned {
	return aligned{a.text[first:end], a.origins[first:end]}
}

func (a aligned) span() Span {
	return Span{int(a.origins[0].start), int(a.origins[len(a.origins)-1].end)}
}

// An aligner follows what a normalizer does to a text, by the rules of the tokenizers library.
type aligner func(e *edit)

// An edit goes along a text, and notes the origin of each character that takes its place.
type edit struct {
	aligned
	at      int
	results []origin
}

// emit notes a character that stands for so many of the text's. With none it is inserted, and follows the last.
func (e *edit) emit(count int) {
	from := e.at
	if count == 0 {
		from = max(e.at-1, 0)
	}
	e.results = append(e.results, e.origins[min(from, len(e.origins)-1)])
	for ; count > 0 && e.at < len(e.text); count-- {
		e.at += characterAt(e.text[e.at:])
	}
}

// replace notes so many characters that stand for the bytes up to an end.
func (e *edit) replace(end, characters int) {
	e.at = end
	for range characters {
		e.emit(0)
	}
}

func (e *edit) keepUntil(end int) {
	for e.at < end {
		e.emit(1)
	}
}

// apply takes its text from the normalizer itself, so the tokens are Encode's even if the aligner is off.
func (a aligned) apply(change normalizer, follow aligner) aligned {
	changed := change(a.text)
	if changed == a.text || a.text == "" {
		return a
	}
	e := edit{aligned: a, results: make([]origin, 0, len(changed))}
	follow(&e)
	origins := make([]origin, 0, len(changed))
	last := a.origins[0]
	for character := 0; len(origins) < len(changed); character++ {
		if character < len(e.results) {
			last = e.results[character]
		}
		for range characterAt(changed[len(origins):]) {
			origins = append(origins, last)
		}
	}
	return aligned{changed, origins}
}

// byCharacter follows a normalizer that takes each character on its own.
func byCharacter(change normalizer) aligner {
	var ascii [utf8.RuneSelf]int
	for c := range ascii {
		ascii[c] = utf8.RuneCountInString(change(string(rune(c))))
	}
	return func(e *edit) {
		for e.at < len(e.text) {
			character := e.text[e.at:][:characterAt(e.text[e.at:])]
			count := ascii[character[0]%utf8.RuneSelf]
			if character[0] >= utf8.RuneSelf {
				count = utf8.RuneCountInString(change(character))
			}
			e.replace(e.at+len(character), count)
		}
	}
}

func prepending(start string) aligner {
	return func(e *edit) {
		e.replace(0, utf8.RuneCountInString(start))
		e.keepUntil(len(e.text))
	}
}

func replacingMatches(p pattern, replacement string) aligner {
	return func(e *edit) {
		for s := p.in(e.text); e.at < len(e.text); {
			s.budget = math.MaxInt
			first, end, _ := s.next(e.at)
			e.keepUntil(first)
			if end > first {
				e.replace(end, utf8.RuneCountInString(replacement))
			}
		}
	}
}

func (s *stage) followStrip(e *edit) {
	if s.StripLeft {
		e.at = len(e.text) - len(strings.TrimLeftFunc(e.text, unicode.IsSpace))
	}
	e.keepUntil(len(e.text))
}

// A part is a character of a normal form, and how many of the text's it stands for.
type part struct {
	mark
	count int
}

// followForm decomposes, orders and composes each run that begins with a starter.
func followForm(form norm.Form) aligner {
	apart := map[norm.Form]norm.Form{norm.NFC: norm.NFD, norm.NFKC: norm.NFKD}[form]
	if form == norm.NFD || form == norm.NFKD {
		apart = form
	}
	return func(e *edit) {
		var run []part
		flush := func() {
			for _, p := range arrange(run, form != apart) {
				e.emit(p.count)
			}
			run = run[:0]
		}
		for _, r := range e.text {
			if r < utf8.RuneSelf {
				flush()
				run = append(run, part{mark(r), 1})
				continue
			}
			count := 1
			for _, one := range apart.String(string(r)) {
				run = append(run, part{mark(combiningClass(one))<<24 | mark(one), count})
				count = 0
			}
		}
		flush()
	}
}

func arrange(run []part, composes bool) []part {
	for first := 0; first < len(run); first++ {
		end := first
		for end < len(run) && run[end].class() != 0 {
			end++
		}
		slices.SortStableFunc(run[first:end], func(a, b part) int { return cmp.Compare(a.class(), b.class()) })
		first = end
	}
	if !composes {
		return run
	}
	kept, starter := run[:0], -1
	for _, p := range run {
		if last := len(kept) - 1; starter >= 0 && (starter == last || kept[last].class() < p.class()) {
			if union := []rune(norm.NFC.String(string([]rune{kept[starter].rune(), p.rune()}))); len(union) == 1 {
				kept[starter] = part{mark(union[0]), kept[starter].count + p.count}
				continue
			}
		}
		if p.class() == 0 {
			starter = len(kept)
		}
		kept = append(kept, p)
	}
	return kept
}

// follow pairs the characters of each replacement with the text's, in order.
func (p *precompiled) follow(e *edit) {
	var counts []int
	add := func(count, times int) {
		for range times {
			counts = append(counts, count)
		}
	}
	copied := 0
	p.eachReplacement(e.text, func(first, end int, replacement string) {
		before, after := utf8.RuneCountInString(e.text[first:end]), utf8.RuneCountInString(replacement)
		add(1, utf8.RuneCountInString(e.text[copied:first])+min(before, after))
		add(0, after-before)
		if before > after && len(counts) > 0 {
			counts[len(counts)-1] += before - after
		}
		copied = end
	})
	add(1, utf8.RuneCountInString(e.text[copied:]))
	for _, count := range counts {
		e.emit(count)
	}
}

// aligner returns the one for a stage's normalizer.
func (s *stage) aligner(change normalizer) aligner {
	switch form, isForm := forms[s.Type]; {
	case isForm:
		return followForm(form)
	case s.Type == "Prepend":
		return prepending(s.Prepend)
	case s.Type == "Strip":
		return s.followStrip
	case s.Type == "Precompiled":
		table, _ := newPrecompiled(s.Table) // the normalizer has been made from it
		return table.follow
	case s.Type == "Replace":
		p, _ := s.pattern()
		return replacingMatches(p, s.Content)
	}
	return byCharacter(change)
}

// keepingEnds follows a change that puts characters before a text, and otherwise replaces one with one.
func keepingEnds(change normalizer) aligner {
	return func(e *edit) {
		e.replace(0, utf8.RuneCountInString(change(e.text))-utf8.RuneCountInString(e.text))
		e.keepUntil(len(e.text))
	}
}
