"""usage: probe_python_frames.py PROBE CHECK

Compares the frames that tests/probe reads with the interpreter's own account. A failed check raises.
"""

import ctypes
import itertools
import sys
import threading
import time

without_gil, with_gil = ctypes.CDLL(sys.argv[1]), ctypes.PyDLL(sys.argv[1])
for probe in (without_gil, with_gil):
    probe.probe_all_threads.restype = probe.probe_call_site.restype = ctypes.c_char_p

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
