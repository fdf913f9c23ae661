#include "torch/flops.h"

#include <math.h>

static double product(const tt_arguments *a, size_t left)
{
    return tt_argument_rank(a, left) < 2 ? 0 : 2 * tt_argument_elements(a, left) * tt_argument_size(a, left + 1, -1);
}

/* Every weight meets every position of the output or, if transposed, of the input. */
static double convolve(const tt_arguments *a, size_t positions_of, size_t weight)
{
    double channels = tt_argument_size(a, positions_of, 1);
    return channels ? 2 * tt_argument_elements(a, positions_of) / channels * tt_argument_elements(a, weight) : 0;
}

static double convolution(const tt_arguments *a, size_t input)
{
    enum { WEIGHT = 1, STRIDE = 3, PADDING, DILATION, TRANSPOSED };
    double transposed = tt_argument_value(a, TRANSPOSED, 0), positions = tt_argument_size(a, input, 0);
    if (transposed)
        return transposed > 0 ? convolve(a, input, WEIGHT) : 0;
    for (size_t axis = 2; axis < tt_argument_rank(a, input); axis++) {
        double reach = tt_argument_value(a, DILATION, axis - 2) * (tt_argument_size(a, WEIGHT, (int)axis) - 1) + 1;
        double room = tt_argument_size(a, input, (int)axis) + 2 * tt_argument_value(a, PADDING, axis - 2) - reach;
        double stride = tt_argument_value(a, STRIDE, axis - 2);
        positions *= stride > 0 ? floor(room / stride) + 1 : 0;
    }
    return 2 * positions * tt_argument_elements(a, WEIGHT);
}

static double convolution_backward(const tt_arguments *a, size_t gradient)
{
    enum { INPUT = 1, WEIGHT, TRANSPOSED = 7, WANTED = 10 };
    double transposed = tt_argument_value(a, TRANSPOSED, 0);
    double passes = tt_argument_value(a, WANTED, 0) + tt_argument_value(a, WANTED, 1);
    return transposed < 0 ? 0 : passes * convolve(a, transposed ? INPUT : gradient, WEIGHT);
}

/* One product with the keys, and one with the values, for each score. */
static double scores(const tt_arguments *a, size_t query, double key_products, double value_products)
{
    double width = tt_argument_size(a, query, -1), value_width = tt_argument_size(a, query + 2, -1);
    double count = width ? tt_argument_elements(a, query) / width * tt_argument_size(a, query + 1, -2) : 0;
    return 2 * count * (key_products * width + value_products * value_width);
}

static double attention(const tt_arguments *a, size_t query)
{
    return scores(a, query, 1, 1);
}

/* It computes the scores again. */
static double attention_backward(const tt_arguments *a, size_t query)
{
    return scores(a, query, 3, 2);
}

double tt_flops(tt_str op, const tt_arguments *arguments)
{
    static const struct {
        const char *op;
        double (*count)(const tt_arguments *, size_t first);
        size_t first;
    } rules[] = {
        {"aten::mm", product, 0},
        {"aten::bmm", product, 0},
        {"aten::_scaled_mm", product, 0},
        {"aten::addmm", product, 1},
        {"aten::baddbmm", product, 1},
        {"aten::_addmm_activation", product, 1},
        {"aten::convolution", convolution, 0},
        {"aten::_convolution", convolution, 0},
        {"aten::convolution_backward", convolution_backward, 0},
        {"aten::_scaled_dot_product_flash_attention", attention, 0},
        {"aten::_scaled_dot_product_flash_attention_for_cpu", attention, 0},
        {"aten::_scaled_dot_product_efficient_attention", attention, 0},
        {"aten::_scaled_dot_product_cudnn_attention", attention, 0},
        {"aten::_scaled_dot_product_flash_attention_backward", attention_backward, 1},
        {"aten::_scaled_dot_product_flash_attention_for_cpu_backward", attention_backward, 1},
        {"aten::_scaled_dot_product_efficient_attention_backward", attention_backward, 1},
        {"aten::_scaled_dot_product_cudnn_attention_backward", attention_backward, 1},
    };
    for (size_t i = 0; i < TT_COUNT(rules); i++)
        if (tt_str_equal(op, tt_cstr(rules[i].op))) {
            double flops = rules[i].count(arguments, rules[i].first);
            return flops > 0 && flops < 0x1p62 ? flops : 0;
        }
    return 0;
}
