package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/packmul/packmul/cmd/packmul/internal/bench"
	"github.com/packmul/packmul/tensor"
	"github.com/packmul/packmul/weights"
)

var (
	tokenTable = regexp.MustCompile(`(^|\.)(token_embd|embed_tokens|tok_embeddings|wte|embed_in|shared)\.weight$`)
	otherTable = regexp.MustCompile(`embd|embed_tokens|embed_positions|token_types|embeddings\.weight$|(^|\.)wpe\.weight$`)
	outputHead = regexp.MustCompile(`^output\.weight$|(^|\.)(lm_head|embed_out)\.weight$`)
	// Experts are stacked in one tensor, or numbered in the names of many.
	stackedExperts = regexp.MustCompile(`_exps\.weight$|(^|\.)experts\.`)
	numberedExpert = regexp.MustCompile(`(?:\.experts|\.ffn_(?:gate|up|down))\.(\d+)\.`)
)

// A survey sorts a checkpoint's tensors into the layers that one token passes through, and the rest.
type survey struct {
	file        *model
	tied        bool // whether the table of tokens is the output layer too
	experts     int  // that a token uses, or 0 if the model does not say
	hasExperts  bool
	leftOut     map[string]int // tensors, by the reason
	unreadTypes map[string]bool
}

// layersOf returns the matrices that one token is multiplied by, or with distinct one of each
// shape and type. It says what it takes, and what it leaves out.
func layersOf(file *model, distinct bool, notes io.Writer) ([]bench.Layer, error) {
	s := &survey{file: file, experts: expertsUsed(file.checkpoint), leftOut: map[string]int{}, unreadTypes: map[string]bool{}}
	architecture, _ := weights.Metadata[string](file.checkpoint, "general.architecture") // only GGUF has one
	s.tied = !slices.ContainsFunc(file.names(), outputHead.MatchString) && !strings.Contains(architecture, "bert")
	seen, count := map[string]bool{}, 0
	var layers []bench.Layer
	for _, name := range file.names() {
		t, err := file.describe(name)
		if err != nil {
			return nil, err
		}
		for _, layer := range s.layersIn(name, t, notes) {
			if kind := fmt.Sprint(t.Type, layer.N, layer.K); !seen[kind] {
				seen[kind], layers = distinct, append(layers, layer)
			}
			count++
		}
	}
	if types := strings.Join(slices.Sorted(maps.Keys(s.unreadTypes)), ", "); count == 0 && types != "" {
		return nil, fmt.Errorf("its matrices have type %s; use an unquantized checkpoint, in F32, F16 or BF16", types)
	} else if count == 0 {
		return nil, errors.New("it holds no matrix to time")
	}
	fmt.Fprintf(notes, "running %d of the %d matrices that a token is multiplied by\n", len(layers), count)
	if s.hasExperts && s.experts == 0 {
		fmt.Fprintln(notes, "running 1 expert of each block, since the model does not say how many a token uses")
	} else if s.hasExperts {
		fmt.Fprintf(notes, "running %d experts of each block, as a token does\n", s.experts)
	}
	for _, reason := range slices.Sorted(maps.Keys(s.leftOut)) {
		fmt.Fprintf(notes, "leaving out %s: %d\n", reason, s.leftOut[reason])
	}
	return layers, nil
}

func isReadable(t weights.Tensor) bool {
	return slices.Contains([]string{"F32", "F16", "BF16", "F64"}, t.Type)
}

// layersIn returns the layers that a tensor holds.
func (s *survey) layersIn(name string, t weights.Tensor, notes io.Writer) (layers []bench.Layer) {
	rank, used := len(t.Shape), max(s.experts, 1)
	add := func(index ...int) {
		layers = append(layers, bench.Layer{
			Name: strings.TrimSuffix(name, ".weight"), N: t.Shape[rank-2], K: t.Shape[rank-1],
			Load: func() (tensor.Matrix, error) { return s.file.matrixAt(name, index...) },
		})
	}
	switch expert := numberedExpert.FindStringSubmatch(name); {
	case rank < 2 || slices.Contains(t.Shape, 0):
	case !isReadable(t):
		s.unreadTypes[fmt.Sprintf("%.40q", t.Type)] = true
		s.leftOut[fmt.Sprintf("matrices of type %.40q", t.Type)]++
	case rank == 3 && stackedExperts.MatchString(name):
		s.hasExperts = true
		for e := range min(used, t.Shape[0]) {
			add(e)
		}
		if t.Shape[0] > used {
			s.leftOut["matrices of the other experts"] += t.Shape[0] - used
		}
	case rank > 2:
		s.leftOut["tensors of higher rank, such as convolutions"]++
	case s.tied && tokenTable.MatchString(name):
		fmt.Fprintf(notes, "running %.200q as the output layer, to which it is tied\n", name)
		s.tied = false
		add()
	case tokenTable.MatchString(name) || otherTable.MatchString(name):
		s.leftOut["tables that are only looked up"]++
	case expert != nil:
		s.hasExperts = true
		if number, err := strconv.Atoi(expert[1]); err == nil && number < used {
			add()
		} else {
			s.leftOut["matrices of the other experts"]++
		}
	default:
		add()
	}
	return layers
}

// expertsUsed returns how many experts a token passes through, by a GGUF's keys or a folder's config.json, or 0.
func expertsUsed(file *weights.File) int {
	if architecture, err := weights.Metadata[string](file, "general.architecture"); err == nil {
		used, _ := weights.Metadata[int](file, architecture+".expert_used_count")
		return max(used, 0)
	}
	var config struct {
		Used int `json:"num_experts_per_tok"`
	}
	content, err := os.ReadFile(filepath.Join(filepath.Dir(file.Paths()[0]), "config.json"))
	if err != nil || json.Unmarshal(content, &config) != nil {
		return 0
	}
	return max(config.Used, 0)
}
