package grammar

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/packmul/packmul/models/internal/budget"
)

const (
	usualDay = `\d{4}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)`
	leapDay  = `(\d\d(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)-02-29`
	uuid     = `[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}`
	octet    = `(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)`
	ipv4     = octet + `(\.` + octet + `){3}`
)

// formats are those of RFC 3339, RFC 4122, RFC 5321 and RFC 3986. Any other is an annotation.
var formats = map[string]func() *automaton{
	"date":      dateAutomaton,
	"time":      sync.OnceValue(func() *automaton { return explore(timeWalk(), budget.New(context.Background())) }),
	"date-time": sync.OnceValue(dateTimeAutomaton),
	"uuid":      wholeText(func() string { return uuid }),
	"email":     wholeText(emailPattern),
	"uri":       wholeText(uriPattern),
	"ipv4":      wholeText(func() string { return ipv4 }),
	"ipv6":      wholeText(ipv6Pattern),
}

var dateAutomaton = wholeText(func() string { return usualDay + "|" + leapDay })

// wholeText makes the automaton of one of this package's own patterns when it is first needed.
func wholeText(pattern func() string) func() *automaton {
	return sync.OnceValue(func() *automaton {
		work := budget.New(context.Background())
		p, _ := parsePattern("^("+pattern()+")$", work) // the tests use each
		return p.automaton(work)
	})
}

func ipv6Pattern() string {
	const group = `[[:xdigit:]]{1,4}`
	// groups is so many of them, of which the last two may be written as an IPv4 address.
	groups := func(count int) string {
		if count < 2 {
			return strings.Repeat(group, count)
		}
		return fmt.Sprintf("(%s:){%d}(%[1]s:%[1]s|%[3]s)", group, count-2, ipv4)
	}
	forms := []string{groups(8), "::" + groups(7)}
	for after := range 7 {
		forms = append(forms, fmt.Sprintf("((%s:){0,%d}%[1]s)?::%[3]s", group, 6-after, groups(after)))
	}
	return "(" + strings.Join(forms, "|") + ")"
}

func emailPattern() string {
	const (
		atom   = "[\\w!#$%&'*+/=?^`{|}~-]+"
		quoted = `"([ !#-\[\]-~]|\\[ -~])*"`
		label  = `[[:alnum:]]([[:alnum:]-]*[[:alnum:]])?`
	)
	return fmt.Sprintf(`(%s(\.%[1]s)*|%s)@(%s(\.%[3]s)*|\[(%s|IPv6:%s)\])`, atom, quoted, label, ipv4, ipv6Pattern())
}

func uriPattern() string {
	characters := func(others string) string { return `([\w.~!$&'()*+,;=` + others + `-]|%[[:xdigit:]]{2})` }
	host := `(\[` + ipv6Pattern() + `\]|` + characters("") + "*)"
	authority := "//(" + characters(":") + "*@)?" + host + `(:\d*)?`
	segments := "(/" + characters(":@") + "*)*"
	path := "/?(" + characters(":@") + "+" + segments + ")?"
	rest := characters(":@/?") + "*"
	return "[[:alpha:]][[:alnum:]+.-]*:(" + authority + segments + "|" + path + `)(\?` + rest + ")?(#" + rest + ")?"
}

func dateTimeAutomaton() *automaton {
	date := dateAutomaton()
	w := timeWalk()
	w.classes = slices.Concat(w.classes, date.classes, singly("Tt"))
	w.start = clock{place: inDate}
	w.next = func(c clock, r rune) (clock, bool) {
		switch {
		case c.place != inDate:
			return c.next(r)
		case r == 'T' || r == 't':
			return clock{}, date.accepts[c.value]
		}
		c.value = date.next(c.value, r)
		return c, c.value != dead
	}
	return explore(w, budget.New(context.Background()))
}
