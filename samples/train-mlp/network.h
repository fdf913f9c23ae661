/* A perceptron with two hidden layers, and the replicas that each run part of a batch through it. */
#ifndef NETWORK_H
#define NETWORK_H

#include "op.h"

enum { LAYERS = 3, HIDDEN = 64, MAX_ROWS = 256 };

typedef struct {
    pool memory;
    matrix weights[LAYERS], velocity[LAYERS];
    op update[LAYERS];
} network;

typedef struct {
    char name[16];
    pool memory;
    uint64_t seed;
    op load, forward[LAYERS], softmax, weights_gradient[LAYERS], input_gradient[LAYERS];
    tt_name forward_scope, backward_scope;
    double loss;             /* Summed over the last batch. */
    matrix gradient[LAYERS]; /* From replica_train, until network_update frees it. */
} replica;

void network_init(network *net);
void network_destroy(network *net);
/* One step of gradient descent with momentum. */
void network_update(network *net, replica *replicas, size_t count, float rate);

void replica_init(replica *r, const char *name, size_t max_rows, uint64_t seed);
void replica_destroy(replica *r);
/* Each of these draws `rows` new points. */
void replica_train(replica *r, const network *net, size_t rows);
size_t replica_count_correct(replica *r, const network *net, size_t rows);

#endif
