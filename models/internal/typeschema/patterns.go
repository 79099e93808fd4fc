package typeschema

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"math/big"
	"net/netip"
	"reflect"
	"strings"
	"time"
)

// known are the standard library's types that read themselves.
var known = map[reflect.Type]func() *schema{
	reflect.TypeFor[time.Time](): func() *schema { // these are the times of RFC 3339 that Go reads
		return &schema{Type: typeList{"string"}, Format: "date-time", Pattern: `^.{10}T.{6}[0-5][^z]*$`}
	},
	reflect.TypeFor[json.RawMessage](): func() *schema { return &schema{} },
	reflect.TypeFor[json.Number]():     func() *schema { return typed("number") },
	reflect.TypeFor[big.Int]():         func() *schema { return typed("integer") },
	reflect.TypeFor[big.Float]():       func() *schema { return matching(floatPattern(308)) },
	reflect.TypeFor[big.Rat]():         func() *schema { return matching(`-?(0|[1-9]\d*)(\.\d+|/[1-9]\d*)?`) },
	reflect.TypeFor[slog.Level]():      func() *schema { return matching(`(DEBUG|INFO|WARN|ERROR)([-+]\d{1,9})?`) },
	reflect.TypeFor[netip.Addr]():      address,
	reflect.TypeFor[netip.Prefix](): func() *schema {
		return matching(ipv4 + "/(" + upTo("32") + ")|" + ipv6 + "/(" + upTo("128") + ")")
	},
	reflect.TypeFor[netip.AddrPort](): func() *schema {
		return matching("(" + ipv4 + `|\[` + ipv6 + `\]):(` + upTo("65535") + ")")
	},
}

// knownAs also knows net.IP, by its name, since importing it would link the network's code into every decoder.
func knownAs(t reflect.Type) func() *schema {
	if t.PkgPath() == "net" && t.Name() == "IP" {
		return address
	}
	return known[t]
}

func address() *schema {
	return &schema{Type: typeList{"string"}, AnyOf: []*schema{{Format: "ipv4"}, {Format: "ipv6"}}}
}

var (
	ipv4 = fmt.Sprintf(`(%s)(\.(%[1]s)){3}`, upTo("255"))
	// ipv6 has eight groups, or else up to seven and one gap.
	ipv6 = func() string {
		const group = "[0-9a-fA-F]{1,4}"
		forms := []string{fmt.Sprintf("(%s:){7}%[1]s", group), fmt.Sprintf(":(:%s){1,7}|::|(%[1]s:){1,7}:", group)}
		for before := 1; before < 7; before++ {
			forms = append(forms, fmt.Sprintf("(%s:){%d}(:%[1]s){1,%[3]d}", group, before, 7-before))
		}
		return "(" + strings.Join(forms, "|") + ")"
	}()
)

// upTo matches the whole numbers from 0 to one that has at least two digits.
func upTo(most string) string {
	forms := []string{"0", fmt.Sprintf(`[1-9]\d{0,%d}`, len(most)-2), most}
	for i, digit := range most {
		lowest := '0'
		if i == 0 {
			lowest = '1'
		}
		if digit > lowest {
			forms = append(forms, fmt.Sprintf(`%s[%c-%c]\d{%d}`, most[:i], lowest, digit-1, len(most)-1-i))
		}
	}
	return strings.Join(forms, "|")
}

func integerPattern(t reflect.Type) string {
	least, most := rangeOf(t)
	if least == "0" {
		return upTo(string(most))
	}
	return "-?(" + upTo(string(most)) + ")|" + string(least)
}

// floatPattern matches numbers below a power of ten.
func floatPattern(power int) string {
	return fmt.Sprintf(`-?((0|[1-9]\d{0,%d})(\.\d+)?|\d(\.\d+)?[eE](-\d{1,3}|\+?0?(%s)))`, power-1,
		upTo(fmt.Sprint(power-1)))
}
