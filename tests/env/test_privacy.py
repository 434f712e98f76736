"""Nothing private reaches any format."""

import platform
import shlex
import subprocess

import pytest

from cuspect.env.privacy import HIDDEN, Redactor
from tests.env.libraries import library
from tests.support import cuspect

WHO = {"HOME": "/home/jdoe", "USER": "jdoe", "HOSTNAME": "node-17.lab.example", "MY_TOKEN": "correct-horse"}


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("NVIDIA_API_KEY", "abc", HIDDEN),
        ("vllm_s3_secret", "abc", HIDDEN),
        ("SGLANG_AUTH", "abc", HIDDEN),
        ("VLLM_HOST_IP", "10.1.2.3", HIDDEN),
        ("TORCH_INDEX", "https://me:p%40ss@mirror.example/x", f"https://{HIDDEN}@mirror.example/x"),
        ("TORCH_INDEX", "https://me:p@s/s@mirror.example/x", f"https://{HIDDEN}@mirror.example/x"),
        ("TORCH_INDEX", "redis://:pw@cache:6379", f"redis://{HIDDEN}@cache:6379"),
        ("TORCH_INDEX", "https://x.example/a?sig=q1&b=2", f"https://x.example/a?sig={HIDDEN}&b=2"),
        ("VLLM_ARGS", "--api-key hunter2 --port 80", f"--api-key {HIDDEN} --port 80"),
        ("VLLM_ARGS", '{"password": "hunter2"}', f'{{"password": "{HIDDEN}"}}'),
        ("VLLM_ARGS", "x correct-horse", f"x {HIDDEN}"),
        ("CUDA_X", "/data/hf_" + "aB3" * 11 + "/lib", f"/data/{HIDDEN}/lib"),
        ("CUDA_X", "8932f937-d72c-4106-c12f-20bd9faed9f6", HIDDEN),
        ("CUDA_X", "0f3a" * 8, HIDDEN),
        ("CUDA_X", "wJalrXUtnFEMI/K7MDENG/bPxRfiCY0123456789", HIDDEN),
        (
            "CUDA_VISIBLE_DEVICES",
            "GPU-8932f937,MIG-1b2c3d4e-0000-1111-2222-333344445555",
            f"GPU-{HIDDEN},MIG-{HIDDEN}",
        ),
        ("PATH", "/home/jdoe/bin:/home/jdoe:/home/jdoe2/bin", "~/bin:~:/home/<someone>/bin"),
        (
            "PATH",
            "/scratch/jdoe/x:/tmp/cache_jdoe:/n/node-17/y",
            "/scratch/<user>/x:/tmp/cache_<user>:/n/<host>/y",
        ),
        ("PATH", "/mnt/c/Users/Jane Doe/bin:/bin", "/mnt/c/Users/<someone>/bin:/bin"),
        ("TORCH_PROXY", "me:hunter2@proxy:8080", f"{HIDDEN}@proxy:8080"),
        ("TORCH_HOOK", "https://x.example/T0/aB3dE5fG7hJ9kL1mN3pQ5", f"https://x.example/T0/{HIDDEN}"),
        ("VLLM_ARGS", "--api_key a --secret b pwd=c", f"--api_key {HIDDEN} --secret {HIDDEN} pwd={HIDDEN}"),
        ("VLLM_HEADER", "Authorization: Token hunter2hunter", f"Authorization: Token {HIDDEN}"),
        ("VLLM_PEM", "-----BEGIN RSA PRIVATE KEY-----\nMIIE\n", HIDDEN),
        ("VLLM_PW", "abc", HIDDEN),
        ("CUDA_X", "gpu-8932f937-d72c-4106-c12f-20bd9faed9f6", f"gpu-{HIDDEN}"),
        ("CUDA_X", "/tmp/jdoe2 http://NODE-17:80 node-170", "/tmp/<user>2 http://<host>:80 node-170"),
        ("NVCC_FLAGS", "-I/home/jdoe/include", "-I~/include"),
    ],
)
def test_hidden(name, value, expected):
    assert Redactor(WHO).variable(name, value) == expected


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PATH", "/usr/local/cuda-12.4/bin:/nix/store/0c5zr1wrmz4b7a8x9kqk2y3n1d6f7g8h-gcc-13/bin"),
        ("PATH", "bin:/opt/homebrew/opt/python@3.11/bin"),
        ("NVIDIA_IMAGE", "cuda:13.0@sha256:ab"),
        ("CUDAHOSTCXX", "/usr/bin/x86_64-conda-linux-gnu-c++"),
        ("NVIDIA_REQUIRE_CUDA", "cuda>=12.4 brand=tesla,driver>=470,driver<471"),
        ("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True,max_split_size_mb:128"),
        ("VLLM_ATTENTION_BACKEND", "FLASHINFER_MLA_SPARSE_V2"),
        ("NCCL_CUMEM_HOST_ENABLE", "0"),
        ("VLLM_MODEL", "meta-llama/Llama-3.1-8B-Instruct"),
        ("TORCH_INDEX", "https://mirror.example:8080/a@b"),
    ],
)
def test_kept(name, value):
    assert Redactor(WHO).variable(name, value) == value


def test_a_user_named_like_the_software_garbles_nothing():
    text = "nvidia-cublas in /opt/nvidia/lib, a library at /usr/lib/a.so"
    assert Redactor({"USER": "nvidia", "LOGNAME": "a", "HOME": "/"}).text(text) == text


def test_a_fix_can_still_be_typed():
    fix = Redactor(WHO).command("export X='/home/jdoe/my libs':/scratch/jdoe/lib:/home/jdoe/b; echo \"$X\"")
    assert "jdoe" not in fix
    printed = subprocess.check_output(["/bin/sh", "-c", fix], env=WHO, text=True)
    assert printed == "/home/jdoe/my libs:/scratch/jdoe/lib:/home/jdoe/b\n"


def test_the_users_name_comes_back_inside_quotes():
    fix = Redactor(WHO).command("echo " + shlex.quote("/o'data/jdoe/my libs"))
    assert "jdoe" not in fix
    assert subprocess.check_output(["/bin/sh", "-c", fix], env=WHO, text=True) == "/o'data/jdoe/my libs\n"


def test_a_fix_with_a_hidden_part_is_not_offered_for_typing():
    fix = Redactor(WHO).command("export X=/home/ann/lib\nexport Y=1")
    assert shlex.split(fix, comments=True) == ["cuspect", "env", "--show-private"]
    assert "ann" not in fix and "\n" not in fix


def test_a_home_that_needs_quoting():
    assert Redactor({"HOME": "/u/o'neil"}).command(shlex.quote("/u/o'neil/bin/python")) == "~/'bin/python'"


@pytest.mark.parametrize("form", ["text", "markdown", "json"])
def test_every_format(torch_machine, form):
    home = torch_machine.directory
    variables = {
        **torch_machine.variables,
        "HOME": str(home),
        "USER": "jdoe",
        "LD_PRELOAD": str(library(home / "jdoe-libs" / "libnccl.so.2")),
        "CUDA_CACHE_PATH": f"/tmp/{platform.node()}/cache",
        "NVIDIA_API_KEY": "hunter2",
        "NVIDIA_VISIBLE_DEVICES": "GPU-8932f937-d72c-4106-c12f-20bd9faed9f6",
    }
    command = ("env", "--python", torch_machine.python, "--format", form)
    printed = cuspect(*command, env=variables).stdout
    assert "missing-symbol" in printed and "~/venv" in printed
    assert not any(private in printed for private in (str(home), "jdoe", "hunter2", "8932f937"))
    assert f"/{platform.node()}/" not in printed or platform.node() == "localhost"
    assert "hunter2" in cuspect(*command, "--show-private", env=variables).stdout
