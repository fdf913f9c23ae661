"""Small models of the usual families, and random data for each."""

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

CLASSES = 10
VOCABULARY = 500
SAMPLES = 256


class Classifier(nn.Module):
    def __init__(self, stem, blocks, head, run):
        super().__init__()
        self.stem = stem
        self.blocks = nn.ModuleList(blocks)
        self.head = head
        self.run = run

    def forward(self, x):
        x = self.stem(x)
        self.run.reach("forward", x)
        recomputes = self.run.case.recompute and self.training
        for block in self.blocks:
            x = checkpoint(block, x, use_reentrant=False) if recomputes else block(x)
        return self.head(x)


class MeanOverTokens(nn.Module):
    def forward(self, x):
        return x.mean(1)


class Recurrent(nn.GRU):
    def forward(self, x):
        return super().forward(x)[0]


def mlp(run, width=384):
    blocks = [nn.Sequential(nn.Linear(width, width), nn.LayerNorm(width), nn.ReLU()) for _ in range(3)]
    return Classifier(nn.Linear(128, width), blocks, nn.Linear(width, CLASSES), run)


def wide_mlp(run):
    return mlp(run, width=1024)


def cnn(run):
    blocks = [nn.Sequential(nn.Conv2d(32, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU()) for _ in range(3)]
    head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, CLASSES))
    return Classifier(nn.Conv2d(3, 32, 3, stride=2, padding=1), blocks, head, run)


def text_classifier(blocks, run):
    head = nn.Sequential(MeanOverTokens(), nn.Linear(128, CLASSES))
    return Classifier(nn.Embedding(VOCABULARY, 128), blocks, head, run)


def encoder(run):
    return text_classifier([nn.TransformerEncoderLayer(128, 4, 512, 0.0, batch_first=True) for _ in range(2)], run)


def gru(run):
    return text_classifier([Recurrent(128, 128, batch_first=True)], run)


def hugging_face(name):
    import transformers

    size = {"hidden_size": 128, "intermediate_size": 512, "num_hidden_layers": 2, "num_attention_heads": 4}
    no_dropout = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    if name == "llama":
        return transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=VOCABULARY, use_cache=False, **size))
    if name == "bert":
        config = transformers.BertConfig(vocab_size=VOCABULARY, num_labels=CLASSES, **size, **no_dropout)
        return transformers.BertForSequenceClassification(config)
    config = transformers.ViTConfig(image_size=32, patch_size=4, num_labels=CLASSES, **size, **no_dropout)
    return transformers.ViTForImageClassification(config)


BUILDERS = {"mlp": mlp, "wide_mlp": wide_mlp, "cnn": cnn, "encoder": encoder, "gru": gru}


class Samples(torch.utils.data.Dataset):
    def __init__(self, run, length):
        self.run = run
        self.length = length
        if run.case.model in ("mlp", "wide_mlp"):
            inputs = torch.randn(SAMPLES, 128)
        elif run.case.model in ("cnn", "vit"):
            inputs = torch.randn(SAMPLES, 3, 32, 32)
        else:
            inputs = torch.randint(VOCABULARY, (SAMPLES, 64))
        self.pairs = list(zip(inputs, torch.randint(CLASSES, (SAMPLES,)).tolist(), strict=True))

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        x, label = self.pairs[index % SAMPLES]
        return self.run.reach("sample", x), label

    def collate(self, pairs):
        x = torch.stack([x for x, _ in pairs])
        return self.run.reach("collate", x), torch.tensor([label for _, label in pairs])

    def loader(self, shuffle):
        case = self.run.case
        workers = case.workers if shuffle else 0
        return torch.utils.data.DataLoader(self, case.batch, shuffle, num_workers=workers, collate_fn=self.collate)
