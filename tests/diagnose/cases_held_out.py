"""The runs that no rule is tuned on. Do not read this while working on the rules."""

from functools import partial

import cases
from case import Case, Plant

Own = partial(Plant, module="faults_held_out")

# fmt: off
CASES = [
    Case("lightning-unseen_01", "mlp", 512, 80, cases.SLOW_LINE,
         Own("step_end", "snapshot_settings", {"entries": 22000})),
    Case("trainer-unseen_02", "vit", 8, 60, cases.SLOW_LINE, Own("forward", "validate_inputs", {"count": 30000}),
         optimizer="fused_adam", clip=True),
    Case("plain-unseen_03", "cnn", 32, 70, cases.SLOW_LINE,
         Own("loss", "nearest_neighbour_accuracy", {"size": 560}, cause="other_ops"), optimizer="adam", eval_every=30),
    Case("trainer-unseen_04", "vit", 8, 60, cases.LOADER, Own("sample", "decode_record", {"numbers": 500000}),
         optimizer="fused_adam", workers=1),
    Case("lightning-unseen_05", "gru", 24, 70, cases.LOADER, Own("collate", "pack_with_pickle", {"repeats": 220}),
         clip=True, sanity_check=True, eval_every=40),
    Case("trainer-unseen_06", "llama", 1, 160, cases.UNFUSED, names=cases.ADAM, optimizer="adam"),
    Case("plain-unseen_07", "wide_mlp", 32, 50, cases.SAVING, names=cases.PLAIN_SAVE, optimizer="fused_adam",
         accumulate=2, save_every=3),
    Case("lightning-unseen_08", "encoder", 8, 75, cases.GARBAGE, Own("loss", "clear_caches", {"every": 15})),
    Case("plain-unseen_09", "encoder", 12, 110, cases.LEAK, Own("forward", "cache_embeddings", {"after": 45}),
         optimizer="fused_adam", eval_every=50),
    Case("plain-unseen_10", "cnn", 24, 200, cases.SLOWDOWN, Own("collate", "throttled_read", {"share": 0.1}), shift=130,
         eval_every=90),
    Case("trainer-unseen_11", "bert", 8, 60, cases.CONTENTION, Plant("step_end", "start_neighbour", named=False),
         optimizer="fused_adam"),
    Case("plain-unseen_12", "encoder", 8, 60, cases.STRAGGLER,
         Own("collate", "preprocess_on_one_rank", {"seconds": 0.02}, named=False), names=("rank0",), ranks=2),

    Case("plain-unseen_13", "cnn", 24, 50, accumulate=3, recompute=True, clip=True, eval_every=20, save_every=20),
    Case("plain-unseen_14", "encoder", 24, 35, optimizer="fused_adam", ranks=2, log_every=1),
    Case("trainer-unseen_15", "bert", 8, 35, optimizer="fused_adam", lora=True, accumulate=4, clip=True, eval_every=15,
         save_every=20, log_every=1),
    Case("trainer-unseen_16", "llama", 2, 30, optimizer="fused_adam", autocast=True, eval_every=30),
    Case("lightning-unseen_17", "cnn", 32, 50, optimizer="fused_adam", accumulate=2, workers=2, sanity_check=True,
         eval_every=22, save_every=22, log_every=1),
]
# fmt: on
