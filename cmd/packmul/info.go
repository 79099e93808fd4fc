package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/klauspost/cpuid/v2"

	"github.com/packmul/packmul/acl"
	"github.com/packmul/packmul/cmd/packmul/internal/bench"
	"github.com/packmul/packmul/cmd/packmul/internal/mathflags"
	"github.com/packmul/packmul/internal/engine/arithmetic"
	"github.com/packmul/packmul/internal/engine/isa"
	"github.com/packmul/packmul/internal/engine/tuning"
	"github.com/packmul/packmul/internal/files/text"
	"github.com/packmul/packmul/internal/threads/sched"
	"github.com/packmul/packmul/internal/threads/topology"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/models/hub"
	"github.com/packmul/packmul/pool"
	"github.com/packmul/packmul/prepack"
	"github.com/packmul/packmul/tensor"
)

func defineInfo(*flag.FlagSet) func(*invocation) error {
	return func(in *invocation) error {
		table := tabwriter.NewWriter(in.stdout, 0, 0, 2, ' ', 0)
		var err error
		if len(in.operands) == 1 {
			err = describeModel(in, table)
		} else {
			err = describeMachine(table)
		}
		if err != nil {
			return err
		}
		return table.Flush()
	}
}

func describeModel(in *invocation, w io.Writer) error {
	name := in.operands[0]
	path, err := fetchWith[io.Closer](in, name, hub.Options{SkipWeights: true}, nil)
	if err != nil {
		return err
	}
	if path != name {
		fmt.Fprintf(w, "%s is in %s\n\n", text.Plain(name), text.Plain(path))
	}
	err = listTensors(w, path)
	if path != name && errors.Is(err, fs.ErrNotExist) {
		return listSettings(w, path, name)
	}
	return err
}

// listSettings describes a model whose weights have not been downloaded.
func listSettings(w io.Writer, dir, name string) error {
	var settings map[string]json.RawMessage
	content, err := os.ReadFile(filepath.Join(dir, "config.json"))
	if err == nil {
		err = json.Unmarshal(content, &settings)
	}
	if err != nil {
		return fmt.Errorf("its config.json cannot be read: %w", err)
	}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		var value bytes.Buffer
		_ = json.Compact(&value, settings[key]) // it has just been read
		fmt.Fprintf(w, "%.60s\t%.100s\n", text.Plain(key), text.Plain(value.String()))
	}
	fmt.Fprintf(w, "\nIts weights have not been downloaded; packmul pull %s does that.\n", text.Plain(name))
	return nil
}

func listTensors(w io.Writer, path string) error {
	m, err := openModel(path)
	if err != nil {
		return err
	}
	defer closeAll(m)
	if m.packed != nil {
		listPacked(w, m.stored)
		return nil
	}
	file := m.checkpoint
	names, parameters := file.Names(), 0.0
	fmt.Fprintln(w, "name\ttype\tshape")
	for _, name := range names {
		t, err := file.Describe(name)
		if err != nil {
			return err
		}
		elements := 1.0
		for _, dim := range t.Shape {
			elements *= float64(dim)
		}
		parameters += elements
		fmt.Fprintf(w, "%.200s\t%.40s\t%s\n", text.Plain(name), text.Plain(t.Type), strings.ReplaceAll(fmt.Sprint(t.Shape), " ", ", "))
	}
	fmt.Fprintf(w, "\n%d tensors, %.0f values\n", len(names), parameters)
	return nil
}

func listPacked(w io.Writer, file *prepack.File) {
	fmt.Fprintln(w, "name\ttype\tshape\tpacking")
	for _, name := range file.Names() {
		s, packing := file.Describe(name), "plain"
		if s.IsCompact() {
			packing = "compact"
		}
		if s.Rounded {
			packing += ", rounded under " + s.RoundedBy().Option()
		}
		fmt.Fprintf(w, "%.200s\t%v\t[%d, %d]\t%s, in panels of %d\n", text.Plain(name), s.Source, s.Out, s.In, packing, s.Width)
	}
	fmt.Fprintf(w, "\n%d packed layers\n", len(file.Names()))
	notes := file.Notes()
	for _, key := range slices.Sorted(maps.Keys(notes)) {
		fmt.Fprintf(w, "note %.200s: %.200s\n", text.Plain(key), text.Plain(notes[key]))
	}
}

func describeMachine(w io.Writer) error {
	fmt.Fprintf(w, "CPU\t%s (%s/%s, %s)\n", text.Plain(bench.CPUName()), runtime.GOOS, runtime.GOARCH, runtime.Version())
	fmt.Fprintf(w, "features\t%s\n", cmp.Or(strings.Join(isa.Features(), " "), "none that packmul uses"))
	fmt.Fprintf(w, "tuning\t%s\n", tuning.Host.Name)
	if cache := cpuid.CPU.Cache; cache.L1D > 0 {
		fmt.Fprintf(w, "caches\tL1d %d KiB, L2 %d KiB, L3 %d KiB\n", cache.L1D>>10, max(cache.L2, 0)>>10, max(cache.L3, 0)>>10)
	}
	describeTopology(w, topology.Host())
	fmt.Fprintf(w, "threads\t%d in the default pool (GOMAXPROCS %d)\n", pool.Default().Options().Threads, runtime.GOMAXPROCS(0))
	if !sched.Supported {
		fmt.Fprintln(w, "placement\tCPU sets, pinning and priorities need Linux, and have no effect here")
	}
	var kernels []string
	for _, level := range isa.Available() {
		kernels = append(kernels, level.String())
	}
	fmt.Fprintf(w, "kernels\t%s\n", strings.Join(kernels, " "))
	fmt.Fprintf(w, "ACL\t%s\n", map[bool]string{true: "supported", false: "not linked, or not for this CPU"}[acl.Supported()])

	var last linear.Info
	type choice struct {
		label string
		dtype tensor.DType
		math  mathflags.Flags
	}
	choices := []choice{{label: "float32", dtype: tensor.Float32}}
	for _, math := range mathflags.All {
		choices = append(choices, choice{cmp.Or(math.Arithmetic().Option(), "bfloat16"), tensor.BFloat16, math})
	}
	for _, c := range choices {
		layer, err := linear.New(tensor.New(c.dtype, 256, 256), nil, new(c.math.Layers(linear.Options{})))
		if err != nil && c.math.Arithmetic() == arithmetic.Int16 { // which oneDNN declines, if a variable asks for it
			fmt.Fprintf(w, "Auto, %s\trefused\n  why\t%v\n", c.label, err)
			continue
		}
		if err != nil {
			return err
		}
		info := layer.Info()
		closeAll(layer)
		fmt.Fprintf(w, "Auto, %s\tbackend %v, kernel %s\n", c.label, info.Backend, info.Kernel)
		if info.Reason != last.Reason {
			fmt.Fprintf(w, "  why\t%s\n", info.Reason)
		}
		last = info
	}
	return nil
}

func describeTopology(w io.Writer, machine topology.Machine) {
	groups := map[string][]topology.Core{}
	for _, core := range machine.Cores {
		name := fmt.Sprint("NUMA node ", core.Node)
		if core.Class != topology.Performance {
			name += ", " + core.Class.String()
		}
		groups[name] = append(groups[name], core)
	}
	fmt.Fprintf(w, "topology\t%d cores on the allowed CPUs %s\n", len(machine.Cores), topology.FormatList(topology.CPUs(machine.Cores)))
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		fmt.Fprintf(w, "  %s\t%d cores, CPUs %s\n", name, len(groups[name]), topology.FormatList(topology.CPUs(groups[name])))
	}
	if machine.Quota > 0 {
		fmt.Fprintf(w, "  quota\t%g CPUs\n", machine.Quota)
	}
}
