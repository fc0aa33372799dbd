"""What `mlptools pack` writes opens with the chair's own commands, and a failure leaves nothing behind."""

import json
import os
import pty
import resource
import shutil
import signal
import sys
import zipfile
from pathlib import Path

import pytest

from compliance import official
from compliance.make_samples import START_MS, SYSTEM, llama_run, write
from mlptools.cli import main
from mlptools.errors import MlptoolsError
from mlptools.spec.system_answers import unanswered
from mlptools.submission.pack.contents import list_contents
from mlptools.submission.pack.tarball import upload_of, write_upload
from tests.helpers import MLPTOOLS, ROOT, cli, is_alive, run, started, succeeded, wait_until

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ("openssl", "sha1sum", "tar"))), reason="needs openssl, sha1sum and tar"
)

PASSWORD = "correct hörse $1"
PACK = ["pack", "Acme", "--out", "up", "--password-file", "password"]
RESULT = Path("Acme/results/sample/llama31_8b")


@pytest.fixture(autouse=True)
def password_file(own_folder_and_environment):
    Path("password").write_text(f"{PASSWORD}\n", "utf-8")


@pytest.fixture
def acme():
    return Path(shutil.copytree(ROOT / "compliance/samples/training_6.1/SampleOrg", "Acme"))


def contents_of(root):
    return {str(path.relative_to(root)): path.read_bytes() for path in Path(root).rglob("*") if path.is_file()}


def unpacked(name="Acme"):
    """Open the upload as the chair does, and return the organisation's folder."""
    tarball, checksum = f"mlperf_submission_{name}.tar.gz", f"mlperf_submission_{name}.sha1"
    assert sorted(os.listdir("up")) == [checksum, tarball]
    assert succeeded(run("sha1sum", tarball, cwd="up")).stdout == Path("up", checksum).read_text("utf-8")
    decrypt = ["openssl", "enc", "-d", "-aes256", "-in", f"up/{tarball}", "-out", "plain.tar.gz", "-pass", "stdin"]
    succeeded(run(*decrypt, input=f"{PASSWORD}\n"))
    os.mkdir("chair")
    succeeded(run("tar", "-xzf", "plain.tar.gz", "-C", "chair"))
    assert len(os.listdir("chair")) == 1
    return Path("chair", name)


def stand_in_for_openssl(monkeypatch, body):
    os.mkdir("bin")
    Path("bin/openssl").write_text(f"#!/bin/sh\n{body}\n")
    os.chmod("bin/openssl", 0o755)
    monkeypatch.setenv("PATH", os.path.abspath("bin"), prepend=os.pathsep)


@pytest.mark.slow
def test_from_an_empty_folder_to_the_official_checker():
    assert main(["init", "Acme", "--system", "sample", "--benchmark", "llama31_8b", "--ruleset", "6.1.0"]) == 0
    system = json.loads((path := Path("Acme/systems/sample.json")).read_text())
    path.write_text(json.dumps(system | {field: SYSTEM.get(field, "datacenter") for field in unanswered(system)}))
    Path("Acme/benchmarks/llama31_8b/implementations/sample/README.md").write_text("Run it so.\n")
    for index in range(10):
        write(Path(f"planned/result_{index}.txt"), llama_run(index, 50 + index, start_ms=START_MS + index * 10**7))
    write(RESULT / "result_0.txt", llama_run()[:-9])  # an unfinished run, which launch sets aside
    job = ["sh", "-c", 'echo training; cat "planned/$(basename "$COMPLIANCE_FILE" .records)"']
    succeeded(cli("launch", "--runs", 10, "--out", RESULT, "--ruleset", "6.1.0", "--", *job))
    before = contents_of("Acme")

    assert f"Leaving out {RESULT}/result_0.txt.1" in succeeded(cli(*PACK, "--ruleset", "6.1.0")).stdout
    assert contents_of("Acme") == before
    for name in ("result_0.txt.1", "mlptools-series.json"):
        del before[f"results/sample/llama31_8b/{name}"]
    assert contents_of(copy := unpacked()) == before
    assert official.package_verdict(copy, "6.1.0") == "pass"


def test_a_failing_submission_is_refused_unless_forced(acme, capsys):
    (RESULT / "result_3.txt").unlink()
    assert main(PACK) == 1 and not Path("up").exists()
    assert "nothing is packed" in capsys.readouterr().err
    assert main([*PACK, "--force", "--ruleset", "9.9"]) == 2 and not Path("up").exists()
    assert main([*PACK, "--force"]) == 0 and "only because of --force" in capsys.readouterr().err
    assert contents_of(unpacked()) == contents_of(acme)


def test_the_checks_waivers_apply(acme):
    shutil.copy(RESULT / "result_1.txt", RESULT / "result_3.txt")
    assert (main(PACK), main([*PACK, "--seed-checker-bypass"])) == (1, 0)


def test_what_is_left_out_and_what_is_not(acme, capsys):
    code = acme / "benchmarks"
    kept = [code / name for name in ("libnccl.so.2", "python3.11", "notes.log.1", "v1.2/run.sh")]
    ours = [RESULT / f"result_0.txt.{end}" for end in ("2", "records", "parallel-1")]
    for path in [*kept, *ours, code / "mlptools-jobs/0.out", acme / ".git/config", code / ".git"]:
        path.parent.mkdir(exist_ok=True)
        path.write_text("text\n")
    kept[-1].chmod(0o500)
    write(code / "mlperf_compliance.log.1", llama_run())
    os.mkfifo(code / "pipe")
    (code / "broken").symlink_to("nowhere")
    (code / "loop").symlink_to("..")
    before = contents_of(acme)

    assert main(PACK) == 0
    lines = capsys.readouterr().out.splitlines()
    said = {line.removeprefix("Leaving out ").split(": ")[0] for line in lines if line.startswith("Leaving out")}
    others = [code / name for name in ("mlptools-jobs", ".git", "mlperf_compliance.log.1", "pipe", "broken", "loop")]
    assert said == set(map(str, [*ours, *others, acme / ".git"]))
    copy = unpacked()
    assert contents_of(copy) == {name: data for name, data in before.items() if not f"Acme/{name}".startswith((*said,))}
    assert (copy / "benchmarks/v1.2/run.sh").stat().st_mode & 0o700 == 0o700 and contents_of(acme) == before


def test_linked_results_are_packed_as_files(acme, capsys):
    expected = contents_of(acme)
    RESULT.rename("scratch")
    RESULT.symlink_to(os.path.abspath("scratch"))
    assert main([*PACK, "--out", "scratch/up"]) == 2
    assert main(PACK) == 0 and f"where the link {RESULT} leads" in capsys.readouterr().out
    shutil.rmtree("scratch")
    assert contents_of(unpacked()) == expected


@pytest.mark.parametrize("name", ["IBM+Söhne & Co", "-x"])
def test_the_folders_own_name_is_used(name, acme, monkeypatch, tmp_path):
    acme.rename(name)
    with monkeypatch.context() as inside:
        inside.chdir(name)
        assert main(["pack", ".", "--out", "../up", "--password-file", "../password"]) == 0
    assert (unpacked(name) / "systems/sample.json").is_file()


def test_an_earlier_upload_is_replaced_only_on_request(acme, capsys):
    assert main(PACK) == 0
    first = contents_of("up")
    (acme / "benchmarks/more").write_text("more")
    assert main([*PACK, "--force"]) == 2 and "--overwrite" in capsys.readouterr().err and contents_of("up") == first
    assert main([*PACK, "--overwrite"]) == 0 and (unpacked() / "benchmarks/more").exists()


def test_a_secret_is_refused_with_its_places_and_never_printed(acme, capsys):
    token = "hf_" + "aBcDeFgHiJkLmNoPq" * 2
    log, line = RESULT / "result_2.txt", f"+ export HF_TOKEN={token}\n"
    log.write_text(f"start\n{line}again\n{line}{log.read_text()}")
    with zipfile.ZipFile(acme / "benchmarks/code.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("run\x1b.sh", line)
    assert (main(PACK), main([*PACK, "--force"])) == (1, 1) and not Path("up").exists()
    output = capsys.readouterr()
    assert f"{log}:2: error: the line seems to hold a Hugging Face token (likewise line 4)" in output.err
    assert "benchmarks/code.zip(run\\x1b.sh):1: error" in output.err and "--allow-secrets" in output.err
    assert token[3:10] not in output.out + output.err
    assert main([*PACK, "--allow-secrets"]) == 0 and f"{log}:2: warning" in capsys.readouterr().err
    assert contents_of(unpacked()) == contents_of(acme)


def test_allowing_secrets_does_not_force_a_failing_submission(acme):
    (RESULT / "result_3.txt").unlink()
    assert main([*PACK, "--allow-secrets"]) == 1 and not Path("up").exists()


@pytest.mark.parametrize("form", ["{}", "{}\r\n", "\ufeff{}\r\n\r\n"])
def test_a_password_file_as_people_save_it(form, acme):
    Path("password").write_bytes(form.format(PASSWORD).encode())
    assert main(PACK) == 0 and contents_of(unpacked()) == contents_of(acme)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "is empty"),
        (b"\r\n", "is empty"),
        ("secret".encode("utf-16"), "not UTF-8"),
        ("secret".encode("utf-16-le"), "invisible character"),
        (b"secret\nsecret\n", "more than one line"),
        (b"secret" * 100, "longer than"),
    ],
)
def test_a_password_that_the_chair_could_not_type(data, words, acme, capsys):
    Path("password").write_bytes(data)
    assert main(PACK) == 2 and not Path("up").exists()
    assert words in (error := capsys.readouterr().err) and "secret" not in error


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([*PACK, "--out", "Acme/new/up"], "lies in Acme"),
        ([*PACK, "--out", "Acme"], "lies in Acme"),
        ([*PACK, "--out", "password"], "is not a folder"),
        ([*PACK, "--password-file", "Acme/benchmarks/config.sh"], "would be packed"),
        ([*PACK, "--password-file", "absent"], "cannot read the password file"),
        (PACK[:4], "no terminal"),
        (["pack", "Acme/results", *PACK[2:]], "it has no results folder"),
        (["pack", "absent", *PACK[2:]], "no such folder"),
    ],
)
def test_bad_arguments_write_nothing(arguments, words, acme, capsys, monkeypatch):
    monkeypatch.setattr("sys.stdin", None)
    before = sorted(Path().rglob("*"))
    assert main(arguments) == 2 and words in capsys.readouterr().err and sorted(Path().rglob("*")) == before


@pytest.mark.parametrize(("again", "status"), [(PASSWORD, 0), ("another", 2)])
def test_the_prompt(again, status, acme):
    keyboard, terminal = pty.openpty()
    # With no controlling terminal, getpass prompts on stderr and reads the one on stdin.
    options = {"stdin": terminal, "start_new_session": True, "env": {"PYTHONUTF8": "1"}}
    with started(*MLPTOOLS, *PACK[:4], **options) as process:
        for prompt, answer in (("tarball: ", PASSWORD), ("again: ", again)):
            shown = ""
            while not shown.endswith(prompt):
                character = process.stderr.read(1)
                assert character, shown
                shown += character
            os.write(keyboard, f"{answer}\n".encode())
        assert process.wait() == status
    os.close(keyboard), os.close(terminal)
    assert not Path("up").exists() if status else contents_of(unpacked()) == contents_of(acme)


def test_the_password_is_in_no_argument_or_variable(acme, monkeypatch):
    refuse_if_seen = '{ echo "$@"; env; } | grep -q "correct h" && exit 1'
    stand_in_for_openssl(monkeypatch, f'touch used; {refuse_if_seen}; exec {shutil.which("openssl")} "$@"')
    assert main(PACK) == 0 and Path("used").exists() and unpacked().is_dir()


def test_openssl_missing_or_failing(acme, monkeypatch, capsys):
    stand_in_for_openssl(monkeypatch, "echo half; echo no such cipher >&2; exit 1")
    assert main(PACK) == 2 and "status 1: no such cipher" in capsys.readouterr().err and os.listdir("up") == []
    monkeypatch.setenv("PATH", "nowhere")
    assert main(PACK) == 2 and "not on PATH" in capsys.readouterr().err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_file_and_no_process(number, acme, monkeypatch):
    (acme / "benchmarks/large").write_bytes(os.urandom(2**20))
    stand_in_for_openssl(monkeypatch, "head -c 1000 > /dev/null; echo $$ > new; mv new pid; exec sleep 600")
    with started(*MLPTOOLS, *PACK) as process:
        wait_until(Path("pid").exists)
        process.send_signal(number)
        assert "Traceback" not in process.communicate()[1] and process.returncode == 128 + number
    assert os.listdir("up") == [] and not is_alive(int(Path("pid").read_text()))


def test_a_failed_write_keeps_the_earlier_upload(acme):
    assert main(PACK) == 0
    earlier = contents_of("up")
    (acme / "benchmarks/large").write_bytes(os.urandom(3 * 2**20))
    command = [sys.executable, "-B", *MLPTOOLS[1:], *PACK, "--overwrite"]
    done = run(*command, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**16, 2**16)))
    assert done.returncode == 2 and done.stderr.endswith("mlperf_submission_Acme.tar.gz: File too large\n")
    assert contents_of("up") == earlier and len(os.listdir("up")) == 2


@pytest.mark.parametrize("change", [lambda log: log.write_text(log.read_text() + "more"), Path.touch, Path.unlink])
def test_a_file_that_changes_after_the_check_is_refused(change, acme):
    members = list_contents("Acme").members
    change(RESULT / "result_4.txt")
    with pytest.raises(MlptoolsError, match=r"result_4\.txt has changed since the check"):
        write_upload(members, upload_of("Acme", "up"), PASSWORD)
    assert os.listdir("up") == []
