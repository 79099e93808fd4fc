package headers

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/packmul/packmul/internal/files/textfile"
)

// ReadIndex returns the shard of each tensor.
func ReadIndex(index io.Reader) (map[string]string, error) {
	shardOf, r := map[string]string{}, NewJSONReader(textfile.NewReader(index))
	var total Tally
	err := r.EachMember(func(key string) error {
		if key != "weight_map" {
			if _, err := r.Value(); err != nil {
				return err
			}
			return total.Add(Tally{Keys: 1})
		}
		return r.EachMember(func(name string) error {
			var shard string
			if err := total.Add(Tally{Tensors: 1}); err != nil {
				return err
			}
			if err := r.Decode(&shard); err != nil {
				return err
			}
			// Only the name is judged, so links may lead anywhere, as they do in a Hugging Face cache.
			parts := strings.Split(strings.ReplaceAll(shard, `\`, "/"), "/")
			if !filepath.IsLocal(shard) || slices.Contains(parts, "..") {
				return fmt.Errorf("the shard name %.200q leaves the model's folder", shard)
			}
			shardOf[name] = shard
			return nil
		})
	})
	if err != nil {
		return nil, fmt.Errorf("bad index of shards: %w", err)
	}
	if len(shardOf) == 0 {
		return nil, errors.New("this is JSON without a weight_map, so not an index of shards; " +
			"name a safetensors or GGUF file, or the model's folder")
	}
	return shardOf, nil
}
