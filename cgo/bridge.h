// The C face of bridge.cpp. Each function returns 0, or else a status and a message in *error.
#ifndef PACKMUL_BRIDGE_H
#define PACKMUL_BRIDGE_H

#include <stddef.h>
#include <stdint.h>

#if !__has_include(<oneapi/dnnl/dnnl.h>)
#error "packmul: -tags acl needs oneDNN. Run scripts/build-acl.sh and source the env file that it names, or drop the tag"
#else
#include <oneapi/dnnl/dnnl_version.h>
#if DNNL_VERSION_MAJOR < 3 || (DNNL_VERSION_MAJOR == 3 && DNNL_VERSION_MINOR < 7)
#error "packmul: this oneDNN is too old; 3.7 or later is needed. scripts/build-acl.sh builds one"
#endif
#endif

#ifdef PACKMUL_ACL
#define PM_HAS_ACL 1
#else
#define PM_HAS_ACL 0
#endif

#ifdef __cplusplus
extern "C" {
#endif

enum { PM_FAILED = 1, PM_UNIMPLEMENTED = 2 };

typedef struct {
    char text[256];
} pm_text;

typedef struct {
    int64_t m, n, k;
    int input, weights; // tensor.DType
    int sum, threads;
    int has_preferred; // whether to look past oneDNN's first implementation
} pm_shape;

typedef struct {
    uintptr_t handle;
    pm_text impl;
    int blocks;
    int64_t padded[2], strides[2], block_sizes[12], block_dimensions[12];
    size_t weights_bytes, scratch_bytes, layout_bytes;
    char layout[2048];
} pm_matmul_info;

typedef struct {
    int threads;
    size_t pin_count;
} pm_team;

int pm_start(pm_text *onednn_version, pm_text *acl_version, pm_text *error);
int pm_matmul_create(pm_shape shape, const char *layout, pm_matmul_info *info, pm_text *error);
int pm_matmul_run(uintptr_t handle, pm_team team, const int64_t *pins, char *y, char *x, char *weights, char *scratch,
                  const float *bias, int keep_y, pm_text *error);
void pm_run_tasks(pm_team team, const int64_t *pins, uintptr_t body, int tasks, int workers);
void pm_matmul_destroy(uintptr_t handle);
int pm_plain_layout(int64_t n, int64_t k, int64_t n_stride, int64_t k_stride, int dtype, pm_matmul_info *info, pm_text *error);
int pm_reorder(pm_team team, const int64_t *pins, const char *dst_layout, char *dst, const char *src_layout, char *src,
               pm_text *error);

#ifdef __cplusplus
}
#endif
#endif
