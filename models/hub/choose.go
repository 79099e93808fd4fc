package hub

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/packmul/packmul/internal/files/headers"
	"github.com/packmul/packmul/models/internal/folder"
)

// settingsFiles are the small files that packmul reads, if a model has them.
var settingsFiles = slices.Concat([]string{
	folder.Config, folder.GenerationConfig, folder.AdapterConfig, folder.ModuleList, folder.SentenceConfig,
	folder.Tokenizer, folder.TokenizerConfig, folder.SpecialTokens, folder.AddedTokens,
	folder.ChatTemplate, folder.DefaultTemplate, folder.ToolsTemplate,
}, folder.ModuleConfigs)

// vocabularyFiles serve a model that has no tokenizer.json.
var vocabularyFiles = []string{"vocab.txt", "vocab.json", "merges.txt"}

// A chooser gets the files that packmul reads. It reads some of them to find the others.
type chooser struct {
	files        []string // all that there are
	snapshot     *folder.Folder
	skipsWeights bool
	get          func(ctx context.Context, name string) error

	chosen []string
	own    string // the transformer's folder
}

func (c *chooser) has(dir, name string) bool { return slices.Contains(c.files, path.Join(dir, name)) }

func (c *chooser) hasAny(extension string) bool {
	return slices.ContainsFunc(c.files, func(name string) bool { return path.Ext(name) == extension })
}

// getAny gets those of some files that there are.
func (c *chooser) getAny(ctx context.Context, dir string, names ...string) error {
	for _, name := range names {
		full := path.Join(dir, name)
		if !c.has(dir, name) || slices.Contains(c.chosen, full) {
			continue
		}
		if err := c.get(ctx, full); err != nil {
			return err
		}
		c.chosen = append(c.chosen, full)
	}
	return nil
}

func (c *chooser) getModel(ctx context.Context) error {
	if !c.skipsWeights && !c.hasAny(".safetensors") {
		return c.noSafetensors()
	}
	c.own = "."
	if err := c.getAny(ctx, ".", settingsFiles...); err != nil {
		return err
	}
	modules, err := c.snapshot.Modules()
	for i := 0; i < len(modules) && err == nil; i++ {
		err = c.getModule(ctx, modules[i])
	}
	if err != nil {
		return err
	}
	names := settingsFiles
	if !c.has(c.own, folder.Tokenizer) {
		names = slices.Concat(names, vocabularyFiles)
	}
	if err := c.getAny(ctx, c.own, names...); err != nil || c.skipsWeights {
		return err
	}
	return c.getWeights(ctx)
}

func (c *chooser) getModule(ctx context.Context, module folder.Module) error {
	switch kind := module.Kind(); {
	case kind == "Transformer":
		c.own = module.Path
		return nil
	case kind != "Normalize" && !c.has(module.Path, folder.Config):
		return fmt.Errorf("it lacks the config.json of its module in %.100q", module.Path)
	case c.skipsWeights:
		return c.getAny(ctx, module.Path, folder.Config)
	case kind == "Dense" && c.has(module.Path, folder.Pickles[folder.Weights]) && !c.has(module.Path, folder.Weights):
		return fmt.Errorf("its module in %.100q has only a pickle, which packmul never reads; "+
			"load the model in sentence-transformers, call save_pretrained, and give that folder", module.Path)
	}
	return c.getAny(ctx, module.Path, folder.Config, folder.Weights)
}

func (c *chooser) getWeights(ctx context.Context) error {
	own := c.snapshot.Sub(c.own)
	name := folder.WeightsName(own.Settings(folder.Config))
	for _, usual := range []string{folder.Weights, folder.WeightsIndex} {
		if name == "" && c.has(c.own, usual) {
			name = usual
		}
	}
	switch {
	case name == "" && c.has(c.own, folder.AdapterConfig):
		return own.OnlyAdapter()
	case !c.has(c.own, folder.Config):
		return errors.New("it has no config.json, so it is no model of transformers")
	case name == "" || !c.has(c.own, name):
		return c.noSafetensors()
	}
	err := c.getAny(ctx, c.own, name)
	if err == nil && path.Ext(name) == ".json" {
		err = c.getShards(ctx, own, name)
	}
	if err == nil && c.has(c.own, folder.AdapterConfig) {
		err = c.getAny(ctx, c.own, folder.AdapterWeights)
	}
	return err
}

func (c *chooser) getShards(ctx context.Context, own *folder.Folder, index string) error {
	content, err := own.Text(index)
	if err != nil {
		return err
	}
	shardOf, err := headers.ReadIndex(strings.NewReader(content))
	if err != nil {
		return fmt.Errorf("its index names none of its safetensors files: %w", err)
	}
	dir := path.Join(c.own, path.Dir(index))
	names := slices.Compact(slices.Sorted(maps.Values(shardOf)))
	for _, name := range names {
		if !staysInside(name) || path.Ext(name) != ".safetensors" || !c.has(dir, name) {
			return fmt.Errorf("its index names the shard %.100q, which is none of its safetensors files", name)
		}
	}
	return c.getAny(ctx, dir, names...)
}

var errOnlyPickle = errors.New("it has no model.safetensors, and packmul reads neither pickles nor ONNX")

func (c *chooser) noSafetensors() error {
	if c.hasAny(".gguf") {
		return errors.New("it has GGUF files but no model.safetensors; name the model that they were made from, " +
			"or download an F16 or BF16 file and give its path")
	}
	return errOnlyPickle
}

// decisive returns the optional files whose loss would change results with no error.
func (c *chooser) decisive() []string {
	names := []string{path.Join(c.own, folder.TokenizerConfig)}
	if folder.IsLanguageModel(c.snapshot.Sub(c.own).Settings(folder.Config)) {
		names = append(names, path.Join(c.own, folder.GenerationConfig))
	} else {
		names = append(names, folder.ModuleList) // package encoder checks this one for a language model
	}
	if c.has(".", folder.ModuleList) {
		names = append(names, folder.SentenceConfig, path.Join(c.own, folder.ModuleConfigs[0]))
	}
	return names
}
