"""Nothing private reaches any format, and what diagnoses need stays readable."""

import json
import platform
import pwd
import random
import shlex
import string
import subprocess
import time
import typing
from types import SimpleNamespace

import pytest

from cuspect.core.findings import Finding
from cuspect.env.model.container_image import ContainerImage
from cuspect.env.model.report import EnvReport, Library, Observation
from cuspect.env.privacy import _FIXED_FIELD, Accounts, Redactor, hide_private, look_up_accounts
from cuspect.packages.model import Package
from cuspect.privacy.values import HIDDEN
from tests.env.libraries import library
from tests.support import cuspect

WHO = {"HOME": "/home/jdoe", "USER": "jdoe", "HOSTNAME": "node-17.lab.example", "MY_TOKEN": "correct-horse"}


def redactor(who=WHO):
    return Redactor(EnvReport(), Accounts(), who)


def shown(name, value, who=WHO):
    return hide_private(EnvReport(variables={name: value}), Accounts(), who).variables[name]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("NVIDIA_API_KEY", "abc"),
        ("vllm_s3_secret", "123456"),
        ("SGLANG_AUTH", "abc"),
        ("VLLM_PW", "abc"),
        ("VLLM_HOST_IP", "10.1.2.3"),
        ("VLLM_X", "10.1.2.3"),
        ("VLLM_X", "fe80::1"),
        ("VLLM_X", "head:6379"),
        ("VLLM_X", "hunter2"),
        ("VLLM_X", "open sesame"),
        ("VLLM_X", "me:sesame"),
        ("VLLM_X", "4111111111111111"),
        ("VLLM_MASTER_NODE", "zeus"),
        ("VLLM_PORT", "tcp://10.96.4.21:8000"),
        ("VLLM_NOTIFY", "j.smith@corp.example"),
        ("TORCH_INDEX", "https://mirror.example/t/abc/main"),
        ("TORCH_CACHE_DIR", "s3://bucket/cache"),
        ("VLLM_ARGS", "--api-key abc --port 80"),
        ("VLLM_ARGS", '{"password": "my own phrase"}'),
        ("VLLM_PEM", "-----BEGIN RSA PRIVATE KEY-----\nMIIE\n"),
        ("CUDA_X", "8932f937-d72c-4106-c12f-20bd9faed9f6"),
        ("CUDA_X", "0f3a" * 8),
        ("CUDA_X", "wJalrXUtnFEMI/K7MDENG/bPxRfiCY0123456789"),
    ],
)
def test_a_value_of_no_harmless_kind_is_hidden(name, value):
    assert shown(name, value) == HIDDEN


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("/home/jdoe/bin:/home/jdoe:/home/ann/bin", "~/bin:~:/home/<someone>/bin"),
        ("/scratch/jdoe/x:/tmp/cache_jdoe", "/scratch/<user>/x:/tmp/cache_<user>"),
        ("/opt/jdoeenv/lib:/opt/myJDoe/lib", "/opt/<user>env/lib:/opt/my<user>/lib"),
        ("/n/node-17/y:/n/node-170", "/n/<host>/y:/n/node-170"),
        ("/mnt/c/Users/Jane Doe/bin:/bin", "/mnt/c/Users/<someone>/bin:/bin"),
        ("/home/users/pparker/lib:/opt/pparker-libs", "/home/users/<someone>/lib:/opt/<someone>-libs"),
        ("/home/ACME/bwayne/lib", "/home/<someone>/<someone>/lib"),
        ("/global/homes/c/ckent/lib", "/global/homes/c/<someone>/lib"),
        ("/lustre/ckent/cuda-12.4/lib64", "/lustre/<someone>/cuda-12.4/lib64"),
        ("/vol7/ckent/miniconda3/lib", "/vol7/<someone>/miniconda3/lib"),
        ("~ckent/lib", "~<someone>/lib"),
        ("/Workspace/Users/j.smith@corp.example/repo", f"/Workspace/Users/{HIDDEN}/repo"),
        ("/mnt/10.1.2.3/lib:/mnt/files.corp.example/lib", "/mnt/<host>/lib:/mnt/<host>/lib"),
        ("/opt/hf_" + "aB3" * 11 + "/lib", f"/opt/hf_{HIDDEN}/lib"),
        ("/bin:TOKEN=abc:/usr/bin", f"/bin:{HIDDEN}:/usr/bin"),
    ],
)
def test_paths(value, expected):
    assert shown("PATH", value) == expected


def test_flags_are_judged_one_by_one():
    value = "-I/home/jdoe/include -DLICENCE=abc --api-key 1234 -ccbin g++-12"
    assert shown("NVCC_APPEND_FLAGS", value) == f"-I~/include {HIDDEN} {HIDDEN} {HIDDEN} -ccbin g++-12"


def test_uuids_of_gpus():
    value = "GPU-8932f937,MIG-1b2c3d4e-0000-1111-2222-333344445555"
    assert shown("CUDA_VISIBLE_DEVICES", value) == f"GPU-{HIDDEN},MIG-{HIDDEN}"


@pytest.mark.parametrize(
    "setting",
    [
        "PATH=/usr/local/cuda-12.4/bin:/nix/store/0c5zr1wrmz4b7a8x9kqk2y3n1d6f7g8h-gcc-13/bin",
        "PATH=bin::.:/opt/homebrew/opt/python@3.11/bin:/mnt/c/Program Files (x86)/NVIDIA Corporation/PhysX",
        "LD_LIBRARY_PATH=/opt/TensorRT-10.0.1.6/lib:/apps/cuDNN/8.9.7.29-CUDA-12.3.0/lib:/opt/acme/lib:",
        "LD_LIBRARY_PATH=/gpfs/software/OpenMPI/4.1.5/lib:/data/cuda/lib64:/opt/amazon/efa/lib",
        "LD_PRELOAD=libjemalloc.so.2:/usr/lib/x86_64-linux-gnu/libcurand.so.10.3.5.147",
        "CUDAHOSTCXX=/usr/bin/x86_64-conda-linux-gnu-c++",
        "CC=ccache gcc-12",
        "NVIDIA_REQUIRE_CUDA=cuda>=12.4 brand=tesla,driver>=470,driver<471",
        "NVIDIA_DRIVER_CAPABILITIES=compute,utility",
        "CUDNN_VERSION=9.1.0.70",
        "PYTORCH_VERSION=2.4.0a0+f70bd71",
        "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True,max_split_size_mb:128",
        "CUBLAS_WORKSPACE_CONFIG=:4096:8",
        "CUDA_DEVICE_ORDER=PCI_BUS_ID",
        "CUDA_VISIBLE_DEVICES=0,1, 2",
        "CUDA_VISIBLE_DEVICES=",
        "CUDAARCHS=80-real;90a",
        "TORCH_CUDA_ARCH_LIST=7.5 8.0;9.0a+PTX",
        "TORCH_CUDA_ARCH_LIST=Ampere,sm_90",
        "TORCH_CUDA_ARCH_LIST=8.0+PXT",
        "XLA_PYTHON_CLIENT_MEM_FRACTION=.75",
        "NCCL_NET_PLUGIN=libnccl-net.so",
        "TORCH_LOGS=+dynamo,graph_breaks",
        "VLLM_ATTENTION_BACKEND=FLASHINFER_MLA_SPARSE_V2",
        "VLLM_MAX_TOKENS_PER_EXPERT_FP4_MOE=163840",
        "NCCL_DEBUG=INFO",
        "NCCL_PROTO=^LL128",
        "NCCL_CUMEM_HOST_ENABLE=0",
        "NCCL_SOCKET_IFNAME=^docker0,lo",
        "NCCL_IB_HCA==mlx5_0:1,mlx5_1:1",
        "NCCL_DEBUG_FILE=/tmp/nccl.%h.%p.log",
        "NVCC_PREPEND_FLAGS=-allow-unsupported-compiler -gencode arch=compute_90,code=sm_90 -std=c++17 -O3",
        "XLA_FLAGS=--xla_gpu_cuda_data_dir=/usr/local/cuda --xla_gpu_autotune_level=0",
    ],
)
def test_what_diagnoses_need_is_kept(setting):
    name, _, value = setting.partition("=")
    assert shown(name, value) == value


def test_versions_symbols_and_advice_are_kept():
    message = "10.3.5.147 lacks _ZN3c104cuda9SetDeviceEab, cudaGetDriverEntryPointByVersion, a@GLIBC_2.34."
    finding = Finding("missing-symbol", "error", message, "pip install -f https://wheels.example/cu126 a")
    report = EnvReport((finding,), packages=(Package("nvidia-curand", "10.3.5.147"),))
    assert hide_private(report, Accounts(), WHO) == report


@pytest.mark.parametrize("user", ["nvidia", "a", "ann", "eric", "mark"])
def test_a_user_named_like_other_text_garbles_nothing(user):
    text = "nvidia-cublas in /opt/nvidia/generic/benchmarks cannot load a library at /usr/lib/a.so"
    assert redactor({"USER": user, "HOME": "/"}).text(text) == text


def test_homes_beside_the_users_own():
    who = {"USER": "jdoe", "HOME": "/site/a7/jdoe"}
    assert shown("PATH", "/site/a7/ckent/bin", who) == "/site/a7/<someone>/bin"


def test_accounts_of_the_system_are_hidden_anywhere(monkeypatch):
    accounts = {"ckent": SimpleNamespace(pw_uid=1500), "backup": SimpleNamespace(pw_uid=34)}
    monkeypatch.setattr(pwd, "getpwnam", accounts.__getitem__)
    report = EnvReport(libraries=(Library("libnccl.so.2", "/backup/build_ckent/libnccl.so.2"),))
    [hidden] = hide_private(report, look_up_accounts(report), WHO).libraries
    assert hidden.path == "/backup/build_<someone>/libnccl.so.2"


@pytest.mark.parametrize(
    "private",
    [
        "https://me:p@s/s@mirror.example/torch-2.6.0-cp312-cp312-linux_x86_64.whl?sig=q1",
        "https://mirror.example/t/abc/torch.whl",
        "git@code.example",
        "db7.corp.example",
        "192.168.7.21",
        "2001:db8::8a2e:370:7334",
        "correct-horse",
    ],
)
def test_errors_of_other_programs(private):
    error = f"OSError: cannot reach {private} (timed out)"
    report = EnvReport(
        (Finding("import-failed", "error", error),), observation=Observation("load", errors=(error,))
    )
    hidden = hide_private(report, Accounts(), WHO)
    for text in (hidden.findings[0].message, *hidden.observation.errors):
        assert text.replace("https://", "").replace("<host>", HIDDEN) == error.replace(private, HIDDEN)


@pytest.mark.parametrize(
    "fix",
    [
        "X='/home/jdoe/my libs':/scratch/jdoe/lib:/home/jdoe/b; echo $X",
        "echo " + shlex.quote("/o'data/jdoe/my libs"),
        "echo /data/ckent/venv/bin/python",
    ],
)
def test_a_fix_can_still_be_typed(fix):
    who = {**WHO, "VIRTUAL_ENV": "/data/ckent/venv"}
    hidden = redactor(who).command(fix)
    assert "jdoe" not in hidden and "ckent" not in hidden
    before, after = (subprocess.check_output(["/bin/bash", "-c", text], env=who) for text in (fix, hidden))
    assert after == before


@pytest.mark.parametrize("path", ["/home/ann/lib", "/opt/JDOE/lib"])
def test_a_fix_with_a_hidden_part_is_not_offered_for_typing(path):
    fix = redactor().command(f"export X={path}\nexport Y=1")
    assert shlex.split(fix, comments=True) == ["cuspect", "env", "--show-private"]
    assert path not in fix and "\n" not in fix


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--gpu", "RTX 4090", "--python", "/opt/venv"], "cuspect env --gpu 'RTX 4090' --python /opt/venv"),
        (["--python", f"{WHO['HOME']}/venv"], "cuspect env --python ~/venv"),
        (["--python", "/home/ann/venv"], "# Run the same command with"),
        (["--image", "a.tar", "--set", "DB_PASS=abc"], "# Run the same command with"),
    ],
)
def test_a_fix_with_a_hidden_part_gives_the_users_own_command(options, expected):
    hider = Redactor(EnvReport(), Accounts(), WHO, typed=["cuspect", "env", *options])
    assert hider.command("export X=/home/ann/lib").startswith(f"{expected} --show-private ")


def test_a_home_that_needs_quoting():
    assert redactor({"HOME": "/u/o'neil"}).command(shlex.quote("/u/o'neil/bin/python")) == "~/'bin/python'"


@pytest.mark.parametrize(
    "unit", ["a", "1", "1,", "a_", "A,", "/a", "a.", "a:", "-a ", "1:", "80 ", "a@", "/:"]
)
def test_long_values_end(unit):
    """A pattern that backtracks would take hours."""
    started = time.process_time()
    for name in ("CUDA_X", "PATH", "NVCC_FLAGS"):
        assert shown(name, unit * 3000 + "?")
    assert time.process_time() - started < 60


SECRET_SHAPES = (
    "{}",
    "--api-key  {}",
    '["--api-key","{}"]',
    "--api-key first {}",
    "--api-key\n  {}",
    '{{"password": "my {} phrase"}}',
    "https://channels.example/t/{}/main",
    "https://me:{}@wheels.example/torch.whl",
    "-O3 -DLICENCE={}",
    "8.0 {}",
    "0,{}",
    "Bearer {}",
)
NAME_SHAPES = (
    "/home/{}/lib",
    "/home/users/{}/lib",
    "/home/STAFF7/{}/lib",
    "/global/homes/x/{}/lib",
    "/nfs/site/home2/{}/lib",
    "/scratch/{}/lib",
    "/vol/{}/.local/lib",
    "/mnt/c/Users/Jo {}/lib",
    "/srv/{}@corp.example/lib",
    "/srv/{}.corp.example/lib",
)


@pytest.mark.parametrize("seed", range(3))
def test_planted_secrets_reach_no_format(torch_machine, seed):
    chance = random.Random(seed)
    planted = []

    def plant(shape, *alphabets):
        pieces = (chance.choice(alphabet) for _ in range(chance.randint(3, 8)) for alphabet in alphabets)
        planted.append("".join(pieces))
        return shape.format(planted[-1])

    def secret(shape):
        return plant(
            shape, *chance.sample([string.ascii_lowercase, string.ascii_uppercase, string.digits], 3)
        )

    def name(shape):
        return plant(shape, "bdfgkz", "aeiou", "jqvx")

    user, other = name("{}"), name("{}")
    address = f"10.{chance.randrange(256)}.{chance.randrange(256)}.{chance.randrange(256)}"
    preloaded = library(torch_machine.directory / "home" / other / f"{user}env" / "libnccl.so.2")
    quoted_in_findings = ("TORCH_CUDA_ARCH_LIST", "CUDA_VISIBLE_DEVICES", "CUDA_HOME", "NVCC_APPEND_FLAGS")
    variables = {
        **torch_machine.variables,
        **{f"VLLM_OPTION{number}": secret(shape) for number, shape in enumerate(SECRET_SHAPES)},
        **{variable: secret(chance.choice(SECRET_SHAPES)) for variable in quoted_in_findings},
        "USER": user,
        "LD_PRELOAD": str(preloaded),
        "LD_LIBRARY_PATH": ":".join([*map(name, NAME_SHAPES), f"/mnt/{address}/lib", "/opt/cuda-12.4/lib64"]),
        "TRITON_CACHE_DIR": f"/tmp/x{user}triton",
        "NCCL_DEBUG": "INFO",
    }
    command = ("env", "--python", torch_machine.python, "--format")
    in_full = cuspect(*command, "json", "--show-private", env=variables).stdout
    assert all(private in in_full for private in (*planted, address))
    for form in ("text", "markdown", "json"):
        printed = cuspect(*command, form, env=variables).stdout
        assert [private for private in (*planted, address) if private.lower() in printed.lower()] == []
        assert "INFO" in printed and "/opt/cuda-12.4/lib64" in printed
    codes = [{finding["code"] for finding in json.loads(text)["findings"]} for text in (in_full, printed)]
    assert codes[0] == codes[1] >= {"missing-symbol", "target-variable-invalid", "cuda-home-invalid"}


def test_the_command_that_a_fix_names_shows_that_fix(torch_machine):
    old = library(torch_machine.directory / "old" / "libnccl.so.2")
    variables = {**torch_machine.variables, "LD_PRELOAD": f"{old}:/home/ann/libtrace.so"}
    command = ["cuspect", "env", "--python", str(torch_machine.python), "--json"]
    fixes = [
        finding["fix"] for finding in json.loads(cuspect(*command[1:], env=variables).stdout)["findings"]
    ]
    [fix] = [fix for fix in fixes if "--show-private" in fix]
    again = shlex.split(fix, comments=True)
    assert again == [*command, "--show-private"]
    assert "LD_PRELOAD=/home/ann/libtrace.so" in cuspect(*again[1:], env=variables).stdout


def test_a_password_in_an_images_command_is_hidden():
    report = EnvReport(image=ContainerImage("app", absent=("login -u a -p planted", "/opt/python")))
    assert hide_private(report, Accounts(), WHO).image.absent == (HIDDEN, "/opt/python")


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


def test_a_library_that_is_asked_for_by_its_path(torch_machine):
    library(torch_machine.site / "torch/lib/libtorch_cuda.so", needs=["/home/jdoe/mkl/libmkl.so"])
    text = str(hide_private(torch_machine.report(), Accounts(), WHO))
    assert "~/mkl/libmkl.so" in text and "jdoe" not in text


def parts_of(hint):
    yield hint
    for part in () if typing.get_origin(hint) is typing.Literal else typing.get_args(hint):
        yield from parts_of(part)


def test_no_new_field_escapes_hiding_by_the_name_of_another():
    records, exempt = [EnvReport], set()
    for record in records:
        for name, hint in typing.get_type_hints(record).items():
            records += {one for one in parts_of(hint) if hasattr(one, "_fields") and one not in records}
            if str in parts_of(hint) and _FIXED_FIELD.fullmatch(name) and "soname" not in name:
                exempt.add(f"{record.__name__}.{name}")
    assert exempt == {
        "Card.address", "Card.held_by", "DeviceCodeGap.gpu", "DriverSigns.closed_nodes",
        "DriverSigns.missing_nodes", "Finding.code", "LinkFailure.symbols", "LoadFailure.symbol",
        "Run.signal", "Said.causes", "Said.confirms", "Said.findings", "Said.meaning", "Said.topic",
    }  # fmt: skip
