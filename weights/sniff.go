package weights

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/packmul/packmul/internal/files/headers"
	"github.com/packmul/packmul/internal/files/textfile"
)

type format uint8

const (
	safetensorsFormat format = iota
	ggufFormat
	indexFormat
)

const wanted = "a safetensors or GGUF file"

// sniff finds a file's format from its first bytes. For the things that people
// have instead of a checkpoint, the error says what it is and what to do.
func sniff(source io.ReaderAt) (format, error) {
	head := make([]byte, 512)
	n, err := source.ReadAt(head, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	head = head[:n]
	starts := func(prefix string) bool { return bytes.HasPrefix(head, []byte(prefix)) }
	asText, _ := io.ReadAll(textfile.NewReader(bytes.NewReader(head))) // any bytes can be decoded
	words := strings.TrimSpace(string(asText))
	switch {
	case n == 0:
		return 0, fmt.Errorf("%w to nothing, and is empty; download it again", headers.ErrCutShort)
	case starts("GGUF"):
		return ggufFormat, nil
	case n > 8 && binary.LittleEndian.Uint64(head)>>40 == 0 && bytes.HasPrefix(bytes.TrimLeft(head[8:], " \t\r\n"), []byte("{")):
		return safetensorsFormat, nil
	case strings.HasPrefix(words, "{"):
		return indexFormat, nil
	case starts("version https://git-lfs"):
		return 0, errors.New("this is a Git LFS pointer, not the weights; run git lfs pull, or download the file itself")
	case strings.HasPrefix(words, "<"):
		return 0, errors.New("this is a web page (HTML), not the weights; download the raw file (on Hugging Face, /resolve/ in place of /blob/)")
	case starts("PK\x03\x04"), n > 1 && head[0] == 0x80 && head[1] >= 2 && head[1] <= 5:
		return 0, errors.New("this is a PyTorch pickle or a zip archive, which is never unpickled because that can run code; " +
			"convert it with safetensors.torch.save_file, or download the safetensors version")
	case starts("\x93NUMPY"):
		return 0, errors.New("this is a NumPy array, not " + wanted)
	case starts("\x1f\x8b"):
		return 0, errors.New("this is compressed with gzip; unpack it first")
	case starts("lmgg"), starts("fmgg"), starts("tjgg"):
		return 0, errors.New("this is GGML, the format before GGUF; convert it with llama.cpp")
	case isONNX(head):
		return 0, errors.New("this is an ONNX model, which packmul does not read; save the weights from PyTorch " +
			`with safetensors.torch.save_file(model.state_dict(), "model.safetensors")`)
	case n <= 8:
		return 0, cutOff(9, int64(n))
	}
	return 0, errors.New("this is not " + wanted + ", nor an index of shards")
}

// isONNX recognizes a protocol buffer that starts with a small ir_version, and goes on with another field of a model.
func isONNX(head []byte) bool {
	const irVersion, laterFields = 0x08, "\x12\x1a\x22\x28\x32\x3a\x42"
	return len(head) > 2 && head[0] == irVersion && head[1] < 0x40 && strings.IndexByte(laterFields, head[2]) >= 0
}
