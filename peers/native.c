// OpenBLAS, or with -DGGML ggml, as a peer of packmul bench. docs/benchmarks.md gives the protocol.
// It is in C because a call from Python takes as long as the smallest products do.
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static long m, n, k, copies, next;
static float **weights, *x, *y;

static void require(bool holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "the native peer failed: %s\n", what);
    exit(1);
}

static float *floats(long count) {
    void *memory;
    require(posix_memalign(&memory, 64, count * sizeof(float)) == 0, "no memory");
    return memory;
}

static float *read_floats(const char *name, long count) {
    float *values = floats(count);
    FILE *file = fopen(name, "rb");
    require(file && (long)fread(values, sizeof *values, count, file) == count && fclose(file) == 0, name);
    return values;
}

#ifdef GGML

#include <ggml-cpu.h>
#include <ggml.h>

enum { ways = 1 };
static struct ggml_context *context;
static struct ggml_cgraph **graphs;
static struct ggml_cplan plan;

static struct ggml_tensor *view(struct ggml_tensor *tensor, float *data) {
    tensor->data = data;
    return tensor;
}

static void prepare(void) {
    static struct ggml_threadpool *pool;
    int threads = atoi(getenv("OMP_NUM_THREADS"));
    struct ggml_threadpool_params options = ggml_threadpool_params_default(threads);
    if (!pool) pool = ggml_threadpool_new(&options);
    ggml_free(context);
    context = ggml_init((struct ggml_init_params){.mem_size = copies << 16, .no_alloc = true});
    graphs = realloc(graphs, copies * sizeof *graphs);
    for (long i = 0; i < copies; i++) {
        struct ggml_tensor *w = view(ggml_new_tensor_2d(context, GGML_TYPE_F32, k, n), weights[i]);
        struct ggml_tensor *input = view(ggml_new_tensor_2d(context, GGML_TYPE_F32, k, m), x);
        graphs[i] = ggml_new_graph_custom(context, 8, false);
        ggml_build_forward_expand(graphs[i], view(ggml_mul_mat(context, w, input), y));
    }
    free(plan.work_data);
    plan = ggml_graph_plan(graphs[0], threads, pool);
    plan.work_data = malloc(plan.work_size + 1);
}

static void call(int way, long copy) { require(way == 0 && ggml_graph_compute(graphs[copy], &plan) == GGML_STATUS_SUCCESS, "ggml"); }

#else

#include <cblas.h>

#define ways (m == 1 ? 2 : 1)
static bool kn;

static void prepare(void) { kn = strcmp(getenv("PACKMUL_PEER_B"), "kn") == 0; }

static void call(int way, long copy) {
    long rows = kn ? k : n, cols = kn ? n : k;
    if (way == 0) {
        cblas_sgemm(CblasRowMajor, CblasNoTrans, kn ? CblasNoTrans : CblasTrans, m, n, k, 1, x, k, weights[copy], cols, 0, y, n);
    } else {
        cblas_sgemv(CblasRowMajor, kn ? CblasTrans : CblasNoTrans, rows, cols, 1, weights[copy], cols, x, 1, 0, y, 1);
    }
}

#endif

static double seconds(int way, long calls) {
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    while (calls-- > 0) call(way, next++ % copies);
    clock_gettime(CLOCK_MONOTONIC, &end);
    return (end.tv_sec - start.tv_sec) + (end.tv_nsec - start.tv_nsec) / 1e9;
}

static int fastest_way(void) {
    int best = 0;
    double shortest = seconds(0, 1);
    for (int round = 0; ways > 1 && round < 5 * ways; round++) {
        double took = seconds(round % ways, 1);
        if (took < shortest) best = round % ways, shortest = took;
    }
    return best;
}

int main(void) {
    require(chdir(getenv("PACKMUL_PEER_DIR")) == 0, "PACKMUL_PEER_DIR");
    char line[200];
    for (long calls, way = 0; fgets(line, sizeof line, stdin); fflush(stdout)) {
        double reply = 0;
        if (sscanf(line, "load %ld %ld %ld", &n, &k, &copies) == 3) {
            weights = malloc(copies * sizeof *weights);
            for (long i = 0; i < copies; i++) weights[i] = read_floats("w", n * k);
        } else if (sscanf(line, "prepare %ld", &m) == 1) {
            free(x), free(y);
            x = read_floats("x", m * k), y = floats(m * n);
            prepare();
            seconds(way = fastest_way(), 1);
            FILE *file = fopen("y", "wb");
            require(file && (long)fwrite(y, sizeof *y, m * n, file) == m * n && fclose(file) == 0, "y");
        } else {
            require(sscanf(line, "time %ld", &calls) == 1, line);
            reply = seconds(way, calls);
        }
        printf("%.9f\n", reply);
    }
}
