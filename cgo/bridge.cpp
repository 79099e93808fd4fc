//go:build acl && !noacl && linux

#include "bridge.h"

#include <omp.h>
#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_debug.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <memory>
#include <stdexcept>
#include <string>

#include "scheduler.h"
#include "team.h"

#if DNNL_CPU_THREADING_RUNTIME != DNNL_RUNTIME_OMP
#error "packmul: this oneDNN is not built on OpenMP. scripts/build-acl.sh builds one that is"
#endif

extern "C" int pmIsPreferred(char *implementation);

namespace {

struct failure : std::runtime_error {
    dnnl_status_t status;
    failure(const char *call, dnnl_status_t status)
        : std::runtime_error(std::string(call) + ": " + dnnl_status2str(status)), status(status) {}
};

#define CHECK(function, ...) \
    if (dnnl_status_t status = function(__VA_ARGS__); status != dnnl_success) throw failure(#function, status)

void set(pm_text *to, const std::string &text) { std::snprintf(to->text, sizeof to->text, "%s", text.c_str()); }

// guarded keeps every exception on this side of the bridge.
template <typename Body> int guarded(pm_text *error, Body body) noexcept {
    try {
        body();
        return 0;
    } catch (const failure &e) {
        set(error, e.what());
        return e.status == dnnl_unimplemented ? PM_UNIMPLEMENTED : PM_FAILED;
    } catch (const std::exception &e) {
        set(error, e.what());
    } catch (...) {
        set(error, "an unknown C++ exception");
    }
    return PM_FAILED;
}

// owned destroys a oneDNN object, which a create function writes through out().
template <typename T, dnnl_status_t (*destroy)(T *)> class owned {
    T *object = nullptr;

  public:
    owned() = default;
    owned(const owned &) = delete;
    ~owned() {
        if (object) destroy(object);
    }
    T **out() { return &object; }
    operator T *() const { return object; }
};
using descriptor = owned<dnnl_memory_desc, dnnl_memory_desc_destroy>;
using memory = owned<dnnl_memory, dnnl_memory_destroy>;
using plan = owned<dnnl_primitive_desc, dnnl_primitive_desc_destroy>;
using primitive = owned<dnnl_primitive, dnnl_primitive_destroy>;
using stream = owned<dnnl_stream, dnnl_stream_destroy>;

dnnl_engine_t engine;

const dnnl_data_type_t data_types[] = {dnnl_f32, dnnl_bf16, dnnl_f16};

struct matmul {
    int64_t m, n;
    primitive prim;
    stream queue;
    memory x, weights, y, scratch;
};

void start_with_bias(const matmul &mm, float *y, const float *bias, bool keep_y) {
    constexpr int64_t worth_a_team = 1 << 16;
#pragma omp parallel for if (mm.m > 1 && mm.m * mm.n >= worth_a_team)
    for (int64_t i = 0; i < mm.m; i++) {
        float *row = y + i * mm.n;
        if (!keep_y) {
            std::memcpy(row, bias, mm.n * sizeof *bias);
            continue;
        }
#pragma omp simd
        for (int64_t j = 0; j < mm.n; j++) row[j] += bias[j];
    }
}

void describe_weights(const_dnnl_memory_desc_t md, pm_matmul_info *info) {
    static_assert(DNNL_MAX_NDIMS <= sizeof info->block_sizes / sizeof(int64_t));
    auto list = [md](int64_t *to, dnnl_query_t query, int count) {
        const dnnl_dims_t *values;
        CHECK(dnnl_memory_desc_query, md, query, &values);
        std::copy_n(*values, count, to);
    };
    CHECK(dnnl_memory_desc_query, md, dnnl_query_inner_nblks_s32, &info->blocks);
    list(info->padded, dnnl_query_padded_dims, 2);
    list(info->strides, dnnl_query_strides, 2);
    list(info->block_sizes, dnnl_query_inner_blks, info->blocks);
    list(info->block_dimensions, dnnl_query_inner_idxs, info->blocks);
    info->weights_bytes = dnnl_memory_desc_get_size(md);
    CHECK(dnnl_memory_desc_get_blob, nullptr, &info->layout_bytes, md);
    if (info->layout_bytes > sizeof info->layout) throw std::length_error("a memory descriptor is too large");
    CHECK(dnnl_memory_desc_get_blob, reinterpret_cast<uint8_t *>(info->layout), &info->layout_bytes, md);
}

void read_layout(descriptor &md, const char *layout) {
    CHECK(dnnl_memory_desc_create_with_blob, md.out(), reinterpret_cast<const uint8_t *>(layout));
}

void make_descriptor(descriptor &md, int64_t rows, int64_t cols, dnnl_data_type_t type, dnnl_format_tag_t tag) {
    dnnl_dims_t dims = {rows, cols};
    CHECK(dnnl_memory_desc_create_with_tag, md.out(), 2, dims, type, tag);
}

const char *impl_name(const_dnnl_primitive_desc_t pd) {
    const char *name;
    CHECK(dnnl_primitive_desc_query, pd, dnnl_query_impl_info_str, 0, &name);
    return name;
}

// make_plan takes oneDNN's first implementation, or with only_preferred its first preferred one. It reports whether there is one.
bool make_plan(plan &pd, const pm_shape &shape, const char *layout, bool only_preferred) {
    descriptor x, weights, y;
    make_descriptor(x, shape.m, shape.k, data_types[shape.input], dnnl_ab);
    make_descriptor(y, shape.m, shape.n, dnnl_f32, dnnl_ab);
    if (layout) {
        read_layout(weights, layout);
    } else {
        make_descriptor(weights, shape.k, shape.n, data_types[shape.weights], dnnl_format_tag_any);
    }

    owned<dnnl_primitive_attr, dnnl_primitive_attr_destroy> attr;
    CHECK(dnnl_primitive_attr_create, attr.out());
    CHECK(dnnl_primitive_attr_set_scratchpad_mode, attr, dnnl_scratchpad_mode_user);
    CHECK(dnnl_primitive_attr_set_fpmath_mode, attr, dnnl_fpmath_mode_strict);
    if (shape.sum) {
        owned<dnnl_post_ops, dnnl_post_ops_destroy> post_ops;
        CHECK(dnnl_post_ops_create, post_ops.out());
        CHECK(dnnl_post_ops_append_sum, post_ops, 1.0f, 0, dnnl_data_type_undef);
        CHECK(dnnl_primitive_attr_set_post_ops, attr, post_ops);
    }
    CHECK(dnnl_matmul_primitive_desc_create, pd.out(), engine, x, weights, nullptr, y, attr);
    while (only_preferred && !pmIsPreferred(const_cast<char *>(impl_name(pd)))) {
        if (dnnl_primitive_desc_next_impl(pd) != dnnl_success) return false;
    }
    return true;
}

// lent points a memory object at Go memory, and takes it away again before the call returns.
struct lent {
    dnnl_memory_t object;
    lent(dnnl_memory_t object, void *data) : object(object) { CHECK(dnnl_memory_set_data_handle, object, data); }
    ~lent() { dnnl_memory_set_data_handle(object, nullptr); }
};

} // namespace

int pm_start(pm_text *onednn_version, pm_text *acl_version, pm_text *error) {
    return guarded(error, [&] {
        const dnnl_version_t *v = dnnl_version();
        set(onednn_version, std::to_string(v->major) + "." + std::to_string(v->minor) + "." + std::to_string(v->patch));
        set(acl_version, start_acl());
        // oneDNN's cache would give all pools one primitive for a shape, and ACL's runs under a lock.
        CHECK(dnnl_set_primitive_cache_capacity, 0);
        CHECK(dnnl_engine_create, &engine, dnnl_cpu, 0);
    });
}

int pm_matmul_create(pm_shape shape, const char *layout, pm_matmul_info *info, pm_text *error) {
    return guarded(error, [&] {
        omp_set_num_threads(shape.threads);
        plan preferred, first;
        bool is_preferred = shape.has_preferred && make_plan(preferred, shape, layout, true);
        if (!is_preferred) make_plan(first, shape, layout, false);
        const_dnnl_primitive_desc_t pd = is_preferred ? preferred : first;
        auto md = [pd](dnnl_query_t query) { return dnnl_primitive_desc_query_md(pd, query, 0); };

        auto mm = std::make_unique<matmul>();
        mm->m = shape.m;
        mm->n = shape.n;
        CHECK(dnnl_primitive_create, mm->prim.out(), pd);
        CHECK(dnnl_stream_create, mm->queue.out(), engine, dnnl_stream_default_flags);
        CHECK(dnnl_memory_create, mm->x.out(), md(dnnl_query_src_md), engine, DNNL_MEMORY_NONE);
        CHECK(dnnl_memory_create, mm->weights.out(), md(dnnl_query_weights_md), engine, DNNL_MEMORY_NONE);
        CHECK(dnnl_memory_create, mm->y.out(), md(dnnl_query_dst_md), engine, DNNL_MEMORY_NONE);
        CHECK(dnnl_memory_create, mm->scratch.out(), md(dnnl_query_scratchpad_md), engine, DNNL_MEMORY_NONE);
        set(&info->impl, impl_name(pd));
        describe_weights(md(dnnl_query_weights_md), info);
        info->scratch_bytes = dnnl_memory_desc_get_size(md(dnnl_query_scratchpad_md));
        info->handle = reinterpret_cast<uintptr_t>(mm.release());
    });
}

int pm_matmul_run(uintptr_t handle, pm_team team, const int64_t *pins, char *y, char *x, char *weights, char *scratch,
                  const float *bias, int keep_y, pm_text *error) {
    return guarded(error, [&] {
        matmul &mm = *reinterpret_cast<matmul *>(handle);
        form_team(team, pins);
        if (bias) start_with_bias(mm, reinterpret_cast<float *>(y), bias, keep_y);
        lent loans[] = {{mm.x, x}, {mm.weights, weights}, {mm.y, y}, {mm.scratch, scratch}};
        dnnl_exec_arg_t args[] = {
            {DNNL_ARG_SRC, mm.x}, {DNNL_ARG_WEIGHTS, mm.weights}, {DNNL_ARG_DST, mm.y}, {DNNL_ARG_SCRATCHPAD, mm.scratch}};
        CHECK(dnnl_primitive_execute, mm.prim, mm.queue, 4, args);
        CHECK(dnnl_stream_wait, mm.queue);
    });
}

void pm_matmul_destroy(uintptr_t handle) { delete reinterpret_cast<matmul *>(handle); }

int pm_plain_layout(int64_t n, int64_t k, int64_t n_stride, int64_t k_stride, int dtype, pm_matmul_info *info, pm_text *error) {
    return guarded(error, [&] {
        descriptor md;
        dnnl_dims_t dims = {k, n}, strides = {k_stride, n_stride};
        CHECK(dnnl_memory_desc_create_with_strides, md.out(), 2, dims, data_types[dtype], strides);
        describe_weights(md, info);
    });
}

int pm_reorder(pm_team team, const int64_t *pins, const char *dst_layout, char *dst, const char *src_layout, char *src,
               pm_text *error) {
    return guarded(error, [&] {
        form_team(team, pins);
        descriptor src_md, dst_md;
        read_layout(src_md, src_layout);
        read_layout(dst_md, dst_layout);
        plan pd;
        primitive prim;
        stream queue;
        memory from, to;
        CHECK(dnnl_reorder_primitive_desc_create, pd.out(), src_md, engine, dst_md, engine, nullptr);
        CHECK(dnnl_primitive_create, prim.out(), pd);
        CHECK(dnnl_stream_create, queue.out(), engine, dnnl_stream_default_flags);
        CHECK(dnnl_memory_create, from.out(), src_md, engine, src);
        CHECK(dnnl_memory_create, to.out(), dst_md, engine, dst);
        dnnl_exec_arg_t args[] = {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}};
        CHECK(dnnl_primitive_execute, prim, queue, 2, args);
        CHECK(dnnl_stream_wait, queue);
    });
}
