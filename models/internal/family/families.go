package family

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/packmul/packmul/models/internal/folder"
)

// families has a row for each model_type. docs/models.md says how to add one.
var families = map[string]func(*config) *Description{
	"bert":        bert,
	"roberta":     roberta,
	"xlm-roberta": roberta,
	"distilbert":  distilBERT,
	"mpnet":       mpnet,
	"modernbert":  modernBERT,
	"nomic_bert":  nomicBERT,
	"llama":       llama,
	"mistral":     mistral,
	"qwen2":       qwen2,
	"qwen3":       qwen3,
	"gemma3_text": gemma3,
	"phi3":        phi3,
	"gpt2":        gpt2,
	"deberta-v2":  deBERTa,
	"gte":         gte,
	"new":         firstGTE,
	"smollm3":     smolLM3,
	"qwen3_moe":   qwen3MoE,

	"qwen3_5_text":        qwen35,
	"qwen3_5_moe_text":    qwen35MoE,
	"gemma4_text":         gemma4,
	"gemma4_unified_text": gemma4Unified,

	"qwen3_5":        textOf("qwen3_5_text", qwen35),
	"qwen3_5_moe":    textOf("qwen3_5_moe_text", qwen35MoE),
	"gemma3":         textOf("gemma3_text", gemma3WithNoCap),
	"gemma4":         textOf("gemma4_text", gemma4),
	"gemma4_unified": textOf("gemma4_unified_text", gemma4Unified),
}

// GetUnquantized is the advice for a model whose weights are quantized.
const GetUnquantized = "get the model that it was made from, in F32, F16 or BF16"

var errNoArchitecture = errors.New(
	"this checkpoint names no architecture; use a Hugging Face folder with its config.json, or a GGUF of Llama or Qwen")

// OfFolder reads a config.json. It takes the names of the tensors, or nil if they are not there yet.
func OfFolder(f *folder.Folder, tensors []string) (*Description, error) {
	c := &config{Settings: f.Settings(folder.Config), tensors: tensors}
	if !c.Exists {
		return nil, errNoArchitecture
	}
	describe := families[get(c, "model_type", "")]
	if describe == nil {
		c.Refuse("model_type", "only these can be run: "+strings.Join(slices.Sorted(maps.Keys(families)), ", "))
	}
	c.refuseQuantized()
	if c.Err() != nil {
		return nil, c.Err()
	}
	d := describe(c)
	d.Name = f.Name()
	c.refuseOwnCode(d)
	c.readTask(d)
	c.finish(d)
	if d.Context < 1 || !(d.Epsilon >= 0) {
		c.Fail(fmt.Errorf("the model's context is %d and the epsilon of its norms %g, which cannot be right",
			d.Context, d.Epsilon))
	}
	return d, c.Err()
}

func (c *config) refuseQuantized() {
	if c.IsSet("quantization_config") {
		c.Fail(errors.New("the model is quantized (quantization_config); " + GetUnquantized))
	}
}

// finish follows a family's reading of the settings.
func (c *config) finish(d *Description) {
	if !d.HasFixedContext {
		d.Context = max(d.Context, c.stretched)
	}
	d.LongAfter = max(d.LongAfter, c.longAfter)
	require(c, "is_causal", d.Causal)
	c.RefuseUnread(neutral, "this family cannot be run with that")
}

// refuseOwnCode refuses a model that brings its own code, which may compute anything under a stock family's name.
func (c *config) refuseOwnCode(d *Description) {
	for class, references := range get[map[string]folder.List[string]](c, "auto_map", nil) {
		for _, reference := range references {
			inRepository := reference[strings.LastIndex(reference, "-")+1:] // after any "owner/name--"
			file, _, isCode := strings.Cut(inRepository, ".")
			if (isCode || class != "AutoTokenizer") && !slices.Contains(d.ownCode, file) {
				c.Refuse("auto_map", "code in a model's folder is never run; if the model is a stock one, "+
					"remove that setting")
			}
		}
	}
}

// readTask finds out what the model's head is for.
func (c *config) readTask(d *Description) {
	d.Class = folder.Class(c.Settings)
	c.readTokenHead(d)
	if !strings.HasSuffix(d.Class, "ForSequenceClassification") && (d.Class != "" || !c.hasTensor("classifier.")) {
		d.ClassifierStages = nil
		return
	}
	if d.ClassifierStages == nil {
		c.Refuse("architectures", "this family's classifier cannot be run")
		return
	}
	d.Labels = c.labels()
	d.IsMultiLabel = get(c, "problem_type", "") == "multi_label_classification"
}

// readTokenHead takes a head that gives logits for each token, if the checkpoint has kept it.
func (c *config) readTokenHead(d *Description) {
	has := func(task string, head []Stage) bool {
		return strings.HasSuffix(d.Class, task) && head != nil && c.hasTensor(head[len(head)-1].Dense.Stems[0]+".")
	}
	switch {
	case has("ForTokenClassification", d.TokenStages):
		d.TokenLabels = c.labels()
	case has("ForQuestionAnswering", d.answerStages):
		d.TokenStages = d.answerStages
		d.Answers = true
	default:
		d.TokenStages = nil
	}
}

func (c *config) labels() (labels []string) {
	byID := get[map[int]string](c, "id2label", nil)
	count := len(byID)
	if count == 0 {
		count = c.size("num_labels", 2)
	}
	for id := range count {
		label, isNamed := byID[id]
		if !isNamed {
			label = fmt.Sprint("LABEL_", id)
		}
		labels = append(labels, label)
	}
	return labels
}
