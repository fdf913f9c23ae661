#include "network.h"

#include <stdio.h>
#include <string.h>

static const size_t widths[LAYERS + 1] = {FEATURES, HIDDEN, HIDDEN, CLASSES};

enum { WEIGHTS = (FEATURES + 1) * HIDDEN + (HIDDEN + 1) * HIDDEN + (HIDDEN + 1) * CLASSES };

static matrix new_weights(network *net, int layer)
{
    matrix m = {.rows = widths[layer] + 1, .columns = widths[layer + 1]};
    size_t bytes = m.rows * m.columns * sizeof(float);
    m.at = memset(pool_alloc(&net->memory, bytes), 0, bytes);
    return m;
}

void network_init(network *net)
{
    uint64_t seed = 1;
    pool_init(&net->memory, "weights", 4 * WEIGHTS * sizeof(float));
    for (int i = 0; i < LAYERS; i++) {
        net->weights[i] = new_weights(net, i);
        net->velocity[i] = new_weights(net, i);
        net->update[i] = op_define("optimizer", "update", i + 1, "Momentum");
        randomize_weights(net->weights[i], &seed);
    }
}

void network_destroy(network *net)
{
    for (int i = 0; i < LAYERS; i++) {
        pool_free(&net->memory, net->weights[i].at);
        pool_free(&net->memory, net->velocity[i].at);
    }
    pool_destroy(&net->memory);
}

void network_update(network *net, replica *replicas, size_t count, float rate)
{
    for (int i = 0; i < LAYERS; i++) {
        matrix sum = op_start(&net->update[i], &net->memory, widths[i] + 1, widths[i + 1]);
        memset(sum.at, 0, sum.rows * sum.columns * sizeof(float));
        for (size_t r = 0; r < count; r++) {
            blend(sum, 1, replicas[r].gradient[i], 1);
            pool_free(&replicas[r].memory, replicas[r].gradient[i].at);
        }
        blend(net->velocity[i], 0.9f, sum, 1);
        blend(net->weights[i], 1, net->velocity[i], -rate);
        op_finish(&net->update[i], &net->memory, sum.at);
    }
}

void replica_init(replica *r, const char *name, size_t max_rows, uint64_t seed)
{
    *r = (replica){
        .seed = seed,
        .load = op_define(name, "load", 0, "Spirals"),
        .softmax = op_define(name, "loss", LAYERS, "SoftmaxLoss"),
        .forward_scope = tt_define_name("forward"),
        .backward_scope = tt_define_name("backward"),
    };
    snprintf(r->name, sizeof r->name, "%s", name);
    for (int i = 0; i < LAYERS; i++) {
        r->forward[i] = op_define(name, "layer", i + 1, i + 1 < LAYERS ? "DenseRelu" : "Dense");
        r->weights_gradient[i] = op_define(name, "weights_grad", i + 1, "DenseWeightsGrad");
        r->input_gradient[i] = op_define(name, "input_grad", i + 1, "DenseInputGrad");
    }
    /* Twice what a step allocates, so a request fails only because of fragmentation. */
    pool_init(&r->memory, name, 2 * (max_rows * 5 * HIDDEN + WEIGHTS) * sizeof(float));
}

void replica_destroy(replica *r)
{
    pool_destroy(&r->memory);
}

/* Leaves the points in values[0], and each layer's output after them. */
static void forward(replica *r, const network *net, size_t rows, matrix *values, int *labels)
{
    values[0] = op_start(&r->load, &r->memory, rows, FEATURES);
    draw_spirals(values[0], labels, &r->seed);
    op_finish(&r->load, &r->memory, NULL);

    tt_span scope = tt_scope_begin(r->forward_scope);
    for (int i = 0; i < LAYERS; i++) {
        values[i + 1] = op_start(&r->forward[i], &r->memory, rows, widths[i + 1]);
        dense(values[i + 1], values[i], net->weights[i], i + 1 < LAYERS);
        op_finish(&r->forward[i], &r->memory, NULL);
    }
    tt_span_end(scope);
}

void replica_train(replica *r, const network *net, size_t rows)
{
    matrix values[LAYERS + 1];
    int labels[MAX_ROWS];
    forward(r, net, rows, values, labels);

    matrix above = op_start(&r->softmax, &r->memory, rows, CLASSES);
    r->loss = softmax_loss(above, values[LAYERS], labels);
    op_finish(&r->softmax, &r->memory, values[LAYERS].at);

    tt_span scope = tt_scope_begin(r->backward_scope);
    for (int i = LAYERS - 1; i >= 0; i--) {
        matrix below = {0};
        if (i > 0) {
            below = op_start(&r->input_gradient[i], &r->memory, rows, widths[i]);
            dense_input_gradient(below, values[i], net->weights[i], above);
            op_finish(&r->input_gradient[i], &r->memory, NULL);
        }
        r->gradient[i] = op_start(&r->weights_gradient[i], &r->memory, widths[i] + 1, widths[i + 1]);
        dense_weights_gradient(r->gradient[i], values[i], above);
        op_finish(&r->weights_gradient[i], &r->memory, values[i].at);
        pool_free(&r->memory, above.at);
        above = below;
    }
    tt_span_end(scope);
}

size_t replica_count_correct(replica *r, const network *net, size_t rows)
{
    matrix values[LAYERS + 1];
    int labels[MAX_ROWS];
    forward(r, net, rows, values, labels);
    size_t correct = count_correct(values[LAYERS], labels);
    for (int i = 0; i <= LAYERS; i++)
        pool_free(&r->memory, values[i].at);
    return correct;
}
