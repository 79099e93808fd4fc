package grammar

import "strings"

// Arguments are the rule for a call's arguments in a notation other than JSON, and the way back to JSON.
type Arguments struct {
	Rule
	// ToJSON reads those at the start of a text that has followed the rule. It returns "" if they are cut short.
	ToJSON func(text string) (object, rest string)
}

// BareArguments are an object as Gemma 4 writes it: with bare keys, and strings between two markers.
func BareArguments(schema []byte, quote string) (Arguments, error) {
	v, _, err := compile(schema, objectType, notation{openText: quote, closeText: quote, closeKey: ":"})
	return Arguments{v, func(text string) (string, string) { return bareToJSON(text, quote) }}, err
}

func bareToJSON(text, quote string) (object, rest string) {
	var written strings.Builder
	var open []byte
	for wantsKey := false; text != ""; {
		if inside, isString := strings.CutPrefix(text, quote); isString && !wantsKey {
			var content string
			content, text, _ = strings.Cut(inside, quote)
			written.WriteString(string(Quoted(content)))
			continue
		}
		b := text[0]
		if wantsKey && b != '}' && b != ' ' {
			var key string
			key, text, _ = strings.Cut(text, ":")
			written.WriteString(string(Quoted(key)) + ":")
			wantsKey = false
			continue
		}
		written.WriteByte(b)
		text = text[1:]
		switch {
		case b == '{' || b == '[':
			open = append(open, b)
		case len(open) == 0:
			return "", ""
		case b == '}' || b == ']':
			open = open[:len(open)-1]
		}
		if len(open) == 0 {
			return written.String(), text
		}
		wantsKey = wantsKey && b == ' ' || (b == '{' || b == ',') && open[len(open)-1] == '{'
	}
	return "", ""
}
