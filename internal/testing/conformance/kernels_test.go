package conformance

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/acl"
	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/tensor"
)

// TestACLHasAKernelForEveryTypeAndShape guards the trimmed build. Its log can be compared with a whole build's.
func TestACLHasAKernelForEveryTypeAndShape(t *testing.T) {
	if !acl.Supported() {
		t.Skip("this needs ACL")
	}
	for _, dtype := range []tensor.DType{tensor.Float32, tensor.BFloat16, tensor.Float16} {
		for _, bf16Math := range []bool{false, true} {
			for _, shape := range [][2]int{{1, 1}, {1, 300}, {300, 1}, {3, 7}, {16, 16}, {37, 53}, {129, 260}} {
				out, in := shape[0], shape[1]
				layer, err := linear.New(tensor.New(dtype, out, in),
					make([]float32, out), &linear.Options{Backend: linear.OneDNN, BF16Math: bf16Math})
				require.NoError(t, err)
				for _, rows := range []int{1, 2, 7, 130} {
					require.NoError(t, layer.Forward(tensor.New(tensor.Float32, rows, out),
						tensor.New(tensor.Float32, rows, in)))
				}
				info := layer.Info()
				assert.Contains(t, info.Kernel, "acl")
				t.Log(fmt.Sprint(dtype, bf16Math, shape), info.Kernel, info.PackedBytes, info.Packs)
				require.NoError(t, layer.Close())
			}
		}
	}
}
