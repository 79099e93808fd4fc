package published

import (
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"unicode"

	"golang.org/x/text/unicode/rangetable"
)

var phrases = []string{
	"The rain in Oslo isn't stopping; we'd better WAIT, she's said.", "I DON'T know what you'RE doing... it's 3:45pm, $1,234.56 (20%)!", "do not n't ' s . ,",
	"func main() {\n\tfor i := 0; i < 1024; i++ {\n\t\tx[i] += y_2->z;\r\n\t}\n}\n\n", "https://example.org/a_b?c=d&e=%20#f user@example.org",
	"Größere Straßen führen über die Brücke. Ça coûte très cher, œuvre naïve. İstanbul ılık.", "Съешь же ещё этих мягких булок. ΟΔΟΣ καλημέρα",
	"今天的天气很好，我们去公园散步吧。", "きのう東京でラーメンを食べました。ｶﾞｷﾞ ＡＢＣ①㍿", "오늘은 날씨가 좋아서 산책을 했습니다. \u1112\u1161\u11ab",
	"مَرْحَبًا بالعالم ٣٤٥ ﷺ", "שָׁלוֹם עולם", "आज मौसम बहुत अच्छा है। क्षत्रिय ज़रूर १२३", "வணக்கம் உலகம்", "วันนี้อากาศดีมาก น้ำ", "Tiếng Việt có nhiều dấu.", "ሰላም ለዓለም",
	"🦩👩‍👩‍👧‍👦🇳🇴👍🏽 ❤️ 1️⃣", "e\u0301 a\u0323\u0307 o\u0308\u0304 ﬁ ™ ½ x² Å", "Z" + strings.Repeat("\u0301\u0316\u0334", 14),
	"<s> </s> <unk> <mask> <pad> [CLS] [SEP] [MASK] [UNK]", "<|endoftext|> <|im_end|> <|eot_id|> <think> <bos> <start_of_turn> [INST] <0x0A> ▁ ##ing Ġ",
}

var separators = []string{" ", " ", " ", " ", "", "", "  ", "     ", "\n", "\n\n", " \n ", "\t", "\r\n", "\u00a0", "\u3000", "\u200b", "\u2028", "\u0085", "\x00", "\x1f", "\ufeff", "\ufffd"}

// oldCharacters is those that every Unicode table in use agrees on.
var oldCharacters = sync.OnceValue(func() (all []rune) {
	rangetable.Visit(rangetable.Assigned("9.0.0"), func(r rune) {
		if !unicode.In(r, unicode.Cs, unicode.Co) && (!unicode.In(r, unicode.Han, unicode.Hangul) || r%32 == 0) {
			all = append(all, r)
		}
	})
	return all
})

// Texts returns a seeded mix of many scripts, odd spaces, special tokens' text and stray characters. A few are long.
func Texts(count int) []string {
	random := rand.New(rand.NewPCG(1, 1))
	pick := func(list []string) string { return list[random.IntN(len(list))] }
	texts := slices.Concat([]string{""}, separators, phrases)
	for len(texts) < count {
		var text strings.Builder
		parts := 1 + random.IntN(12)
		if len(texts)%500 == 0 {
			parts = 3000
		}
		for range parts {
			switch random.IntN(12) {
			case 0:
				text.WriteString(pick(phrases))
			case 1, 2:
				text.WriteRune(oldCharacters()[random.IntN(len(oldCharacters()))])
			case 3:
				phrase := []rune(pick(phrases))
				text.WriteString(strings.Repeat(string(phrase[random.IntN(len(phrase))]), 1+random.IntN(40)))
			default:
				text.WriteString(pick(strings.Split(pick(phrases), " ")))
			}
			text.WriteString(pick(separators))
		}
		texts = append(texts, text.String())
	}
	return texts[:count]
}
