/* 3x3 convolution by Winograd's F(4x4, 3x3) (Lavin and Gray, 2016), forward and backward.
 *
 * A 6x6 tile of the input gives a 4x4 tile of the output with 36 multiplications for each pair of channels, where
 * the direct form takes 144. In torch's own operators the transforms cost as much as that saves.
 *
 * Maps and weights are channels-last float32. Channels come in multiples of 64, and are the vectorised axis.
 * Every result is summed by one thread in a fixed order, so none depends on the number of threads.
 */

#include <omp.h>
#include <stdlib.h>
#include <string.h>
#ifdef __SSE__
#include <xmmintrin.h>
#endif

#if defined(__AVX512F__)
enum { LANES = 16, BLOCK_VECTORS = 4 };
#elif defined(__AVX__)
enum { LANES = 8, BLOCK_VECTORS = 2 };
#else
enum { LANES = 4, BLOCK_VECTORS = 2 };
#endif
enum { BLOCK_ROWS = 6, BLOCK_COLUMNS = BLOCK_VECTORS * LANES, PANEL_DEPTH = 128 }; /* registers; the first cache */
enum { FILTER_DEPTH = 64 }; /* so that 36 panels of fresh filters fit in the second cache */
enum { FEW_TILES = 128 };   /* up to which reading the filters from memory would take longer than using them */
enum { AHEAD = 32 };        /* floats to prefetch by, as the processor cannot follow 36 streams itself */

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
#define AT(pointer) (*(Vector *)(pointer))

typedef float Vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int Indices __attribute__((vector_size(4 * LANES)));

typedef struct {
    long batch, height, width, in, out; /* of the input; then the channels */
    long reflect;                       /* whether the border of one pixel is a mirror image, or zeros */
    long threads;
} Layer;

/* 36 matrices, one for each position in a transformed tile. */
typedef struct {
    float *data;
    long columns, stride;
} Planes;

/* ---- The transforms, for the points 0, +-5/8, +-3/2 and infinity, which lose fewer digits than 0, +-1 and +-2 */

#define P 0.625f
#define Q 1.5f
#define SCALE_P (1 / (2 * P * P * (P * P - Q * Q)))
#define SCALE_Q (1 / (2 * Q * Q * (Q * Q - P * P)))

static const float INPUT[6][6] = {
    {P * P * Q * Q, 0, -(P * P + Q * Q), 0, 1, 0},
    {0, -P * Q * Q, -Q * Q, P, 1, 0},
    {0, P * Q * Q, -Q * Q, -P, 1, 0},
    {0, -Q * P * P, -P * P, Q, 1, 0},
    {0, Q * P * P, -P * P, -Q, 1, 0},
    {0, P * P * Q * Q, 0, -(P * P + Q * Q), 0, 1},
};
static const float FILTER[6][6] = {
    {1 / (P * P * Q * Q), 0, 0},
    {SCALE_P, SCALE_P * P, SCALE_P * P * P},
    {SCALE_P, -SCALE_P * P, SCALE_P * P * P},
    {SCALE_Q, SCALE_Q * Q, SCALE_Q * Q * Q},
    {SCALE_Q, -SCALE_Q * Q, SCALE_Q * Q * Q},
    {0, 0, 1},
};
static const float OUTPUT[6][6] = {
    {1, 0, 0, 0},
    {1, P, P * P, P * P * P},
    {1, -P, P * P, -P * P * P},
    {1, Q, Q * Q, Q * Q * Q},
    {1, -Q, Q * Q, -Q * Q * Q},
    {0, 0, 0, 1},
};

/* result = (M tile)' for a tile of `before` rows. M has `after` rows, and is `matrix` or with `back` its transpose. */
INLINE void half_transform(Vector result[6][6], Vector tile[6][6], int columns, const float matrix[6][6], int back,
                           int before, int after) {
    UNROLLED for (int j = 0; j < columns; j++)
        UNROLLED for (int i = 0; i < after; i++) {
            result[j][i] = -(Vector){0}; /* unlike +0, the compiler may drop it */
            UNROLLED for (int k = 0; k < before; k++) {
                float factor = back ? matrix[k][i] : matrix[i][k];
                if (factor != 0) result[j][i] += factor * tile[k][j];
            }
        }
}

/* tile = M tile M' */
INLINE void transform(Vector tile[6][6], const float matrix[6][6], int back, int before, int after) {
    Vector half[6][6];
    half_transform(half, tile, before, matrix, back, before, after);
    half_transform(tile, half, after, matrix, back, before, after);
}

INLINE void store_tile(Planes planes, long row, long column, Vector tile[6][6]) {
    float *pointer = planes.data + row * planes.columns + column;
    UNROLLED for (int i = 0; i < 6; i++)
        UNROLLED for (int j = 0; j < 6; j++, pointer += planes.stride) {
            AT(pointer) = tile[i][j];
            __builtin_prefetch(pointer + AHEAD, 1);
        }
}

INLINE void load_tile(Planes planes, long row, long column, Vector tile[6][6]) {
    const float *pointer = planes.data + row * planes.columns + column;
    UNROLLED for (int i = 0; i < 6; i++)
        UNROLLED for (int j = 0; j < 6; j++, pointer += planes.stride) {
            tile[i][j] = AT(pointer);
            __builtin_prefetch(pointer + AHEAD);
        }
}

/* ---- Between maps and planes. A strip is a row of tiles, and strips are counted through all the pictures. */

static long min(long a, long b) { return a < b ? a : b; }

static long tiles_along(long side) { return (side + 3) / 4; }

static long source_index(long index, long side, long reflect) {
    if (reflect && (index == -1 || index == side)) return index < 0 ? 1 : side - 2;
    return index < side ? index : -1;
}

/* Where each pixel of a tile starts in its map, or -1 outside. An input's tile has a `border`; an output's none. */
static void locate(const Layer *layer, long strip, long column, int border, long channels, long pixels[6][6]) {
    long strips = tiles_along(layer->height), reflect = border && layer->reflect;
    for (int i = 0; i < 4 + 2 * border; i++)
        for (int j = 0; j < 4 + 2 * border; j++) {
            long y = source_index(strip % strips * 4 + i - border, layer->height, reflect);
            long x = source_index(column * 4 + j - border, layer->width, reflect);
            pixels[i][j] = y < 0 || x < 0 ? -1 : ((strip / strips * layer->height + y) * layer->width + x) * channels;
        }
}

INLINE void to_planes(const Layer *layer, const float *map, int is_input, long first, long last, Planes planes) {
    long across = tiles_along(layer->width), pixels[6][6];
    int side = is_input ? 6 : 4;
#pragma omp for
    for (long row = 0; row < (last - first) * across; row++) {
        locate(layer, first + row / across, row % across, is_input, planes.columns, pixels);
        for (long c = 0; c < planes.columns; c += LANES) {
            Vector tile[6][6];
            UNROLLED for (int i = 0; i < side; i++)
                UNROLLED for (int j = 0; j < side; j++) {
                    tile[i][j] = pixels[i][j] < 0 ? (Vector){0} : AT(map + pixels[i][j] + c);
                    if (j >= side - 4) __builtin_prefetch(map + pixels[i][j] + c + 4 * planes.columns, 0, 2);
                }
            transform(tile, is_input ? INPUT : OUTPUT, 0, side, 6);
            store_tile(planes, row, c, tile);
        }
    }
}

static void to_output(const Layer *layer, Planes planes, long first, long last, const float *bias, float *map) {
    long across = tiles_along(layer->width), pixels[6][6];
#pragma omp for
    for (long row = 0; row < (last - first) * across; row++) {
        locate(layer, first + row / across, row % across, 0, planes.columns, pixels);
        for (long c = 0; c < planes.columns; c += LANES) {
            Vector tile[6][6], offset = bias ? AT(bias + c) : (Vector){0};
            load_tile(planes, row, c, tile);
            transform(tile, OUTPUT, 1, 6, 4);
            UNROLLED for (int i = 0; i < 4; i++)
                UNROLLED for (int j = 0; j < 4; j++)
                    if (pixels[i][j] >= 0) {
                        AT(map + pixels[i][j] + c) = tile[i][j] + offset;
                        __builtin_prefetch(map + pixels[i][j] + c + 4 * planes.columns, 1);
                    }
        }
    }
}

/* Neighbouring strips overlap, so the even ones are added first, and then the odd. */
static void add_to_input(const Layer *layer, Planes planes, long first, long last, float *map) {
    long across = tiles_along(layer->width), pixels[6][6];
    for (long start = first; start < first + 2; start++)
#pragma omp for collapse(2)
        for (long group = 0; group < planes.columns; group += 64)
            for (long strip = start; strip < last; strip += 2)
                for (long column = 0; column < across; column++) {
                    locate(layer, strip, column, 1, planes.columns, pixels);
                    for (long c = group; c < group + 64; c += LANES) {
                        Vector tile[6][6];
                        load_tile(planes, (strip - first) * across + column, c, tile);
                        transform(tile, INPUT, 1, 6, 6);
                        UNROLLED for (int i = 0; i < 6; i++)
                            UNROLLED for (int j = 0; j < 6; j++)
                                if (pixels[i][j] >= 0) AT(map + pixels[i][j] + c) += tile[i][j];
                    }
                }
}

/* ---- Between weights and planes */

INLINE Vector shuffle(Vector a, Vector b, Indices indices) {
#ifdef __clang__ /* which has no such builtin, and finds the instructions itself */
    Vector result = {0};
    UNROLLED for (int i = 0; i < LANES; i++) result[i] = (indices[i] < LANES ? a : b)[indices[i] % LANES];
    return result;
#else
    return __builtin_shuffle(a, b, indices);
#endif
}

/* Blocks on either side of the diagonal change places, from the smallest to the largest. */
INLINE void transpose(Vector square[LANES]) {
    UNROLLED for (int level = 0; level < __builtin_ctz(LANES); level++)
        UNROLLED for (int i = 0; i < LANES; i++) {
            int side = 1 << level;
            if (i & side) continue;
            Indices left = {0};
            UNROLLED for (int lane = 0; lane < LANES; lane++) left[lane] = lane & side ? LANES + lane - side : lane;
            Vector upper = square[i], lower = square[i + side];
            square[i] = shuffle(upper, lower, left), square[i + side] = shuffle(upper, lower, left + side);
        }
}

/* FILTER_DEPTH by BLOCK_COLUMNS of the filters, which are (in, out) going forward, and (out, in) going back. */
static void to_panels(const Layer *layer, const float *weight, int forward, long top, long column, Planes panels) {
    for (long c = 0; c < BLOCK_COLUMNS; c += LANES)
        for (long row = 0; row < FILTER_DEPTH; row += LANES) {
            long out = forward ? column + c : top + row, in = forward ? top + row : column + c;
            Vector taps[9][LANES];
            for (int tap = 0; tap < 9; tap++) {
                const float *corner = weight + (out * 9 + tap) * layer->in + in;
                Vector square[LANES];
                UNROLLED for (int i = 0; i < LANES; i++) square[i] = AT(corner + i * 9 * layer->in);
                if (forward) transpose(square);
                UNROLLED for (int i = 0; i < LANES; i++) taps[tap][i] = square[i];
            }
            for (int i = 0; i < LANES; i++) {
                Vector tile[6][6];
                UNROLLED for (int tap = 0; tap < 9; tap++) tile[tap / 3][tap % 3] = taps[tap][i];
                transform(tile, FILTER, 0, 3, 6);
                store_tile(panels, row + i, c, tile);
            }
        }
}

/* All the filters, as one column of panels below another. */
static void to_filters(const Layer *layer, const float *weight, int forward, Planes filters) {
    long depth = forward ? layer->in : layer->out, columns = forward ? layer->out : layer->in;
#pragma omp for collapse(2)
    for (long column = 0; column < columns; column += BLOCK_COLUMNS)
        for (long top = 0; top < depth; top += FILTER_DEPTH) {
            Planes panels = {filters.data + column * depth + top * BLOCK_COLUMNS, BLOCK_COLUMNS, filters.stride};
            to_panels(layer, weight, forward, top, column, panels);
        }
}

/* From planes of (out, in) to a channels-last weight. */
static void to_weight(const Layer *layer, Planes planes, float *weight) {
#pragma omp for
    for (long row = 0; row < layer->out; row++)
        for (long c = 0; c < layer->in; c += LANES) {
            Vector tile[6][6];
            load_tile(planes, row, c, tile);
            transform(tile, FILTER, 1, 6, 3);
            UNROLLED for (int i = 0; i < 3; i++)
                UNROLLED for (int j = 0; j < 3; j++) AT(weight + ((row * 3 + i) * 3 + j) * layer->in + c) = tile[i][j];
        }
}

/* ---- The products. torch's own are MKL's, which runs at half speed on AMD's processors. */

/* A block of the result, of up to BLOCK_ROWS rows, is summed in registers. */
INLINE void multiply_block(const float *a, long down, long along, const Vector *panel, long depth, float *result,
                           long columns, long rows, int add) {
    Vector sums[BLOCK_ROWS][BLOCK_VECTORS] = {0};
    const float *row_start[BLOCK_ROWS];
    UNROLLED for (int i = 0; i < BLOCK_ROWS; i++) {
        row_start[i] = a + (i < rows ? i : 0) * down;
        UNROLLED for (int j = 0; j < BLOCK_VECTORS; j++) __builtin_prefetch(result + i * columns + j * LANES, 1);
    }
    for (long k = 0; k < depth; k++)
        UNROLLED for (int i = 0; i < BLOCK_ROWS; i++)
            UNROLLED for (int j = 0; j < BLOCK_VECTORS; j++)
                sums[i][j] += row_start[i][k * along] * panel[k * BLOCK_VECTORS + j];
    UNROLLED for (int i = 0; i < BLOCK_ROWS; i++)
        UNROLLED for (int j = 0; j < BLOCK_VECTORS; j++)
            if (i < rows) {
                float *pointer = result + i * columns + j * LANES;
                if (add) sums[i][j] += AT(pointer);
                AT(pointer) = sums[i][j];
            }
}

/* In one plane, the term of BLOCK_COLUMNS of the result that comes from `depth` of a's columns, from `top` on. */
INLINE void multiply_panel(Planes a, int plane, long rows, long top, const float *panel, long depth, Planes result,
                           long column) {
    for (long row = 0; row < rows; row += BLOCK_ROWS) {
        const float *first = a.data + plane * a.stride + top, *block = first + row * a.columns;
        /* The rows are too short for the processor to see them coming. */
        const float *next = row + BLOCK_ROWS < rows ? block + BLOCK_ROWS * a.columns : first + a.stride;
        for (long k = 0; k < depth; k += 16)
            UNROLLED for (int i = 0; i < BLOCK_ROWS; i++) __builtin_prefetch(next + i * a.columns + k);
        multiply_block(block, a.columns, 1, (const Vector *)panel, depth,
                       result.data + plane * result.stride + row * result.columns + column, result.columns,
                       rows - row, top > 0);
    }
}

/* result = a filters */
static void multiply_by_filters(Planes a, long rows, Planes filters, Planes result) {
#pragma omp for collapse(2) schedule(guided)
    for (int plane = 0; plane < 36; plane++)
        for (long column = 0; column < result.columns; column += BLOCK_COLUMNS)
            for (long top = 0; top < a.columns; top += PANEL_DEPTH) {
                const float *panel = filters.data + plane * filters.stride + column * a.columns + top * BLOCK_COLUMNS;
                multiply_panel(a, plane, rows, top, panel, min(a.columns - top, PANEL_DEPTH), result, column);
            }
}

/* The same from the weights, whose transforms never leave the cache. Each thread has its own rows of `scratch`. */
static void multiply_by_weights(const Layer *layer, Planes a, long rows, const float *weight, int forward,
                                Planes scratch, Planes result) {
    Planes panels = {scratch.data + omp_get_thread_num() * FILTER_DEPTH * BLOCK_COLUMNS, BLOCK_COLUMNS, scratch.stride};
#pragma omp for schedule(guided)
    for (long column = 0; column < result.columns; column += BLOCK_COLUMNS)
        for (long top = 0; top < a.columns; top += FILTER_DEPTH) {
            to_panels(layer, weight, forward, top, column, panels);
            for (int plane = 0; plane < 36; plane++)
                multiply_panel(a, plane, rows, top, panels.data + plane * panels.stride, FILTER_DEPTH, result, column);
        }
}

/* result becomes, or with `add` gains, a' b. */
static void multiply_transposed(Planes a, Planes b, long depth, Planes result, int add) {
    Vector panel[PANEL_DEPTH * BLOCK_VECTORS] __attribute__((aligned(64)));
#pragma omp for collapse(2) schedule(guided)
    for (int plane = 0; plane < 36; plane++)
        for (long column = 0; column < b.columns; column += BLOCK_COLUMNS)
            for (long top = 0; top < depth; top += PANEL_DEPTH) {
                long part = min(depth - top, PANEL_DEPTH);
                for (long k = 0; k < part; k++)
                    memcpy(panel + k * BLOCK_VECTORS, b.data + plane * b.stride + (top + k) * b.columns + column,
                           BLOCK_COLUMNS * sizeof(float));
                for (long row = 0; row < a.columns; row += BLOCK_ROWS)
                    multiply_block(a.data + plane * a.stride + top * a.columns + row, 1, a.columns, panel, part,
                                   result.data + plane * result.stride + row * b.columns + column, b.columns,
                                   a.columns - row, add || top);
            }
}

/* ---- The two passes. They return whether there was the memory for them. */

/* Aligning a tensor leaves splinters at its ends, which glibc keeps in a cache of seven for each size. There they stop
 * its hole from merging, and so from taking another tensor of that size: the heap would grow step after step. The
 * cache cannot be turned off in a running process, but other blocks can take their places in it. */
static void merge_holes(void) {
#ifdef __GLIBC__
    enum { CACHED = 7, LARGEST_SPLINTER = 136 };
    for (size_t size = 24; size <= LARGEST_SPLINTER; size += 16) {
        void *volatile blocks[2 * CACHED];
        for (int i = 0; i < 2 * CACHED; i++) blocks[i] = malloc(size);
        for (int i = 2 * CACHED; i--;) free(blocks[i]);
    }
#endif
}

/* A saturated softmax fills gradients with numbers below 1e-38, over which Intel's processors take many times as long.
 * So a pass reads and writes them as zero. The mode belongs to the thread, which is torch's too, and is put back. */
#ifdef __SSE__
enum { DENORMALS_AS_ZERO = 0x8040 };
static unsigned get_mode(void) { return _mm_getcsr(); }
static void set_mode(unsigned mode) { _mm_setcsr(mode); }
#else
enum { DENORMALS_AS_ZERO };
static unsigned get_mode(void) { return 0; }
static void set_mode(unsigned mode) { (void)mode; }
#endif

static Planes allocate(long rows, long columns) {
    long stride = rows * columns + 80; /* at a power of two apart, all 36 would compete for one set of the cache */
    return (Planes){aligned_alloc(64, 36 * stride * sizeof(float)), columns, stride};
}

/* Enough tiles to repay the reading of the filters, and few enough to stay in the cache. */
static long strips_per_round(const Layer *layer) {
    long strips = layer->batch * tiles_along(layer->height), tiles = strips * tiles_along(layer->width);
    long wanted = layer->in + layer->out < 256 ? 128 : (layer->in + layer->out) / 2;
    long parts = (tiles + wanted - 1) / wanted;
    return (strips + parts - 1) / parts;
}

static int has_few_tiles(const Layer *layer) {
    return layer->batch * tiles_along(layer->height) * tiles_along(layer->width) <= FEW_TILES;
}

static Planes allocate_filters(const Layer *layer) {
    return allocate(has_few_tiles(layer) ? layer->threads * FILTER_DEPTH : layer->in * layer->out / BLOCK_COLUMNS,
                    BLOCK_COLUMNS);
}

/* result = a filters, for the round that starts at the strip `first`. */
static void apply(const Layer *layer, const float *weight, int forward, Planes filters, long first, Planes a, long rows,
                  Planes result) {
    if (has_few_tiles(layer)) {
        multiply_by_weights(layer, a, rows, weight, forward, filters, result);
        return;
    }
    if (first == 0) to_filters(layer, weight, forward, filters);
    multiply_by_filters(a, rows, filters, result);
}

int forward(const Layer *layer, const float *x, const float *weight, const float *bias, float *y) {
    long across = tiles_along(layer->width), strips = layer->batch * tiles_along(layer->height);
    long step = strips_per_round(layer);
    merge_holes();
    Planes filters = allocate_filters(layer);
    Planes inputs = allocate(step * across, layer->in), outputs = allocate(step * across, layer->out);
    int has_memory = filters.data && inputs.data && outputs.data;
    if (has_memory)
#pragma omp parallel num_threads(layer->threads)
    {
        unsigned mode = get_mode();
        set_mode(mode | DENORMALS_AS_ZERO);
        for (long first = 0; first < strips; first += step) {
            long last = min(first + step, strips);
            to_planes(layer, x, 1, first, last, inputs);
            apply(layer, weight, 1, filters, first, inputs, (last - first) * across, outputs);
            to_output(layer, outputs, first, last, bias, y);
        }
        set_mode(mode);
    }
    free(filters.data), free(inputs.data), free(outputs.data);
    merge_holes();
    return has_memory;
}

/* Either gradient may be NULL, and `grad_input` must hold zeros. */
int backward(const Layer *layer, const float *x, const float *weight, const float *grad_output, float *grad_input,
             float *grad_weight) {
    long across = tiles_along(layer->width), strips = layer->batch * tiles_along(layer->height);
    long step = strips_per_round(layer);
    merge_holes();
    Planes grad_filters = allocate(grad_weight ? layer->out : 0, layer->in);
    /* In a single round, the filters are done with before their gradient is begun. */
    int shares = grad_weight && step == strips && !has_few_tiles(layer);
    Planes filters = shares ? grad_filters : allocate_filters(layer);
    Planes inputs = allocate(step * across, layer->in), outputs = allocate(step * across, layer->out);
    int has_memory = filters.data && grad_filters.data && inputs.data && outputs.data;
    if (has_memory)
#pragma omp parallel num_threads(layer->threads)
    {
        unsigned mode = get_mode();
        set_mode(mode | DENORMALS_AS_ZERO);
        for (long first = 0; first < strips; first += step) {
            long last = min(first + step, strips), tiles = (last - first) * across;
            to_planes(layer, grad_output, 0, first, last, outputs);
            if (grad_input) {
                apply(layer, weight, 0, filters, first, outputs, tiles, inputs);
                add_to_input(layer, inputs, first, last, grad_input);
            }
            if (grad_weight) {
                to_planes(layer, x, 1, first, last, inputs);
                multiply_transposed(outputs, inputs, tiles, grad_filters, first > 0);
            }
        }
        if (grad_weight) to_weight(layer, grad_filters, grad_weight);
        set_mode(mode);
    }
    if (!shares) free(filters.data);
    free(grad_filters.data), free(inputs.data), free(outputs.data);
    merge_holes();
    return has_memory;
}
