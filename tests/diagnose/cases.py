"""The runs that rules may be tuned on."""

from case import Case, Plant

SLOW_LINE = ("slow_line",)
LOADER = ("data_loader",)
UNFUSED = ("unfused_optimizer",)
SAVING = ("checkpoint_stall",)
GARBAGE = ("garbage_collection",)
LEAK = ("memory_leak",)
SLOWDOWN = ("slowdown",)
# A line that takes ever longer is both, and either finding leads to it.
DRIFT = ("slowdown", "slow_line")
CONTENTION = ("cpu_contention",)
STRAGGLER = ("straggler",)
RECOMPILATION = ("recompilation",)
EVALUATION = ("evaluation",)

ADAM = ("Adam", "AdamW", "adam", "_single_tensor_adam", "update_weights")
PLAIN_SAVE = ("save_checkpoint",)
TRAINER_SAVE = ("_save_checkpoint", "_save", "save_model", "save_pretrained", "_save_optimizer_and_scheduler")
LIGHTNING_SAVE = ("save_checkpoint", "_save_checkpoint", "_atomic_save")
PLAIN_EVAL = ("validate",)
TRAINER_EVAL = ("evaluate", "_evaluate", "evaluation_loop", "prediction_step")
LIGHTNING_EVAL = ("validation_step", "_evaluation_step")

# fmt: off
FAULTY = [
    Case("plain-json_logging", "mlp", 256, 110, SLOW_LINE, Plant("step_end", "write_metrics_file", {"records": 1200})),
    Case("plain-python_in_forward", "encoder", 8, 80, SLOW_LINE,
         Plant("forward", "build_mask_in_python", {"size": 500}), optimizer="fused_adam"),
    Case("trainer-dashboard", "llama", 8, 50, SLOW_LINE, Plant("step_end", "post_to_dashboard", {"seconds": 0.03}),
         optimizer="fused_adam", lora=True, clip=True),
    Case("lightning-edit_distance", "cnn", 32, 70, SLOW_LINE,
         Plant("loss", "score_with_edit_distance", {"letters": 260}), sanity_check=True, eval_every=30),
    Case("plain-singular_values", "mlp", 256, 100, SLOW_LINE,
         Plant("step_end", "log_singular_values", {"size": 384}, cause="other_ops"), clip=True),
    Case("trainer-quantiles", "bert", 8, 45, SLOW_LINE, Plant("step_end", "log_weight_quantiles", cause="other_ops"),
         optimizer="fused_adam", accumulate=2),

    Case("plain-slow_collate", "gru", 16, 80, LOADER, Plant("collate", "tokenize_again", {"repeats": 4})),
    Case("plain-slow_workers", "cnn", 16, 70, LOADER, Plant("sample", "augment_at_full_size", {"size": 320}),
         workers=1),
    Case("trainer-slow_collate", "bert", 8, 45, LOADER, Plant("collate", "tokenize_again", {"repeats": 7}),
         optimizer="fused_adam", accumulate=2, clip=True),
    Case("lightning-slow_storage", "cnn", 16, 70, LOADER, Plant("sample", "read_from_slow_storage", {"seconds": 0.005}),
         workers=2),

    Case("plain-unfused_adam", "wide_mlp", 16, 90, UNFUSED, names=ADAM, optimizer="adam"),
    Case("lightning-unfused_adam", "wide_mlp", 32, 80, UNFUSED, names=ADAM, optimizer="adam", eval_every=35),

    Case("plain-saving", "wide_mlp", 64, 60, SAVING, names=PLAIN_SAVE, optimizer="fused_adam", save_every=4,
         eval_every=20),
    Case("trainer-saving", "llama", 4, 70, SAVING, names=TRAINER_SAVE, optimizer="fused_adam", save_every=2),
    Case("lightning-saving", "wide_mlp", 64, 60, SAVING, names=LIGHTNING_SAVE, optimizer="fused_adam", save_every=5,
         eval_every=25),

    Case("plain-collects_itself", "cnn", 32, 80, GARBAGE, Plant("step_end", "free_memory", {"every": 8})),
    Case("plain-many_objects", "mlp", 256, 70, GARBAGE, Plant("step_end", "remember_transitions", {"count": 15000})),
    Case("trainer-collects_itself", "vit", 8, 60, GARBAGE, Plant("step_end", "free_memory", {"every": 12}),
         optimizer="fused_adam"),

    Case("plain-keeps_tensors", "cnn", 32, 120, LEAK, Plant("forward", "keep_features")),
    Case("trainer-keeps_tensors", "llama", 16, 60, LEAK, Plant("forward", "keep_features"), optimizer="fused_adam"),
    Case("lightning-keeps_graphs", "cnn", 32, 110, LEAK, Plant("forward", "add_up_activation_norms")),
    Case("plain-keeps_arrays", "mlp", 512, 140, LEAK, Plant("step_end", "keep_weight_history", named=False)),

    Case("plain-shift", "mlp", 384, 220, SLOWDOWN, Plant("step_end", "check_every_sample", {"share": 0.1}), shift=120),
    Case("trainer-shift_after_resume", "bert", 8, 160, SLOWDOWN,
         Plant("step_end", "check_every_sample", {"share": 0.1}), shift=95, optimizer="fused_adam", resume=20),
    Case("lightning-shift", "cnn", 24, 180, SLOWDOWN, Plant("step_end", "check_every_sample", {"share": 0.1}),
         shift=70, sanity_check=True, eval_every=80),
    Case("plain-drift", "encoder", 8, 130, DRIFT, Plant("step_end", "average_all_losses", {"per_step": 250})),
    Case("plain-longer_batches", "encoder", 8, 150, SLOWDOWN,
         Plant("collate", "lengthen_sequences", {"short": 40}, named=False), shift=85),
    Case("trainer-longer_batches", "llama", 8, 100, SLOWDOWN,
         Plant("collate", "lengthen_sequences", {"short": 32}, named=False), shift=45, optimizer="fused_adam"),

    Case("plain-neighbour", "cnn", 32, 70, CONTENTION, Plant("start", "start_neighbour", named=False)),
    Case("lightning-too_many_threads", "cnn", 16, 40, CONTENTION,
         Plant("start", "use_the_hosts_core_count", {"per_core": 4}, named=False)),
    Case("plain-straggler", "mlp", 256, 70, STRAGGLER,
         Plant("step_end", "wait_on_one_rank", {"seconds": 0.025}, named=False), names=("rank1",), ranks=2),
    Case("plain-recompilation", "encoder", 8, 70, RECOMPILATION,
         Plant("collate", "pad_to_longest", {"every": 10}, named=False), compiled=True),

    Case("plain-evaluation", "encoder", 8, 70, EVALUATION, names=PLAIN_EVAL, eval_every=8, eval_batches=30),
    Case("trainer-evaluation", "llama", 8, 45, EVALUATION, names=TRAINER_EVAL, optimizer="fused_adam", eval_every=10,
         eval_batches=30, save_every=25),
    Case("lightning-evaluation", "cnn", 32, 65, EVALUATION, names=LIGHTNING_EVAL, eval_every=10, eval_batches=25),
    Case("lightning-dashboard_after_resume", "encoder", 8, 80, SLOW_LINE,
         Plant("step_end", "post_to_dashboard", {"seconds": 0.03}), accumulate=2, resume=20, optimizer="fused_adam"),
]

HEALTHY = [
    Case("plain-healthy_mlp", "mlp", 512, 130, eval_every=50, save_every=60),
    Case("plain-healthy_cnn", "cnn", 32, 110, optimizer="adam", workers=1, eval_every=40, save_every=50),
    Case("plain-healthy_encoder", "encoder", 8, 65, optimizer="fused_adam", accumulate=2, clip=True, eval_every=25,
         save_every=40),
    Case("plain-healthy_gru", "gru", 32, 90, optimizer="fused_adam", clip=True, eval_every=40, log_every=1),
    Case("plain-healthy_recompute", "encoder", 16, 55, recompute=True, eval_every=25, save_every=25),
    Case("plain-healthy_autocast", "mlp", 160, 40, autocast=True, eval_every=30, save_every=30),
    Case("trainer-healthy_llama", "llama", 16, 55, optimizer="fused_adam", clip=True, eval_every=25, save_every=30),
    Case("trainer-healthy_lora", "llama", 8, 40, optimizer="fused_adam", lora=True, recompute=True, accumulate=2,
         eval_every=25, save_every=25),
    Case("trainer-healthy_bert", "bert", 16, 80, optimizer="fused_adam", clip=True, resume=10, eval_every=35,
         save_every=45),
    Case("trainer-healthy_vit", "vit", 16, 80, optimizer="fused_adam", workers=1, eval_every=80, save_every=45),
    Case("lightning-healthy_cnn", "cnn", 48, 80, optimizer="adam", sanity_check=True, eval_every=35, save_every=35),
    Case("lightning-healthy_encoder", "encoder", 12, 45, optimizer="fused_adam", accumulate=2, clip=True, eval_every=20,
         save_every=30),
    Case("lightning-healthy_mlp", "mlp", 1024, 80, workers=1, eval_every=35, save_every=50),
    Case("lightning-healthy_resumed", "gru", 48, 80, optimizer="fused_adam", resume=10, eval_every=35, save_every=45),
    Case("lightning-healthy_recompute", "encoder", 16, 50, recompute=True, sanity_check=True, eval_every=30),
]
# fmt: on

CASES = FAULTY + HEALTHY


def all_cases(held_out):
    if not held_out:
        return CASES
    import cases_held_out

    return CASES + cases_held_out.CASES
