package grammar

import "strings"

// BareArguments are an object as Gemma 4 writes it: with bare keys, and strings between two markers.
func (c *Compiler) BareArguments(p Parameters, quote string) (Arguments, error) {
	a, err := c.arguments(p, c.newBuilder(notation{openText: quote, closeText: quote, closeKey: ":"}, true))
	a.ToJSON = func(text string) (string, string) { return bareToJSON(text, quote) }
	return a, err
}

func bareToJSON(text, quote string) (object, rest string) {
	var written strings.Builder
	var open []byte
	for wantsKey := false; text != ""; {
		if inside, isString := strings.CutPrefix(text, quote); isString {
			var content string
			content, text, _ = strings.Cut(inside, quote)
			written.WriteString(string(Quoted(content)))
			wantsKey = false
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
		if strings.IndexByte("TFN", b) >= 0 {
			word, after := cutPythonWord(text)
			written.WriteString(word)
			text = after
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

// cutPythonWord returns JSON's word for the one that a text begins with, and the rest. Both are "" if there is none.
func cutPythonWord(text string) (word, rest string) {
	for word, inPython := range pythonWords {
		if rest, isThere := strings.CutPrefix(text, inPython); isThere {
			return word, rest
		}
	}
	return "", ""
}
