"""What describes a run of the benchmark. It needs no PyTorch, so scoring does not."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Plant:
    """A function that the job calls at one `point`:

    | point    | when                                   | the value                      |
    | start    | before training                        | none                           |
    | sample   | in the dataset                         | a sample, which it may replace |
    | collate  | in the collate function                | a batch, which it may replace  |
    | forward  | in the model's forward pass            | the first layer's output       |
    | loss     | between the loss and the backward pass | the loss                       |
    | step_end | after the optimizer                    | none                           |
    """

    point: str
    function: str
    arguments: dict = field(default_factory=dict)
    module: str = "faults"
    # The cause that its time has, at the points `loss` and `step_end`.
    cause: str = "python"
    # Whether the finding must name it. Not so where it only sets the scene.
    named: bool = True


@dataclass(frozen=True)
class Case:
    # The framework, which is `plain`, `trainer` or `lightning`; a dash; and what sets the run apart.
    name: str
    model: str
    batch: int
    steps: int
    # The tips that are right as the first finding. A healthy run has none.
    tips: tuple = ()
    plant: Plant | None = None
    # Words of which the finding must have one, in place of a planted function: a library's functions, or a rank.
    names: tuple = ()
    # The first step of a lasting slowdown.
    shift: int | None = None
    # `sgd`, `adam` or `fused_adam`.
    optimizer: str = "sgd"
    accumulate: int = 1
    workers: int = 0
    ranks: int = 1
    clip: bool = False
    autocast: bool = False
    recompute: bool = False
    lora: bool = False
    compiled: bool = False
    sanity_check: bool = False
    # The step from which the run resumes; an earlier process trains up to it.
    resume: int = 0
    log_every: int = 10
    eval_every: int = 0
    eval_batches: int = 2
    save_every: int = 0

    @property
    def framework(self):
        return self.name.split("-")[0]
