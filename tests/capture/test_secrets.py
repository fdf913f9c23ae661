"""Tokens, keys and passwords do not reach a log."""

import pytest

from support import python_jobs
from support.jobs import LOG, record
from support.logs import leaks
from support.python_jobs import needs_package
from support.tool import info

SECRET = "s3cr3tXYZ"


@pytest.mark.parametrize(
    "words, stored",
    [
        ([f"--hf_token={SECRET}"], "--hf_token=***"),
        (["--api-key", SECRET, "--lr", "3"], "--api-key *** --lr 3"),
        ([f"WANDB_API_KEY={SECRET}", "python"], "WANDB_API_KEY=*** python"),
        ([f"AWS_SECRET_ACCESS_KEY={SECRET}"], "AWS_SECRET_ACCESS_KEY=***"),
        ([f"postgres://user:{SECRET}@db/runs"], "postgres://user:***@db/runs"),
        ([f"https://host/data?token={SECRET}&part=2"], "token=***&part=2"),
        ([f"logger.password={SECRET}"], "logger.password=***"),
        (["-c", f"HF_TOKEN={SECRET} python train.py --epochs 3"], "HF_TOKEN=*** python train.py --epochs 3"),
        (["-H", f"Authorization: Bearer {SECRET}"], "Authorization: "),
        ([f'{{"apiKey": "{SECRET}", "n": 1}}'], '"n": 1'),
        ([f"hf_{SECRET * 4}"], "***"),
    ],
)
def test_a_secret_in_the_command_is_masked(words, stored):
    record("true", *words)
    assert stored in info()["meta.command"].replace("'", "") and leaks(LOG, [SECRET]) == []


def test_words_that_only_look_like_secrets_stay():
    words = ["--max_tokens=512", "--tokenizer", "gpt2", "--eos_token_id=2", "--num-key-value-heads", "8", "--keep=3"]
    record("true", *words, "https://host:8080/a@b")
    assert info()["meta.command"] == " ".join(["true", *words, "https://host:8080/a@b"])


@needs_package
def test_a_with_block_and_recorded_source_are_masked_too():
    source = f"""
        import sys, tracetool

        sys.orig_argv.append("--token={SECRET}")

        @tracetool.profile
        def work():
            api_key = "{SECRET}"
            return len(api_key)

        with tracetool.record():
            work()
    """
    python_jobs.unrecorded(source)
    assert leaks(LOG, [SECRET, "return len(api_key)", "--token=***"]) == ["return len(api_key)", "--token=***"]
