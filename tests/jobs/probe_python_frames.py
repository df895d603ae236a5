"""usage: probe_python_frames.py PROBE CHECK

Compares the frames that tests/probe reads with the interpreter's own account. A failed check raises.
"""

import _thread
import array
import contextlib
import ctypes
import gc
import itertools
import queue
import random
import sys
import threading
import time

without_gil, with_gil = ctypes.CDLL(sys.argv[1]), ctypes.PyDLL(sys.argv[1])
for probe in (without_gil, with_gil):
    probe.probe_all_threads.restype = probe.probe_call_site.restype = ctypes.c_char_p
    probe.probe_values.restype = probe.probe_exception_of_the_site.restype = ctypes.c_char_p
    probe.probe_group_desc.restype = ctypes.c_char_p

LIBRARY = "def descend(depth, call):\n    return descend(depth - 1, call) if depth else call()\n"


def expect_equal(found: object, expected: object) -> None:
    assert found == expected, f"\n   found {found}\nexpected {expected}"


def parse(rows: bytes) -> dict:
    stacks = {}
    for row in rows.decode().splitlines():
        owner, file, line, function = row.split("\t")
        stacks.setdefault(int(owner), []).append((file, int(line), function))
    return stacks


def only_stack(rows: bytes) -> list:
    return next(iter(parse(rows).values()), [])


def frames_from(frame) -> list:
    frames = []
    while frame:
        frames.append((frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name))
        frame = frame.f_back
    return frames


def here() -> list:
    return frames_from(sys._getframe(1))


def define(source: str, file: str) -> dict:
    names = {}
    exec(compile(source, file, "exec"), names)
    return names


descend = define(LIBRARY, "/venv/site-packages/library.py")["descend"]


def compare() -> None:
    for probe in (without_gil, with_gil):
        site, threads, expected = probe.probe_call_site(), probe.probe_all_threads(), here()
        expect_equal(only_stack(site), expected[:32])
        expect_equal(parse(threads), {threading.get_native_id(): expected[:128]})


def kinds_of_frame() -> None:
    class Constructed:
        def __init__(self):
            compare()

        @property
        def attribute(self):
            return compare()

    def generator():
        yield compare()
        try:
            yield from (compare() for _ in range(2))
            raise KeyError
        except KeyError:
            yield compare()

    async def coroutine(depth):
        return await coroutine(depth - 1) if depth else compare()

    # Hot code takes other routes, such as a frame of the interpreter's own under __init__.
    for _ in range(60):
        expect_equal(Constructed().attribute, None)
        expect_equal(len(list(generator())), 4)
        sorted([0], key=lambda _: compare())
        expect_equal(list(coroutine(2).__await__()), [])
    descend(200, compare)


def names_and_lines() -> None:
    class Path(str):
        pass

    for name in ("café", "шаг", "训练", "\U00020000"):
        define(f"def {name}(call): call()", f"/{name}/{name}.py")[name](compare)
    function = define("def f(call): call()", "replaced.py")["f"]
    function.__code__ = function.__code__.replace(co_filename=Path("subclass.py"))
    function(compare)
    for gap in (1, 2, 3, 40, 130, 300, 70000):
        space, padding = "\n" * gap, "    x = [call, call]\n" * min(gap, 300)
        define(f"def f(call):\n{padding}{space}    call(*({space}call() or ()))", "far.py")["f"](compare)
    undecodable = define("def f(call): return call()", "\udcff.py")["f"]
    expect_equal(only_stack(undecodable(with_gil.probe_call_site))[0], ("\ufffd.py", 1, "f"))


def user_under_a_library() -> None:
    for depth in (0, 30, 31, 32, 33, 120):
        site, expected = descend(depth, without_gil.probe_call_site), here()
        library = [("/venv/site-packages/library.py", 2, "descend")] * (depth + 1)
        expect_equal(
            only_stack(site), (library + expected)[:32] if depth < 31 else library[:32] + expected[:1]
        )


def reused_addresses() -> None:
    addresses = []
    for number in range(600):
        file, gap = f"made{number // 3 % 50:02}.py", number % 3
        code = compile("pass\n" + "\n" * gap + "site = call()", file, "exec")
        names = {"call": without_gil.probe_call_site}
        exec(code, names)
        expect_equal(only_stack(names["site"])[0], (file, gap + 2, "<module>"))
        addresses.append(id(code))
        del code, file
    assert len(set(addresses)) < len(addresses)


def expect_room_to_run_out(make_file) -> None:
    def early():
        return without_gil.probe_call_site()

    kept = []
    # The first turns let the interpreter specialise the early call, which changes its native stack.
    for turn in range(100):
        assert only_stack(early())[0][2] == "early"
        for number in range(5000 if turn == 98 else 0):
            kept.append(define("def f(call): return call()", make_file(number))["f"])
            site = kept[-1](without_gil.probe_call_site)
            assert site is not None
            assert site == b"" or only_stack(site)[0] == (make_file(number), 1, "f")
    expect_equal(site, b"")


def full_table() -> None:
    expect_room_to_run_out(lambda number: "same.py")


def full_arena() -> None:
    expect_room_to_run_out(lambda number: f"{number:01000}.py")


def busy_threads() -> None:
    stop = threading.Event()

    def spin():
        while not stop.is_set():
            descend(20, int)

    def recurse():
        for depth in itertools.takewhile(lambda _: not stop.is_set(), itertools.cycle((5, 50, 800))):
            descend(
                depth, lambda: define(LIBRARY, "short-lived.py")["descend"](3, without_gil.probe_call_site)
            )

    def churn():
        while not stop.is_set():
            for thread in [start(descend, depth, int) for depth in (0, 40, 400)]:
                thread.join()

    sleeper = start(descend, 3, stop.wait)
    others = [start(work) for work in (spin, recurse, churn, churn)]
    expected = wait_until_inside(sleeper, "wait", "wait")
    sys.setswitchinterval(1e-4)
    deadline = time.monotonic() + 1.5
    while time.monotonic() < deadline:
        stacks = parse(without_gil.probe_all_threads())
        expect_equal(stacks[sleeper.native_id], expected)
        assert max(map(len, stacks.values())) <= 128
    stop.set()
    for thread in (sleeper, *others):
        thread.join()


def gil_holder() -> None:
    """The holder is in a C call that keeps the GIL until the reader, which never takes it, has finished."""
    threads = with_gil.probe_from_another_thread
    threads.restype = ctypes.c_char_p
    stop = threading.Event()
    sleeper = start(stop.wait)
    asleep = wait_until_inside(sleeper, "wait", "wait")
    rows, expected = threads(), here()
    expect_equal(parse(rows), {threading.get_native_id(): expected, sleeper.native_id: asleep})


def values(thread=None) -> list:
    thread = thread or threading.get_native_id()
    rows = without_gil.probe_values().splitlines(keepends=True)
    return only_stack(b"".join(row for row in rows if row.startswith(b"%d\t" % thread)))


def variables() -> None:
    def counters():
        return [(name, value) for name, value, _ in values()]

    kept = ["step", "global_step", "batch_idx", "iter_num", "epoch", "microBatch", "ITERATION", "_step"]
    dropped = ["batch_size", "num_epoch", "max_step", "steps", "i", "password", "step_secret", "n_iter"]
    for name in kept + dropped:
        for value in (0, 7, 1000, 2**30 - 1):
            expected = [(name, value)] * (name in kept)
            function = define(f"def f(call, value):\n    {name} = value\n    return call()", "train.py")["f"]
            expect_equal(function(counters, value), expected)
    shapes = define(
        "def plain(call, step): return call()\n"
        "def cell(call, step): return (lambda: call() if step is not call else None)()\n"
        "def unset(call, _):\n    found = call()\n    step = 1\n    return found\n"
        "def nested(call, step, epoch=2): return plain(call, step + 1)\n",
        "train.py",
    )
    for value in (-1, 2**30, 2**70, True, 1.0, "4", None, [4]):
        expect_equal(shapes["plain"](counters, value), [])
    expect_equal(shapes["cell"](counters, 5), [("step", 5)])
    expect_equal(shapes["unset"](counters, 5), [])
    expect_equal(shapes["nested"](counters, 5), [("epoch", 2), ("step", 6)])
    library = define("def f(call, step): return call()", "/venv/site-packages/trainer.py")["f"]
    expect_equal(library(counters, 5), [])
    for others in ({}, {3: "a key that is no string"}, {f"name{number}": number for number in range(700)}):
        names = {"call": counters, "removed": 1, **others}
        exec(compile("del removed\nfor step in range(4): pass\nfound = call()", "top.py", "exec"), names)
        expect_equal(names["found"], [("step", 3)])


def exceptions() -> None:
    class OutOfMemoryError(RuntimeError):
        pass

    def handled():
        without_gil.probe_call_site()
        at_the_site = only_stack(without_gil.probe_exception_of_the_site())
        expect_equal(values(), at_the_site)
        return at_the_site

    def generator():
        yield handled()

    @contextlib.contextmanager
    def guard(found):
        try:
            yield
        finally:
            found += handled()

    fail = define("def f(kind): raise kind('a secret')", "/venv/site-packages/library.py")["f"]
    for turn in range(60):
        kind, gap = (OutOfMemoryError, KeyError)[turn % 2], turn % 3
        train = define("def f(fail, kind):\n" + "\n" * gap + "    fail(kind)", "train.py")["f"]
        expected = [("train.py", 2 + gap, kind.__name__)]
        expect_equal(handled(), [])
        try:
            train(fail, kind)
        except kind:
            expect_equal(handled(), expected)
            expect_equal(next(generator()), expected)
        expect_equal(handled(), [])
        found = []
        with contextlib.suppress(kind), guard(found):
            train(fail, kind)
        expect_equal(found, expected)


def group_names() -> None:
    source = (
        "def new_group(call, group_desc): return call()\n"
        "def inner(call, group_desc): return (lambda: call() + b'' * len(group_desc))()"
    )
    torch = define(source, "/venv/site-packages/torch/distributed/distributed_c10d.py")
    expect_equal(torch["new_group"](without_gil.probe_group_desc, "эксперты"), "эксперты".encode())
    expect_equal(torch["inner"](without_gil.probe_group_desc, "in a cell"), b"in a cell")
    expect_equal(torch["new_group"](without_gil.probe_group_desc, None), b"")
    expect_equal(define(source, "train.py")["new_group"](without_gil.probe_group_desc, "the user's"), b"")


def backward() -> None:
    """The worker has no Python frames, and takes the name that its maker has."""
    source = "def _engine_run_backward(requests, results):\n    requests.put(1); return results.get()"
    engine = define(source, "/venv/site-packages/torch/autograd/graph.py")["_engine_run_backward"]
    inside = ("/venv/site-packages/torch/autograd/graph.py", 2, "_engine_run_backward")

    def worker(name):
        requests, results = queue.SimpleQueue(), queue.SimpleQueue()
        ctypes.CDLL(None).prctl(15, name)
        calls = map(without_gil.probe_call_site, iter(requests.get, None))
        _thread.start_new_thread(list, (map(results.put, calls),))
        ctypes.CDLL(None).prctl(15, b"python")
        return requests, results

    def train(queues):
        for _ in range(50):
            site, expected = engine(*queues), here()
            expect_equal(only_stack(site), [inside, *expected])
            site, expected = engine(*queues), here()
            expect_equal(only_stack(site), [inside, *expected])
        yield

    # The worker then runs only while the thread that asked it waits.
    sys.setswitchinterval(100)
    autograd = worker(b"pt_autograd_0")
    for depth in (0, 3):
        descend(depth, lambda: next(train(autograd)))
    finished = []
    start(lambda: finished.extend(train(autograd))).join()
    expect_equal(finished, [None])
    expect_equal(engine(*worker(b"another")), b"")
    autograd[0].put(1)
    expect_equal(autograd[1].get(), b"")


def garbage() -> None:
    """No other object or address is an exception, and threads may come and go while they are read."""
    error = KeyError()
    objects = [each for each in gc.get_objects() if not isinstance(each, BaseException)][:3000]
    words = [0, 2**64 - 1, *(random.Random(seed).getrandbits(48) for seed in range(500)), *map(id, objects)]
    # Freed memory, whose type is something with an exception's flag and a name, and yet no type.
    stale = array.array("Q", [0] * 32)
    text = ctypes.create_string_buffer(b"a secret")
    stale[1], stale[3], stale[21] = id(text), ctypes.addressof(text), 1 << 30
    freed = array.array("Q", [0, stale.buffer_info()[0], *[0] * 8])
    addresses = array.array("Q", [*words, freed.buffer_info()[0], id(error)])
    begin, count = addresses.buffer_info()
    expect_equal(with_gil.probe_exceptions_among(ctypes.c_void_p(begin), ctypes.c_size_t(count)), 1)

    stop = threading.Event()

    def rest(epoch):
        try:
            raise error
        except KeyError:
            stop.wait()

    def churn():
        source = "for step in range(300, 330):\n    try: 1 // 0\n    except Exception: call(9, int)"
        while not stop.is_set():
            start(exec, compile(source, "short-lived.py", "exec"), {"call": descend}).join()

    sleeper, others = start(rest, 3), [start(churn) for _ in range(3)]
    wait_until_inside(sleeper, "wait", "wait")
    sys.setswitchinterval(1e-4)
    deadline = time.monotonic() + 1
    while time.monotonic() < deadline:
        expect_equal(
            [row[::2] for row in values(sleeper.native_id)], [("epoch", "="), (__file__, "KeyError")]
        )
    stop.set()
    for thread in (sleeper, *others):
        thread.join()


def nothing() -> None:
    expect_equal((with_gil.probe_call_site(), with_gil.probe_all_threads()), (b"", b""))


def start(work, *arguments) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def wait_until_inside(thread: threading.Thread, *functions: str) -> list:
    """The thread's frames, once they have come to rest in these functions."""
    earlier = None
    while True:
        frames = frames_from(sys._current_frames()[thread.ident])
        if frames == earlier and tuple(frame[2] for frame in frames[: len(functions)]) == functions:
            return frames
        earlier = frames
        time.sleep(0.1)


globals()[sys.argv[2]]()
print("passed")
