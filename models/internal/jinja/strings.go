package jinja

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"
)

// textMethod returns one of the methods of Python's str, or nil.
func textMethod(name string) func(*run, *Text, arguments) Value {
	switch name {
	case "strip", "lstrip", "rstrip":
		return stripMethod
	case "split", "rsplit":
		return splitMethod
	case "splitlines":
		return splitLinesMethod
	case "partition", "rpartition":
		return partitionMethod
	case "startswith", "endswith":
		return affixMethod
	case "removeprefix", "removesuffix":
		return removeAffixMethod
	case "find", "rfind", "index", "count":
		return findMethod
	case "replace":
		return replaceMethod
	case "join":
		return func(r *run, t *Text, a arguments) Value { return r.joinTexts(t, r.items(a.positionalOnly(r, 1, 1)[0])) }
	case "format":
		return formatMethod
	case "lower", "upper", "capitalize", "title":
		return caseMethod
	case "isspace", "isalpha", "isdigit", "islower", "isupper":
		return classMethod
	}
	return nil
}

func (r *run) joinTexts(separator *Text, parts []Value) *Text {
	return r.join(separator, len(parts), func(i int) *Text { return r.text("join", parts[i]) })
}

func stripMethod(r *run, t *Text, a arguments) Value {
	return r.strip(t, a.positionalOnly(r, 0, 1)[0], a.callee != "rstrip", a.callee != "lstrip")
}

func (r *run) strip(t *Text, characters Value, left, right bool) *Text {
	isStripped := func(character rune) bool {
		r.spend(1)
		return isSpace(character)
	}
	if !isAbsent(characters) {
		set := r.text("strip", characters).String
		isStripped = func(character rune) bool {
			r.scan(set)
			return strings.ContainsRune(set, character)
		}
	}
	start, end := 0, len(t.String)
	if right {
		end = len(strings.TrimRightFunc(t.String, isStripped))
	}
	if left {
		start = end - len(strings.TrimLeftFunc(t.String[:end], isStripped))
	}
	return r.cut(t, start, end)
}

func splitMethod(r *run, t *Text, a arguments) Value {
	given := a.bind(r, 0, "sep", "maxsplit")
	splits := r.integer(a.callee, or(given[1], Int(-1)))
	s := splitter{run: r, text: t, end: len(t.String), fromEnd: a.callee == "rsplit"}
	if !isAbsent(given[0]) {
		s.separator = r.separator(a.callee, given[0])
	}
	var parts []Value
	for ; s.skipSpace(); splits-- {
		var part *Text
		if splits != 0 {
			part = s.next()
		}
		if part == nil {
			parts = append(parts, r.cut(t, s.start, s.end))
			break
		}
		parts = append(parts, part)
	}
	if s.fromEnd {
		slices.Reverse(parts)
	}
	return r.newList(plainKind, parts)
}

func (r *run) separator(use string, value Value) string {
	separator := r.text(use, value).String
	if separator == "" {
		r.fail("%s cannot take an empty separator", use)
	}
	return separator
}

// A splitter takes parts from one end of some of a text's bytes. An empty separator stands for any run of white space.
type splitter struct {
	*run
	text       *Text
	start, end int
	separator  string
	fromEnd    bool
}

func (s *splitter) rest() string { return s.text.String[s.start:s.end] }

// skipSpace reports whether there is another part.
func (s *splitter) skipSpace() bool {
	before := s.rest()
	switch {
	case s.separator != "":
		return true
	case s.fromEnd:
		s.end = s.start + len(strings.TrimRightFunc(before, isSpace))
	default:
		s.start = s.end - len(strings.TrimLeftFunc(before, isSpace))
	}
	s.spend((len(before) - len(s.rest())) / 4)
	return s.start < s.end
}

// next returns nil if no separator is left.
func (s *splitter) next() (part *Text) {
	var at int
	switch {
	case s.separator != "" && s.fromEnd:
		at = strings.LastIndex(s.rest(), s.separator)
	case s.separator != "":
		at = strings.Index(s.rest(), s.separator)
	case s.fromEnd:
		at = strings.LastIndexFunc(s.rest(), isSpace)
	default:
		at = strings.IndexFunc(s.rest(), isSpace)
	}
	if at < 0 {
		s.spend(len(s.rest()) / 4)
		return nil
	}
	size := len(s.separator)
	if size == 0 {
		_, size = utf8.DecodeRuneInString(s.rest()[at:])
	}
	at += s.start
	if s.fromEnd {
		part, s.end = s.cut(s.text, at+size, s.end), at
	} else {
		part, s.start = s.cut(s.text, s.start, at), at+size
	}
	s.spend(len(part.String) / 4)
	return part
}

func partitionMethod(r *run, t *Text, a arguments) Value {
	separator := r.separator(a.callee, a.positionalOnly(r, 1, 1)[0])
	start, whereMissing := r.find(t.String, separator), len(t.String)
	if a.callee == "rpartition" {
		start, whereMissing = r.findLast(t.String, separator), 0
	}
	end := start + len(separator)
	if start < 0 {
		start, end = whereMissing, whereMissing
	}
	return r.newList(tupleKind, []Value{r.cut(t, 0, start), r.cut(t, start, end), r.cut(t, end, len(t.String))})
}

func (r *run) findLast(text, part string) int {
	r.spend(1 + len(text)/4)
	return strings.LastIndex(text, part)
}

func splitLinesMethod(r *run, t *Text, a arguments) Value {
	return r.newList(plainKind, r.lines(t, r.integer(a.callee, or(a.bind(r, 0, "keepends")[0], Int(0))) != 0))
}

func (r *run) lines(t *Text, keepsEnds bool) (lines []Value) {
	r.spend(len(t.String) / 2)
	for start := 0; start < len(t.String); {
		rest := t.String[start:]
		length := strings.IndexAny(rest, "\n\r\v\f\x1c\x1d\x1e\u0085\u2028\u2029")
		if length < 0 {
			length = len(rest)
		}
		_, ending := utf8.DecodeRuneInString(rest[length:])
		if strings.HasPrefix(rest[length:], "\r\n") {
			ending = 2
		}
		next := start + length + ending
		if keepsEnds {
			length += ending
		}
		lines = append(lines, r.cut(t, start, start+length))
		start = next
	}
	return lines
}

func affixMethod(r *run, t *Text, a arguments) Value {
	affixes := a.positionalOnly(r, 1, 1)
	if tuple, isList := affixes[0].(*List); isList && tuple.kind == tupleKind {
		affixes = tuple.items
	}
	has := strings.HasPrefix
	if a.callee == "endswith" {
		has = strings.HasSuffix
	}
	return Bool(slices.ContainsFunc(affixes, func(affix Value) bool {
		return has(t.String, r.text(a.callee, affix).String)
	}))
}

func removeAffixMethod(r *run, t *Text, a arguments) Value {
	affix := r.text(a.callee, a.positionalOnly(r, 1, 1)[0]).String
	if a.callee == "removesuffix" {
		return r.cut(t, 0, len(strings.TrimSuffix(t.String, affix)))
	}
	return r.cut(t, len(t.String)-len(strings.TrimPrefix(t.String, affix)), len(t.String))
}

func findMethod(r *run, t *Text, a arguments) Value {
	part := r.text(a.callee, a.positionalOnly(r, 1, 1)[0]).String
	at := r.findLast(t.String, part)
	if a.callee != "rfind" {
		at = strings.Index(t.String, part)
	}
	switch {
	case a.callee == "count":
		return Int(strings.Count(t.String, part))
	case at < 0 && a.callee == "index":
		r.fail("index finds no such part of the string")
	case at < 0:
		return Int(-1)
	}
	return Int(utf8.RuneCountInString(t.String[:at]))
}

func replaceMethod(r *run, t *Text, a arguments) Value {
	given := a.positionalOnly(r, 2, 3)
	count := r.integer(a.callee, or(given[2], Int(-1)))
	return r.replace(t, r.text(a.callee, given[0]).String, r.text(a.callee, given[1]), count)
}

// replace replaces all if count is negative.
func (r *run) replace(t *Text, old string, replacement *Text, count int) *Text {
	b := r.newBuilder()
	copied := 0
	for from := 0; count != 0 && from <= len(t.String); count-- {
		at := r.find(t.String[from:], old)
		if at < 0 {
			break
		}
		b.add(r.cut(t, copied, from+at))
		b.add(replacement)
		copied = from + at + len(old)
		from = copied
		if old == "" {
			_, size := utf8.DecodeRuneInString(t.String[from:])
			from += max(size, 1)
		}
	}
	b.add(r.cut(t, copied, len(t.String)))
	return b.text()
}

func caseMethod(r *run, t *Text, a arguments) Value {
	a.none(r)
	switch a.callee {
	case "lower":
		return r.lower(t)
	case "upper":
		r.spend(len(t.String))
		return r.derive(t, cases.Upper(language.Und).String(t.String))
	case "capitalize":
		return r.startWords(t, unicode.ToTitle, func(rune) bool { return false })
	}
	return r.startWords(t, unicode.ToTitle, func(before rune) bool { return !isCased(before) })
}

func isCased(r rune) bool {
	return unicode.In(r, unicode.Ll, unicode.Lu, unicode.Lt, unicode.Other_Lowercase, unicode.Other_Uppercase)
}

func (r *run) lower(t *Text) *Text {
	r.spend(len(t.String))
	if isASCII(t.String) {
		return r.derive(t, strings.ToLower(t.String))
	}
	return r.derive(t, cases.Lower(language.Und).String(t.String))
}

// startWords puts a text in lower case, but for its first character and any that follow the end of a word.
func (r *run) startWords(t *Text, capital func(rune) rune, endsWord func(before rune) bool) *Text {
	r.spend(len(t.String))
	var changed strings.Builder
	isStart := true
	for _, character := range t.String {
		if character >= utf8.RuneSelf {
			r.checkSimpleCase(character, isStart)
		}
		if isStart {
			changed.WriteRune(capital(character))
		} else {
			changed.WriteRune(unicode.ToLower(character))
		}
		isStart = endsWord(character)
	}
	return r.derive(t, changed.String())
}

// checkSimpleCase refuses a character whose other case is several, or depends on its neighbours.
func (r *run) checkSimpleCase(character rune, isRaised bool) {
	r.spend(8)
	isSimple := character != 'Σ' && character != 'İ'
	if isRaised {
		isSimple = cases.Upper(language.Und).String(string(character)) == string(unicode.ToUpper(character))
	}
	if !isSimple {
		r.refuse("title or capitalize on the character %q", character)
	}
}

func classMethod(r *run, t *Text, a arguments) Value {
	a.none(r)
	r.spend(len(t.String) / 2)
	all := func(isIn func(rune) bool) Bool {
		return Bool(t.String != "" && !strings.ContainsFunc(t.String, func(c rune) bool { return !isIn(c) }))
	}
	own := []*unicode.RangeTable{unicode.Ll, unicode.Other_Lowercase}
	switch a.callee {
	case "isspace":
		return all(isSpace)
	case "isalpha":
		return all(unicode.IsLetter)
	case "isdigit":
		if strings.ContainsFunc(t.String, func(c rune) bool { return unicode.Is(unicode.No, c) }) {
			r.refuse("isdigit on a character such as ² or ½")
		}
		return all(unicode.IsDigit)
	case "isupper":
		own = []*unicode.RangeTable{unicode.Lu, unicode.Other_Uppercase}
	}
	return Bool(strings.ContainsFunc(t.String, isCased)) && all(func(c rune) bool {
		return !isCased(c) || unicode.In(c, own...)
	})
}
