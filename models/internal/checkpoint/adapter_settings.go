package checkpoint

import (
	"bytes"
	"encoding/json"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/packmul/packmul/models/internal/folder"
)

// adapterSettings are an adapter_config.json.
type adapterSettings struct {
	rank, alpha        []moduleValue // the first that matches counts, and the last matches all
	scalesByRoot       bool
	included, excluded *regexp.Regexp
	blocks             []int // that it is limited to
	copied             []string
}

type moduleValue struct {
	modules *regexp.Regexp
	value   float64
}

// readAdapterSettings leaves any refusal in s.
func readAdapterSettings(s *folder.Settings) *adapterSettings {
	folder.Require(s, "peft_type", "LORA")
	a := &adapterSettings{
		rank:         readModuleValues(s, "r", "rank_pattern"),
		alpha:        readModuleValues(s, "lora_alpha", "alpha_pattern"),
		scalesByRoot: folder.Get(s, "use_rslora", false),
		included:     readModules(s, "target_modules", ".*"),
		excluded:     readModules(s, "exclude_modules", ""),
		blocks:       folder.Get[folder.List[int]](s, "layers_to_transform", nil),
		copied:       folder.Get[[]string](s, "modules_to_save", nil),
	}
	// The other ways to start, such as PiSSA, also change the base model's weights.
	starts := []string{"true", "false", `"gaussian"`, `"eva"`, `"orthogonal"`}
	s.RefuseUnread(folder.Neutral{"init_lora_weights": starts}, "only a plain LoRA can be merged")
	s.Allow("init_lora_weights", "base_model_name_or_path", "revision", "task_type", "auto_mapping", "peft_version",
		"inference_mode", "lora_dropout", "fan_in_fan_out", "bias",
		"layers_pattern", "megatron_core", "qalora_group_size",
		"eva_config", "runtime_config")
	s.RefuseTheRest("false")
	return a
}

func compile(s *folder.Settings, key, pattern string) *regexp.Regexp {
	compiled, err := regexp.Compile("^(?:" + pattern + ")$")
	if err != nil {
		s.Refuse(key, "such a pattern cannot be followed")
		return regexp.MustCompile("^$")
	}
	return compiled
}

// readModules reads a pattern of whole names, or a list of their ends.
func readModules(s *folder.Settings, key, byDefault string) *regexp.Regexp {
	if !bytes.HasPrefix(s.Raw(key), []byte("[")) {
		return compile(s, key, strings.Replace(folder.Get(s, key, byDefault), "all-linear", ".*", 1))
	}
	var ends []string
	for _, end := range folder.Get[[]string](s, key, nil) {
		ends = append(ends, `(.*\.)?`+regexp.QuoteMeta(end))
	}
	return compile(s, key, strings.Join(ends, "|"))
}

func readModuleValues(s *folder.Settings, key, patternsKey string) (values []moduleValue) {
	byPattern := folder.Get[map[string]float64](s, patternsKey, nil)
	inOrder := json.NewDecoder(bytes.NewReader(s.Raw(patternsKey)))
	for token, err := inOrder.Token(); err == nil; token, err = inOrder.Token() {
		if pattern, isKey := token.(string); isKey {
			values = append(values, moduleValue{compile(s, patternsKey, `(.*\.)?(`+pattern+")"), byPattern[pattern]})
		}
	}
	return append(values, moduleValue{compile(s, key, "(?s).*"), folder.Get(s, key, 8.0)})
}

var blockNumber = regexp.MustCompile(`\.(\d+)\.`)

func (a *adapterSettings) targets(module string) bool {
	if found := blockNumber.FindStringSubmatch(module); found != nil && len(a.blocks) > 0 {
		block, err := strconv.Atoi(found[1])
		if err != nil || !slices.Contains(a.blocks, block) {
			return false
		}
	}
	return a.included.MatchString(module) && !a.excluded.MatchString(module)
}

func (a *adapterSettings) rankAndScale(module string) (rank int, scale float64) {
	valueIn := func(values []moduleValue) float64 {
		return values[slices.IndexFunc(values, func(v moduleValue) bool { return v.modules.MatchString(module) })].value
	}
	divisor := valueIn(a.rank)
	rank = int(divisor)
	if a.scalesByRoot {
		divisor = math.Sqrt(divisor)
	}
	return rank, valueIn(a.alpha) / divisor
}

// savesCopyOf reports whether a tensor belongs to one of modules_to_save.
func (a *adapterSettings) savesCopyOf(name string) bool {
	return slices.ContainsFunc(a.copied, func(module string) bool { return strings.Contains(name, module+".") })
}
