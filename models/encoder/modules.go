package encoder

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/models/internal/family"
	"github.com/packmul/packmul/models/internal/folder"
	"github.com/packmul/packmul/models/internal/transformer"
	"github.com/packmul/packmul/tensor"
)

// modules is a folder's modules.json.
type modules struct {
	root, transformer *folder.Folder
	isListed          bool
	rest              []folder.Module // after the Transformer
}

func readModules(root *folder.Folder) (*modules, error) {
	listed, err := root.Modules()
	if err != nil || listed == nil {
		return &modules{root: root, transformer: root}, err
	}
	if len(listed) == 0 || listed[0].Kind() != "Transformer" {
		return nil, fmt.Errorf("the model's modules are %.200s, and the first must be a Transformer",
			fmt.Sprint(listed))
	}
	for i, module := range listed {
		isInPlace := i == 0 || i == 1 && module.Kind() == "Pooling" ||
			i == 1 && len(listed) == 2 && module.Kind() == "LogitScore" ||
			i > 1 && (module.Kind() == "Dense" || module.Kind() == "Normalize")
		if !isInPlace || !module.IsBuiltIn() {
			return nil, fmt.Errorf("the model's module %.80q cannot be run there; "+
				"only those of sentence_transformers can: a Transformer, and then either LogitScore, "+
				"or Pooling and any Dense and Normalize",
				module.Type)
		}
	}
	return &modules{root: root, transformer: root.Sub(listed[0].Path), isListed: true, rest: listed[1:]}, nil
}

func (m *modules) scoresByTokens() bool { return len(m.rest) > 0 && m.rest[0].Kind() == "LogitScore" }

var errClassifierModules = errors.New("the model is a reranker or a classifier (ForSequenceClassification), " +
	"so it takes neither further modules nor Dimensions")

// readStages reads all that follows the transformer.
func (p *pipeline) readStages(model *transformer.Model, m *modules, layers linear.Options, dimensions int) (err error) {
	p.padding = family.NoToken
	switch {
	case len(model.Labels) > 0 && (len(m.rest) > 0 || dimensions > 0):
		return errClassifierModules
	case len(model.Labels) > 0:
		p.poolings = []family.Pooling{model.ClassPooling}
		p.stages = model.Classifier
		p.padding = model.Padding
		p.dimensions = len(model.Labels)
		return nil
	case !m.isListed && strings.HasSuffix(model.Class, "ForCausalLM"):
		p.poolings = []family.Pooling{family.LastToken}
	case !m.isListed:
		p.poolings = []family.Pooling{family.Mean}
	case len(m.rest) == 0:
		return errors.New("the model's modules.json has no Pooling")
	}
	width := model.Width
	for _, module := range m.rest {
		own := m.root.Sub(module.Path)
		switch module.Kind() {
		case "Pooling":
			err = p.readPooling(own)
			width *= len(p.poolings)
		case "Normalize":
			err = checkRouting(own.Settings(folder.Config))
			p.stages = append(p.stages, transformer.Stage{})
		default:
			width, err = p.readDense(model, own, width, layers)
		}
		if err != nil {
			return err
		}
	}
	if dimensions > width {
		return fmt.Errorf("the model's embeddings have %d dimensions, which is fewer than the %d that were asked for",
			width, dimensions)
	}
	p.dimensions = min(cmp.Or(dimensions, p.dimensions, width), width)
	return nil
}

// requiredSettings reads a module's config.json, which must be there.
func requiredSettings(f *folder.Folder) *folder.Settings {
	s := f.Settings(folder.Config)
	if !s.Exists {
		_, err := f.Text(folder.Config)
		s.Fail(err)
	}
	return s
}

// poolings is in the order in which the old layout joins them.
var poolings = []struct {
	family.Pooling
	oldKey string
}{
	{family.FirstToken, "pooling_mode_cls_token"},
	{family.Max, "pooling_mode_max_tokens"},
	{family.Mean, "pooling_mode_mean_tokens"},
	{family.MeanBySqrt, "pooling_mode_mean_sqrt_len_tokens"},
	{family.WeightedMean, "pooling_mode_weightedmean_tokens"},
	{family.LastToken, "pooling_mode_lasttoken"},
}

func (p *pipeline) readPooling(f *folder.Folder) error {
	s := requiredSettings(f)
	var known, older folder.List[family.Pooling]
	for _, one := range poolings {
		known = append(known, one.Pooling)
		if folder.Get(s, one.oldKey, false) {
			older = append(older, one.Pooling)
		}
	}
	p.poolings = folder.Get(s, "pooling_mode", older)
	isUnknown := func(one family.Pooling) bool { return !slices.Contains(known, one) }
	if len(p.poolings) > len(known) || slices.ContainsFunc(p.poolings, isUnknown) {
		s.Refuse("pooling_mode", fmt.Sprint("only these can be run: ", known))
	}
	if len(p.poolings) == 0 {
		p.poolings = []family.Pooling{family.Mean}
	}
	p.skipsPrompt = !folder.Get(s, "include_prompt", true)
	s.Allow("word_embedding_dimension", "embedding_dimension")
	s.RefuseTheRest()
	return s.Err()
}

// checkRouting refuses a module that works on anything but the text's embedding.
func checkRouting(s *folder.Settings) error {
	folder.Require(s, "module_input_name", "sentence_embedding")
	folder.Require(s, "module_output_name", "sentence_embedding")
	return s.Err()
}

var denseActivations = map[string]linear.Activation{
	"Identity": linear.None, "Tanh": linear.Tanh, "ReLU": linear.ReLU, "GELU": linear.GELU, "SiLU": linear.SiLU,
	"Sigmoid": linear.Sigmoid, "LeakyReLU": linear.LeakyReLU,
}

// readDense returns the width of the module's output.
func (p *pipeline) readDense(model *transformer.Model, f *folder.Folder, width int, opts linear.Options) (int, error) {
	s := requiredSettings(f)
	out, isBiased := folder.Get(s, "out_features", 0), folder.Get(s, "bias", true)
	name := path.Ext("." + folder.Get(s, "activation_function", "Tanh"))[1:]
	activation, isKnown := denseActivations[name]
	if !isKnown {
		s.Refuse("activation_function",
			fmt.Sprint("only these can be run: ", slices.Sorted(maps.Keys(denseActivations))))
	}
	folder.Require(s, "use_residual", false)
	if err := checkRouting(s); err != nil {
		return 0, err
	}
	weight, bias, err := readDenseWeights(f, isBiased)
	if err != nil {
		return 0, err
	}
	if weight.Rows() != out || weight.Cols() != width || out == 0 {
		return 0, fmt.Errorf("a Dense module's weight is %d×%d, but its out_features is %d and its input has %d values",
			weight.Rows(), weight.Cols(), out, width)
	}
	opts.Activation = activation
	layer, err := linear.New(weight, bias, &opts)
	if err == nil {
		p.stages = append(p.stages, model.AddDense(layer))
	}
	return out, err
}

func readDenseWeights(f *folder.Folder, isBiased bool) (weight tensor.Matrix, bias []float32, err error) {
	file, err := f.OpenWeights(folder.Weights)
	if err != nil {
		return weight, nil, err
	}
	weight, err = file.Matrix("linear.weight")
	if err == nil && isBiased {
		bias, err = file.Vector("linear.bias")
	}
	return weight, bias, errors.Join(err, file.Close())
}
