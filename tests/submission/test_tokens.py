"""Lines that seem to hold a secret are found, and ordinary output is left alone. No token here is real."""

import tracemalloc
from pathlib import Path

import pytest

from mlptools.records.reader import BLOCK_BYTES
from mlptools.submission.pack.tokens import Sighting, find_secrets

RANDOM = "aB3dE5gH7jK9mN1pQ2sT4vW6yZ8cF0iLxRuO" * 2
HEX = "0123456789abcdef" * 3


def found(text):
    Path("run.log").write_text(text)
    return find_secrets("run.log")


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        (f"+ export HF_TOKEN=hf_{RANDOM[:34]}", "a Hugging Face token"),
        (f"git clone https://ghp_{RANDOM[:36]}@example.org/a.git", "a GitHub token"),
        (f"AWS_ACCESS_KEY_ID=AKIA{RANDOM[:16].upper()}", "an AWS access key"),
        (f"AWS_SECRET_ACCESS_KEY={RANDOM[:20]}/{RANDOM[:19]}", "an API key"),
        (f"0: NGC=nvapi-{RANDOM}", "an NVIDIA API key"),
        (f'declare -x WANDB_API_KEY="{HEX[:40]}"', "an API key"),
        (f"+ wandb login {HEX[:40]}", "an API key"),
        (f"{{'hub_token': '{RANDOM[:24]}'}}", "an access token"),
        (f"+ fetch --token {RANDOM[:24]} data", "an access token"),
        (f"Authorization: Bearer {RANDOM[:24]}", "an access token"),
        (f"SLURM_JWT=eyJ{RANDOM[:30]}.eyJ{RANDOM}.{RANDOM}", "a JSON web token"),
        ("DB_PASSWORD=hunter2hunter2", "a password"),
        (f"index https://me:{RANDOM[:12]}@example.org/simple", "a password in a URL"),
        ("-----BEGIN OPENSSH " + "PRIVATE KEY-----", "a private key"),
    ],
)
def test_secrets(line, kind):
    assert found(f"first\n{line}\nthird\r\n{line}") == [Sighting(kind, 2, 2)]


@pytest.mark.parametrize(
    "line",
    [
        "HF_TOKEN=",
        "HF_TOKEN=${HF_TOKEN} API_KEY=<your key> PASSWORD=******** SECRET=REDACTED",
        "HF_TOKEN=hf_" + "x" * 34,
        "TOKENIZERS_PARALLELISM=false tokens=123456789012345678901234 eos_token: 128001",
        "HF_TOKEN_PATH=/home/user1/.cache/huggingface/token",
        "tokenizer: meta-llama/Meta-Llama-3-8B-Instruct-v2",
        "token = tokenizer_for_llama31_405b.eos_token",
        f"job task-{RANDOM} commit {HEX[:40]}",
        "docker://nvcr.io:5005/nvidia/pytorch@sha256:abc1 https://user:${TOKEN}@example.org",
    ],
)
def test_ordinary_lines(line):
    assert found(line) == []


@pytest.mark.parametrize("before_the_edge", [0, 10, 37, 500])
def test_a_token_at_the_edge_of_a_block_is_found_once(before_the_edge):
    lines = BLOCK_BYTES - before_the_edge
    assert found("\n" * lines + f"hf_{RANDOM[:34]}\n" + "more\n" * 200) == [Sighting("a Hugging Face token", lines + 1)]


def test_one_huge_line_takes_little_memory():
    Path("run.log").write_text("." * 24 * BLOCK_BYTES + f" hf_{RANDOM[:34]}")
    tracemalloc.start()
    try:
        assert find_secrets("run.log") == [Sighting("a Hugging Face token", 1)]
        assert tracemalloc.get_traced_memory()[1] < 8 * BLOCK_BYTES
    finally:
        tracemalloc.stop()


def test_no_published_log_is_suspected(published):
    logs = list(published.glob("**/training_5.1/**/result_*.txt"))
    assert logs and [log for log in logs if find_secrets(str(log))] == []
