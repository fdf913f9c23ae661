#include "kernels.h"

#include <math.h>
#include <string.h>

static float *row(matrix m, size_t i)
{
    return m.at + i * m.columns;
}

/* From 0 up to 1. */
static float uniform(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005u + 1442695040888963407u;
    return (float)(*seed >> 40) / (1 << 24);
}

void draw_spirals(matrix points, int *labels, uint64_t *seed)
{
    for (size_t i = 0; i < points.rows; i++) {
        labels[i] = (int)(uniform(seed) * CLASSES);
        float radius = 0.2f + 1.8f * uniform(seed);
        float angle = 2 * (float)M_PI * (float)labels[i] / CLASSES + 3 * radius + 1.4f * uniform(seed);
        row(points, i)[0] = radius * cosf(angle);
        row(points, i)[1] = radius * sinf(angle);
    }
}

void randomize_weights(matrix weights, uint64_t *seed)
{
    for (size_t i = 0; i < weights.rows * weights.columns; i++)
        weights.at[i] = (2 * uniform(seed) - 1) * sqrtf(3.0f / (float)weights.rows);
}

static void add_scaled(float *to, const float *from, float scale, size_t count)
{
    for (size_t i = 0; i < count; i++)
        to[i] += scale * from[i];
}

void dense(matrix out, matrix in, matrix weights, bool relu)
{
    for (size_t i = 0; i < in.rows; i++) {
        float *result = memcpy(row(out, i), row(weights, in.columns), out.columns * sizeof(float));
        for (size_t k = 0; k < in.columns; k++)
            add_scaled(result, row(weights, k), row(in, i)[k], out.columns);
        for (size_t j = 0; relu && j < out.columns; j++)
            result[j] = fmaxf(result[j], 0);
    }
}

void dense_weights_gradient(matrix gradient, matrix in, matrix out_gradient)
{
    memset(gradient.at, 0, gradient.rows * gradient.columns * sizeof(float));
    for (size_t i = 0; i < in.rows; i++)
        for (size_t k = 0; k <= in.columns; k++)
            add_scaled(row(gradient, k), row(out_gradient, i), k < in.columns ? row(in, i)[k] : 1, gradient.columns);
}

void dense_input_gradient(matrix gradient, matrix in, matrix weights, matrix out_gradient)
{
    for (size_t i = 0; i < in.rows; i++)
        for (size_t k = 0; k < in.columns; k++) {
            float sum = 0;
            for (size_t j = 0; row(in, i)[k] > 0 && j < weights.columns; j++)
                sum += row(weights, k)[j] * row(out_gradient, i)[j];
            row(gradient, i)[k] = sum;
        }
}

static int best_class(const float *scores)
{
    int best = 0;
    for (int c = 1; c < CLASSES; c++)
        best = scores[c] > scores[best] ? c : best;
    return best;
}

double softmax_loss(matrix gradient, matrix scores, const int *labels)
{
    double loss = 0;
    for (size_t i = 0; i < scores.rows; i++) {
        float *score = row(scores, i), *odds = row(gradient, i), top = score[best_class(score)], sum = 0;
        for (int c = 0; c < CLASSES; c++)
            sum += odds[c] = expf(score[c] - top);
        for (int c = 0; c < CLASSES; c++)
            odds[c] = odds[c] / sum - (float)(c == labels[i]);
        loss += logf(sum) + top - score[labels[i]];
    }
    return loss;
}

size_t count_correct(matrix scores, const int *labels)
{
    size_t correct = 0;
    for (size_t i = 0; i < scores.rows; i++)
        correct += best_class(row(scores, i)) == labels[i];
    return correct;
}

void blend(matrix to, float keep, matrix from, float scale)
{
    for (size_t i = 0; i < to.rows * to.columns; i++)
        to.at[i] = keep * to.at[i] + scale * from.at[i];
}
