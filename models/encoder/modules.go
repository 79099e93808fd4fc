package encoder

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/packmul/packmul/internal/settings"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/models/internal/transformer"
	"github.com/packmul/packmul/weights"
)

// modules is a folder's modules.json.
type modules struct {
	root, transformer string
	isListed          bool
	rest              []module // after the Transformer
}

type module struct{ Type, Path string }

func (m module) kind() string { return path.Ext("." + m.Type)[1:] }

func readModules(given string) (*modules, error) {
	info, err := os.Stat(given)
	if err != nil {
		return nil, fmt.Errorf("%w; hub.Fetch turns a model's name into its folder", err)
	}
	m := &modules{root: given, transformer: given}
	if !info.IsDir() {
		m.root = filepath.Dir(given)
	}
	if err := settings.ReadOptional(m.root, "modules.json", &m.rest); err != nil || m.rest == nil {
		return m, err
	}
	for i, one := range m.rest {
		if one.Path != "" && !filepath.IsLocal(one.Path) {
			return nil, fmt.Errorf("the model's modules.json names the folder %.100q, which is outside the model", one.Path)
		}
		m.rest[i].Path = filepath.Join(m.root, one.Path)
	}
	if len(m.rest) == 0 || m.rest[0].kind() != "Transformer" {
		return nil, fmt.Errorf("the model's modules are %.200s, and the first must be a Transformer", fmt.Sprint(m.rest))
	}
	if info.IsDir() {
		m.transformer = m.rest[0].Path
	}
	m.isListed, m.rest = true, m.rest[1:]
	return m, nil
}

// readStages reads all that follows the transformer.
func (r *recipe) readStages(model *transformer.Model, m *modules, layers linear.Options, dimensions int) (err error) {
	width := model.Width
	switch {
	case len(model.Labels) > 0 && (len(m.rest) > 0 || dimensions > 0):
		return errors.New("the model is a reranker or a classifier (ForSequenceClassification), so it takes neither further modules nor Dimensions")
	case len(model.Labels) > 0:
		r.poolings, r.stages, r.dimensions = []transformer.Pooling{model.ClassPooling}, model.Classifier, len(model.Labels)
		return nil
	case !m.isListed && model.IsLanguageModel:
		r.poolings = []transformer.Pooling{transformer.LastToken}
	case !m.isListed:
		r.poolings = []transformer.Pooling{transformer.Mean}
	case len(m.rest) == 0:
		return errors.New("the model's modules.json has no Pooling")
	}
	for i, one := range m.rest {
		switch kind := one.kind(); {
		case i == 0 && kind == "Pooling":
			err = r.readPooling(one.Path)
			width *= len(r.poolings)
		case i > 0 && kind == "Normalize":
			err = readRouting(one.Path)
			r.stages = append(r.stages, transformer.Stage{})
		case i > 0 && kind == "Dense":
			width, err = r.readDense(one.Path, width, layers)
		default:
			err = fmt.Errorf("the model's module %.80q cannot be run there; after the Transformer comes Pooling, and then any Dense and Normalize", one.Type)
		}
		if err != nil {
			return err
		}
	}
	if dimensions > width {
		return fmt.Errorf("the model's embeddings have %d dimensions, which is fewer than the %d that were asked for", width, dimensions)
	}
	r.dimensions = min(cmp.Or(dimensions, r.dimensions, width), width)
	return nil
}

// poolings is in the order in which the old layout joins them.
var poolings = []struct {
	transformer.Pooling
	oldKey string
}{
	{transformer.FirstToken, "pooling_mode_cls_token"}, {transformer.Max, "pooling_mode_max_tokens"}, {transformer.Mean, "pooling_mode_mean_tokens"},
	{transformer.MeanBySqrt, "pooling_mode_mean_sqrt_len_tokens"}, {transformer.WeightedMean, "pooling_mode_weightedmean_tokens"},
	{transformer.LastToken, "pooling_mode_lasttoken"},
}

func (r *recipe) readPooling(dir string) error {
	var members map[string]json.RawMessage
	if err := settings.Read(dir, "config.json", &members); err != nil {
		return err
	}
	keys := []string{"word_embedding_dimension", "embedding_dimension", "pooling_mode", "include_prompt"}
	var known []transformer.Pooling
	for _, p := range poolings {
		keys, known = append(keys, p.oldKey), append(known, p.Pooling)
		if string(members[p.oldKey]) == "true" {
			r.poolings = append(r.poolings, p.Pooling)
		}
	}
	if members["pooling_mode"] != nil {
		var modes settings.List[transformer.Pooling]
		err := json.Unmarshal(members["pooling_mode"], &modes)
		if err != nil || len(modes) > len(known) || slices.ContainsFunc(modes, func(p transformer.Pooling) bool { return !slices.Contains(known, p) }) {
			return fmt.Errorf("the model's pooling_mode is %.80s, and only these can be run: %v", members["pooling_mode"], known)
		}
		r.poolings = modes
	}
	if len(r.poolings) == 0 {
		r.poolings = []transformer.Pooling{transformer.Mean}
	}
	r.skipsPrompt = string(members["include_prompt"]) == "false"
	return refuseOthers("Pooling", members, keys...)
}

// readRouting refuses a module that works on anything but the text's embedding.
func readRouting(dir string) error {
	const usual = "sentence_embedding"
	var routing struct {
		Input  string `json:"module_input_name"`
		Output string `json:"module_output_name"`
	}
	if err := settings.ReadOptional(dir, "config.json", &routing); err != nil {
		return err
	}
	if cmp.Or(routing.Input, usual) != usual || cmp.Or(routing.Output, usual) != usual {
		return fmt.Errorf("a module's module_input_name is %.40q and its module_output_name %.40q, and only %s can be run", routing.Input, routing.Output, usual)
	}
	return nil
}

// readDense returns the width of the module's output.
func (r *recipe) readDense(dir string, width int, opts linear.Options) (out int, err error) {
	dense := struct {
		Out        int    `json:"out_features"`
		Biased     bool   `json:"bias"`
		Activation string `json:"activation_function"`
		Residual   bool   `json:"use_residual"`
	}{Biased: true, Activation: "Tanh"}
	if err := settings.Read(dir, "config.json", &dense); err != nil {
		return 0, err
	}
	if err := readRouting(dir); err != nil {
		return 0, err
	}
	name := path.Ext("." + dense.Activation)[1:]
	activations := map[string]linear.Activation{"Identity": linear.None, "Tanh": linear.None, "ReLU": linear.ReLU, "GELU": linear.GELU, "SiLU": linear.SiLU}
	activation, isKnown := activations[name]
	if !isKnown || dense.Residual {
		return 0, fmt.Errorf("a Dense module's activation_function is %.80q and its use_residual %t, which cannot be run", dense.Activation, dense.Residual)
	}
	file, err := weights.Open(filepath.Join(dir, "model.safetensors"))
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	weight, err := file.Matrix("linear.weight")
	var bias []float32
	if err == nil && dense.Biased {
		bias, err = file.Vector("linear.bias")
	}
	if err != nil {
		return 0, err
	}
	if weight.Rows() != dense.Out || weight.Cols() != width || dense.Out == 0 {
		return 0, fmt.Errorf("a Dense module's weight is %d×%d, but its out_features is %d and its input has %d values", weight.Rows(), weight.Cols(), dense.Out, width)
	}
	opts.Activation = activation
	layer, err := linear.New(weight, bias, &opts)
	if err == nil {
		r.stages = append(r.stages, transformer.Stage{Layer: layer, Tanh: name == "Tanh"})
	}
	return dense.Out, err
}
