package tokenize

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxTokens bounds a vocabulary.
const maxTokens = 1 << 22

// spaceMark is how SentencePiece writes a space.
const spaceMark = "▁"

// A vocabulary maps pieces of words to tokens, and back.
type vocabulary struct {
	ids     map[string]int32 // without the added tokens
	pieces  []string
	longest int // in bytes
}

// id returns −1 for a piece that is no token.
func (v *vocabulary) id(piece string) int32 {
	id, ok := v.ids[piece]
	if !ok {
		return -1
	}
	return id
}

func (v *vocabulary) add(piece string, id int) error {
	if err := v.setPiece(id, piece); err != nil {
		return err
	}
	if v.ids == nil {
		v.ids = map[string]int32{}
	}
	v.ids[piece], v.longest = int32(id), max(v.longest, len(piece))
	return nil
}

func (v *vocabulary) setPiece(id int, piece string) error {
	if id < 0 || id >= maxTokens {
		return fmt.Errorf("its token %d is outside the limit of %d", id, maxTokens)
	}
	for len(v.pieces) <= id {
		v.pieces = append(v.pieces, "")
	}
	v.pieces[id] = piece
	return nil
}

// A byteTable has a token for each byte, or −1.
type byteTable [256]int32

// fallbackBytes returns the tokens such as <0x0A>.
func (v *vocabulary) fallbackBytes() *byteTable {
	var table byteTable
	for b := range table {
		table[b] = v.id(fmt.Sprintf("<0x%02X>", b))
	}
	return &table
}

// spells reports whether there is a table, and it has every byte of a text.
func (b *byteTable) spells(text string) bool {
	for i := 0; b != nil && i < len(text); i++ {
		if b[text[i]] < 0 {
			return false
		}
	}
	return b != nil
}

// fallbackByte returns the byte of a piece such as <0x0A>.
func fallbackByte(piece string) (b byte, ok bool) {
	if len(piece) != len("<0x00>") || !strings.HasPrefix(piece, "<0x") || piece[5] != '>' {
		return 0, false
	}
	value, err := strconv.ParseUint(piece[3:5], 16, 8)
	return byte(value), err == nil
}

// Byte-level vocabularies write each byte as a visible character: itself, or else the next free one from U+0100.
var byteCharacters, characterBytes = func() (characters [256]rune, bytes map[rune]byte) {
	free := rune(len(characters))
	bytes = map[rune]byte{}
	for b := range characters {
		characters[b] = rune(b)
		if b <= ' ' || !unicode.IsPrint(rune(b)) {
			characters[b], free = free, free+1
		}
		bytes[characters[b]] = byte(b)
	}
	return characters, bytes
}()

// byteLevelText returns the bytes that a piece stands for.
func byteLevelText(piece string) string {
	text := make([]byte, 0, len(piece))
	for _, r := range piece {
		b, ok := characterBytes[r]
		if !ok {
			return piece
		}
		text = append(text, b)
	}
	return string(text)
}

// characterAt returns the length of the character that a text starts with. A stray byte counts as one.
func characterAt(text string) int {
	_, size := utf8.DecodeRuneInString(text)
	return size
}
