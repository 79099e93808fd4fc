package hub

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"

	"github.com/packmul/packmul/internal/settings"
)

// settingsFiles are the small files that packmul reads, if a model has them.
var settingsFiles = []string{
	"config.json", "generation_config.json", "modules.json", "config_sentence_transformers.json", "sentence_bert_config.json",
	"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "chat_template.jinja",
}

// A chooser gets the files that packmul reads. It reads some of them to find the others.
type chooser struct {
	files        []string // all that there are
	dir          string
	skipsWeights bool
	get          func(ctx context.Context, name string) error
	chosen       []string
}

func (c *chooser) has(folder, name string) bool {
	return slices.Contains(c.files, path.Join(folder, name))
}

// getAny gets those of some files that there are.
func (c *chooser) getAny(ctx context.Context, folder string, names ...string) error {
	for _, name := range names {
		full := path.Join(folder, name)
		if !c.has(folder, name) || slices.Contains(c.chosen, full) {
			continue
		}
		if err := c.get(ctx, full); err != nil {
			return err
		}
		c.chosen = append(c.chosen, full)
	}
	return nil
}

func (c *chooser) getModel(ctx context.Context, folder string) error {
	if !c.skipsWeights && !slices.ContainsFunc(c.files, func(name string) bool { return path.Ext(name) == ".safetensors" }) {
		return c.noSafetensors()
	}
	if err := c.getAny(ctx, folder, "modules.json"); err != nil {
		return err
	}
	var modules []struct{ Path, Type string }
	if c.has(folder, "modules.json") {
		if err := settings.Read(c.dir, "modules.json", &modules); err != nil {
			return err
		}
	}
	if err := c.getAny(ctx, folder, settingsFiles...); err != nil {
		return err
	}
	for _, module := range modules {
		if module.Path != "" && !staysInside(module.Path) {
			return fmt.Errorf("its modules.json names the folder %.100q, which is outside the model", module.Path)
		}
		own := path.Clean(module.Path)
		var err error
		switch kind := path.Ext(module.Type); {
		case kind == ".Transformer":
			folder = own
		case kind != ".Normalize" && !c.has(own, "config.json"):
			err = fmt.Errorf("it lacks the config.json of its module in %.100q", module.Path)
		case c.skipsWeights:
			err = c.getAny(ctx, own, "config.json")
		default:
			err = c.getAny(ctx, own, "config.json", "model.safetensors")
		}
		if err != nil {
			return err
		}
	}
	return c.getTransformer(ctx, folder)
}

func (c *chooser) getTransformer(ctx context.Context, folder string) error {
	if !c.has(folder, "config.json") && !c.skipsWeights {
		return errors.New("it has no config.json, so it is no model of transformers")
	}
	names := settingsFiles
	if !c.has(folder, "tokenizer.json") {
		names = slices.Concat(names, []string{"vocab.txt", "vocab.json", "merges.txt"})
	}
	if err := c.getAny(ctx, folder, names...); err != nil || c.skipsWeights {
		return err
	}
	const index = "model.safetensors.index.json"
	switch {
	case c.has(folder, "model.safetensors"):
		return c.getAny(ctx, folder, "model.safetensors")
	case !c.has(folder, index):
		return c.noSafetensors()
	}
	if err := c.getAny(ctx, folder, index); err != nil {
		return err
	}
	var shards struct {
		ByTensor map[string]string `json:"weight_map"`
	}
	if err := settings.Read(filepath.Join(c.dir, folder), index, &shards); err != nil {
		return err
	}
	names = slices.Compact(slices.Sorted(maps.Values(shards.ByTensor)))
	for _, name := range names {
		if !staysInside(name) || path.Ext(name) != ".safetensors" || !c.has(folder, name) {
			return fmt.Errorf("its index names the shard %.100q, which is none of its safetensors files", name)
		}
	}
	return c.getAny(ctx, folder, names...)
}

func (c *chooser) noSafetensors() error {
	if slices.ContainsFunc(c.files, func(name string) bool { return path.Ext(name) == ".gguf" }) {
		return errors.New("it has GGUF files but no model.safetensors; name the model that they were made from, or download an F16 or BF16 file and give its path")
	}
	return errors.New("it has no model.safetensors, and packmul reads neither pickles nor ONNX; choose a model or a revision that has one, " +
		"or load it in transformers, call save_pretrained, and give that folder")
}
