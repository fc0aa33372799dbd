"""Lines that seem to hold a secret are found, and ordinary output is left alone. No token here is real."""

import gzip
import shutil
import tracemalloc
from pathlib import Path

import pytest

from mlptools.records.reader import BLOCK_BYTES
from mlptools.submission.pack.tokens import Sighting, find_secrets

RANDOM = "aB3dE5gH7jK9mN1pQ2sT4vW6yZ8cF0iLxRuO" * 2
HEX = "0123456789abcdef" * 3


def found(text):
    Path("run.log").write_text(text)
    return secrets_in("run.log")


def secrets_in(path):
    return find_secrets(str(path), lambda *place_and_reason: pytest.fail(str(place_and_reason)))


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
        (f"using \x1b[1;32mhf_{RANDOM[:34]}\x1b[0m", "a Hugging Face token"),
        (f'"A=1\\nhf_{RANDOM[:34]}"', "a Hugging Face token"),
        (f'"\\u001b[32mhf_{RANDOM[:34]}"', "a Hugging Face token"),
        (f"next=login%3Dhf_{RANDOM[:34]}", "a Hugging Face token"),
        (f"api_key: \x1b[36m{HEX[:40]}", "an API key"),
        (f"aws_secret_access_key = {RANDOM[:40]}", "an API key"),
        ('password = "my_hunter2"', "a password"),
        ("DB_PASSWORD=hunter2hunter2", "a password"),
        (f"index https://me:{RANDOM[:12]}@example.org/simple", "a password in a URL"),
        ("-----BEGIN OPENSSH " + "PRIVATE KEY-----", "a private key"),
    ],
)
def test_secrets(line, kind):
    assert found(f"first\n{line}\nthird\r\n{line}") == [Sighting(kind, [2, 4])]


@pytest.mark.parametrize(
    "line",
    [
        "HF_TOKEN=",
        "password = args.password2",
        "pad_token = tokenizer_llama31_8b_pad",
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
    assert found("\n" * lines + f"hf_{RANDOM[:34]}\n" + "more\n" * 200) == [
        Sighting("a Hugging Face token", [lines + 1])
    ]


def test_one_huge_line_takes_little_memory():
    Path("run.log").write_text("." * 24 * BLOCK_BYTES + f" hf_{RANDOM[:34]}")
    tracemalloc.start()
    try:
        assert secrets_in("run.log") == [Sighting("a Hugging Face token", [1])]
        assert tracemalloc.get_traced_memory()[1] < 8 * BLOCK_BYTES
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
def test_a_file_as_people_save_it(encoding):
    Path("run.log").write_text(f"café\r\nHF_TOKEN=hf_{RANDOM[:34]}\r\n", encoding)
    assert secrets_in("run.log") == [Sighting("a Hugging Face token", [2])]


@pytest.mark.parametrize("outer", ["tar", "gztar", "bztar", "xztar", "zip"])
@pytest.mark.parametrize("inner", ["gztar", "zip"])
def test_archives_are_searched_to_the_bottom(outer, inner):
    for folder in ("code", "all"):
        Path(folder).mkdir()
    Path("code/env.gz").write_bytes(gzip.compress(f"\nhf_{RANDOM[:34]}".encode()))
    name = Path(shutil.make_archive("all/code", inner, "code")).name
    (seen,) = secrets_in(shutil.make_archive("archive", outer, "all"))
    assert ([each.removeprefix("./") for each in seen.members], seen.lines) == ([name, "env.gz"], [2])


@pytest.mark.parametrize(
    "data", [b"\x28\xb5\x2f\xfd...", b"PK\x03\x04...", b"BZh...", gzip.compress(b"text", mtime=0)[:-6]]
)
def test_what_cannot_be_searched_is_named(data):
    Path("file").write_bytes(data)
    reasons = []
    assert find_secrets("file", lambda _, reason: reasons.append(reason)) == [] and len(reasons) == 1 and reasons[0]


@pytest.mark.parametrize("form", ["gz", "gztar", "tar"])
@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: data + b"junk"])
def test_a_damaged_file_is_searched_as_far_as_it_can_be_read(form, damage):
    Path("code").mkdir()
    Path("code/log").write_bytes(text := f"hf_{RANDOM[:34]}\n{list(range(20_000))}".encode())
    whole = gzip.compress(text) if form == "gz" else Path(shutil.make_archive("all", form, "code")).read_bytes()
    Path("file").write_bytes(damage(whole))
    assert [seen.lines for seen in find_secrets("file", lambda *_: None)] == [[1]]


def test_no_published_log_is_suspected(published):
    logs = list(published.glob("**/training_5.1/**/result_*.txt"))
    assert logs and [log for log in logs if secrets_in(log)] == []
