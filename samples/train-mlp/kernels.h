/* The arithmetic. Nothing here knows about capture. */
#ifndef KERNELS_H
#define KERNELS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { FEATURES = 2, CLASSES = 3 };

typedef struct {
    float *at;
    size_t rows, columns;
} matrix;

/* Draws points from three interleaved spirals, and labels each with its spiral. */
void draw_spirals(matrix points, int *labels, uint64_t *seed);

/* A layer's weights have a row for each input, and one more for the bias. */
void randomize_weights(matrix weights, uint64_t *seed);
void dense(matrix out, matrix in, matrix weights, bool relu);
void dense_weights_gradient(matrix gradient, matrix in, matrix out_gradient);
/* For an input that came out of a ReLU. */
void dense_input_gradient(matrix gradient, matrix in, matrix weights, matrix out_gradient);

/* Returns the cross entropy, summed over the rows. */
double softmax_loss(matrix gradient, matrix scores, const int *labels);
size_t count_correct(matrix scores, const int *labels);
/* to = keep * to + scale * from */
void blend(matrix to, float keep, matrix from, float scale);

#endif
