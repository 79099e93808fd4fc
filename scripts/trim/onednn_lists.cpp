// The lists of implementations in a trimmed oneDNN. This takes the place of the lists that
// name every primitive and every reorder, since a list links to all that it names.
#include "cpu/reorder/cpu_reorder.hpp"

namespace dnnl {
namespace impl {
namespace cpu {

static const impl_list_item_t none[] = {nullptr};

#define LEAVE_OUT(kind) \
    const impl_list_item_t *get_##kind##_impl_list(const kind##_desc_t *) { return none; }

LEAVE_OUT(batch_normalization)
LEAVE_OUT(binary)
LEAVE_OUT(convolution)
LEAVE_OUT(deconvolution)
LEAVE_OUT(eltwise)
LEAVE_OUT(group_normalization)
LEAVE_OUT(inner_product)
LEAVE_OUT(layer_normalization)
LEAVE_OUT(lrn)
LEAVE_OUT(pooling)
LEAVE_OUT(prelu)
LEAVE_OUT(reduction)
LEAVE_OUT(resampling)
LEAVE_OUT(rnn)
LEAVE_OUT(shuffle)
LEAVE_OUT(softmax)

const impl_list_item_t *cpu_engine_impl_list_t::get_concat_implementation_list() { return none; }
const impl_list_item_t *cpu_engine_impl_list_t::get_sum_implementation_list() { return none; }

#define BY_ACL CPU_REORDER_INSTANCE(aarch64::acl_reorder_fwd_t)
#define BY_JIT CPU_REORDER_INSTANCE(aarch64::jit_uni_reorder_t)
#define BY_LOOP(from, to) REG_SR(from, any, to, any, fmt_order::any, spec::reference)

// Each list holds, in the same order, those of the whole library that can take a matrix.
const impl_list_item_t *cpu_engine_impl_list_t::get_reorder_implementation_list(const memory_desc_t *from,
                                                                                const memory_desc_t *to) {
    static const impl_list_map_t lists = {
        {{f32, f32, 0},
         {BY_ACL CPU_REORDER_INSTANCE(aarch64::brgemm_matmul_matrix_B_reorder_t)
              CPU_REORDER_INSTANCE(aarch64::jit_blk_reorder_t) BY_JIT REG_FAST_DIRECT_COPY_F32_F32
              BY_LOOP(f32, f32) nullptr}},
        {{f32, bf16, 0}, {BY_ACL BY_JIT BY_LOOP(f32, bf16) nullptr}},
        {{f32, f16, 0}, {BY_LOOP(f32, f16) nullptr}},
        {{bf16, bf16, 0}, {BY_JIT BY_LOOP(bf16, bf16) nullptr}},
        {{bf16, f32, 0}, {BY_JIT BY_LOOP(bf16, f32) nullptr}},
        {{f16, f16, 0}, {REG_SR_DIRECT_COPY(f16, f16) BY_LOOP(f16, f16) nullptr}},
        {{f16, f32, 0}, {BY_LOOP(f16, f32) nullptr}},
    };
    const auto found = lists.find({from->data_type, to->data_type, 0});
    return found == lists.end() ? none : found->second.data();
}

}  // namespace cpu
}  // namespace impl
}  // namespace dnnl
